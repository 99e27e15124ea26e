"""The second opinions' step of the path."""

import polars as pl

from calibrant.answers.kinds import KINDS
from calibrant.datasets.layout import OPINION_PREFIX, SCORE_PREFIX
from calibrant.judging.results import canonical_result, is_error
from calibrant.opinions.tables import OPINIONS
from calibrant.scoring.path import PathStep
from calibrant.tables import ANSWER_KEY, TEXT


def join_opinions(answers: pl.DataFrame, opinions: pl.DataFrame) -> pl.DataFrame:
    """Give each answer its agreement with each opinion as `opinion_<name>`, and the rest as `opinion_<name>:...`."""
    opinions = opinions.join(answers.select(*ANSWER_KEY, "kind"), on=ANSWER_KEY, maintain_order="left")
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
        _forms(opinion).alias(f"{name}:answer"),
        *(pl.col("scores").map.get(method).alias(f"{name}:{SCORE_PREFIX}{method}") for method in methods),
    )


def _forms(opinion: pl.DataFrame) -> pl.Series:
    """Return what is equal for two opinions that are the same: what running them gave, or else their form."""
    forms = opinion["answer"].clone()
    for name in opinion["kind"].unique():
        is_own = opinion["kind"] == name
        forms.scatter(is_own.arg_true(), KINDS[name].canonical(opinion["answer"].filter(is_own)))
    results = [canonical_result(each) if each and not is_error(each) else None for each in opinion["result"]]
    return pl.Series(results, dtype=TEXT).fill_null(forms)


def _savings(opinions: pl.LazyFrame) -> pl.DataFrame:
    """Return what each second opinion costs for a question, as far as that is known."""
    by_opinion = opinions.filter(answer_index=0).group_by(left_out=OPINION_PREFIX + pl.col("opinion"))
    return by_opinion.agg(pl.col("calls", "tokens", "cost").mean().name.suffix("_saved")).collect()


# Which opinions are worth having depends on the calibrator, so for new rows its `OpinionStage` gathers them.
STEP = PathStep(OPINIONS, lambda _batch: OPINIONS.empty(), join_opinions, _savings)
