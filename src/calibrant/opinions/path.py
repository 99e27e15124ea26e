"""The second opinions' step of the path."""

import polars as pl

from calibrant.datasets.layout import OPINION_PREFIX, SCORE_PREFIX
from calibrant.opinions.tables import OPINIONS
from calibrant.scoring.path import PathStep
from calibrant.tables import ANSWER_KEY
from calibrant.values.texts import canonical_texts


def join_opinions(answers: pl.DataFrame, opinions: pl.DataFrame) -> pl.DataFrame:
    """Give each answer its agreement with each opinion as `opinion_<name>`, and the rest as `opinion_<name>:...`."""
    for (name,), own in sorted(opinions.partition_by("opinion", as_dict=True).items()):
        columns = _opinion_columns(own, OPINION_PREFIX + name)
        answers = answers.join(columns, on=ANSWER_KEY, how="left", maintain_order="left")
    return answers


def _opinion_columns(opinion: pl.DataFrame, name: str) -> pl.DataFrame:
    methods = opinion["scores"].map.keys().explode().drop_nulls().unique().sort()
    return opinion.select(
        *ANSWER_KEY,
        pl.col("agreement").alias(name),
        pl.col("overlap").alias(f"{name}:overlap"),
        canonical_texts(opinion["answer"]).alias(f"{name}:answer"),
        *(pl.col("scores").map.get(method).alias(f"{name}:{SCORE_PREFIX}{method}") for method in methods),
    )


def _savings(opinions: pl.LazyFrame) -> pl.DataFrame:
    """Return what each second opinion costs for a question, as far as that is known."""
    by_opinion = opinions.filter(answer_index=0).group_by(left_out=OPINION_PREFIX + pl.col("opinion"))
    return by_opinion.agg(pl.col("calls", "tokens", "cost").mean().name.suffix("_saved")).collect()


# Which opinions are worth having depends on the calibrator, so for new rows its `OpinionStage` gathers them.
STEP = PathStep(OPINIONS, lambda _batch: OPINIONS.empty(), join_opinions, _savings)
