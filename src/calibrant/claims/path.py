"""The claims' step of the path."""

import polars as pl

from calibrant.claims.signals import CLAIM_JUDGE, SPLITTER, read_claims
from calibrant.claims.tables import CLAIM_SIGNALS
from calibrant.config import Dataset, Model
from calibrant.scoring.path import PathStep

CLAIM_COLUMNS = ("claim_index", "field", "text", "correct", "lacking_words", "signals")


def _join(answers: pl.DataFrame, claims: pl.DataFrame) -> pl.DataFrame:
    """Give each answer the column `claims`. A field that it lacks is known only from the gold, so is left out."""
    stated = claims.drop_nulls("text").group_by("example_id").agg(claims=pl.struct(CLAIM_COLUMNS))
    return answers.join(stated, on="example_id", how="left", maintain_order="left")


def roles(dataset: Dataset) -> dict[str, Model | str | None]:
    return {SPLITTER: dataset.claims.splitter, CLAIM_JUDGE: dataset.claims.judge}


STEP = PathStep(CLAIM_SIGNALS, read_claims, _join)
