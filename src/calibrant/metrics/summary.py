"""The rows of `metrics`: every method, on each split and slice."""

from collections.abc import Iterator
from itertools import product

import polars as pl

from calibrant import tables
from calibrant.metrics.distributions import measure_betas
from calibrant.metrics.formulas import METRICS
from calibrant.metrics.intervals import measure
from calibrant.tables import ANSWER_KEY

CALIBRATORS = {"calibrated": "probability", "published": "published_probability"}
MOST_SLICES = 50  # of one column: its commonest values


def summarise(
    examples: pl.DataFrame,
    answers: pl.DataFrame,
    scores: pl.DataFrame,
    confidences: pl.DataFrame,
    betas: pl.DataFrame,
    seed: int,
) -> pl.DataFrame:
    """A method that makes its own prediction is measured on that prediction.

    `betas` has further methods, whose confidence in an answer is an `alpha` and a `beta`.
    """
    calibrated = pl.concat(
        confidences.join(answers, on=ANSWER_KEY).select(
            *ANSWER_KEY, method=pl.lit(method), score=column, is_probability=True, correct="correct"
        )
        for method, column in CALIBRATORS.items()
    )
    raw = scores.rename({"prediction_correct": "correct"}).select(calibrated.columns)
    mean = pl.col("alpha") / (pl.col("alpha") + pl.col("beta"))
    spread = betas.join(answers.select(*ANSWER_KEY, "correct"), on=ANSWER_KEY).with_columns(
        score=mean, is_probability=True
    )
    facts = examples.select(
        "example_id",
        "split",
        "task",
        "category",
        "kept",
        "audited",
        pl.col("weight").fill_null(1),
        group=pl.col("group_id").rank("dense"),
    )
    slices = [*_slices(facts)]
    version = confidences["version"].first()
    rows = []
    for (method,), scored in (
        pl.concat([raw, calibrated, spread], how="diagonal").partition_by("method", as_dict=True).items()
    ):
        known = scored.drop_nulls(["score", "correct"]).join(facts, on="example_id")
        for split, (name, member) in product(("train", "test"), slices):
            part = known.filter(member, split=split)
            if name and part.is_empty():
                continue
            score, correct, group, weight = (part[c].to_numpy() for c in ("score", "correct", "group", "weight"))
            place = {"version": version, "method": method, "split": split, "slice": name, "n": part.height}
            figures = measure(score, correct, group, scored["is_probability"][0], seed, weight)
            if part["alpha"].count():
                figures |= measure_betas(
                    part["alpha"].to_numpy(), part["beta"].to_numpy(), correct, group, weight, seed
                )
            for metric, figure in figures.items():
                direction = metric in METRICS and METRICS[metric].higher_is_better
                rows.append({**place, **figure._asdict(), "metric": metric, "higher_is_better": direction})
    return pl.DataFrame(rows, schema=tables.METRICS.schema)


def _slices(facts: pl.DataFrame) -> Iterator[tuple[str | None, pl.Expr]]:
    yield None, pl.lit(True)
    if facts["audited"].any():
        yield "audited=true", pl.col("audited")
    kept = facts["kept"].map.keys().explode().drop_nulls().unique().sort()
    columns = {name: pl.col("kept").map.get(name) for name in kept} | {
        name: pl.col(name) for name in ("task", "category")
    }
    for name, column in columns.items():
        values = facts.select(value=column)["value"]
        if values.n_unique() > 1:
            counts = values.drop_nulls().value_counts().sort("count", "value", descending=True)
            for value in counts["value"].head(MOST_SLICES):
                yield f"{name}={value}", column == value
