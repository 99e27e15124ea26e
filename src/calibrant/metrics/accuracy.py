"""Build the table `accuracy`: how often the model is right on all its rows, overall, by slice and by week."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from calibrant import tables
from calibrant.metrics.audit import CHOSEN
from calibrant.metrics.prediction_powered import Sample, best_coefficient, estimate_accuracy
from calibrant.metrics.sampling import why_not_random
from calibrant.metrics.summary import slices_of

MIN_LABELS = 10
IS_LABELLED = pl.col("correct").is_not_null()
UNCLEAR = pl.col("unclear")  # the answer has a gold, and the judge could not tell
MAX_UNCLEAR_SHARE = 0.1
REMEDY = "Label some rows of review_queue, whose audited rows are drawn at random"


def build_accuracy_table(rows: pl.DataFrame, score_columns: Sequence[str]) -> pl.DataFrame:
    """`rows` are answers with their example's columns, `unclear`, `probability` and scores. Held labels are null."""
    if rows.is_empty():
        return tables.ACCURACY.empty()
    basis, in_sample = random_sample(rows)
    # Audited rows are a sample of all rows alike, whatever weights the others have.
    weight = pl.col("weight") if basis in ("weighted", "all") else pl.lit(None, pl.Float64)
    rows = rows.with_columns(in_sample=in_sample, weight=weight, week=pl.col("timestamp").dt.truncate("1w").dt.date())
    compared = [*score_columns, "probability"]
    # A slice or a week has too few labels to choose its own coefficient.
    coefficient = best_coefficient(_as_sample(rows))

    def line(part: pl.DataFrame, doubt: str | None) -> dict[str, Any]:
        doubt = doubt or why_not_random(part, pl.col("in_sample"), compared)
        return {"basis": basis, **_estimate(part, coefficient, doubt)}

    overall_doubt = why_not_random(rows, pl.col("in_sample"), compared)
    lines = [{"basis": basis, **_estimate(rows, coefficient, overall_doubt)}]
    for name, in_slice in slices_of(rows):
        if name and name != "audited=true":
            lines.append({"slice": name, **line(rows.filter(in_slice), overall_doubt)})
    # Audited rows may be unlike the rest only because some weeks have more of them. Each week then still stands.
    weekly_doubt = None if basis == "audited" else overall_doubt
    for (week,), part in rows.drop_nulls("week").partition_by("week", as_dict=True).items():
        lines.append({"week": week, **line(part, weekly_doubt)})
    return pl.DataFrame(lines, tables.ACCURACY.schema)


def random_sample(rows: pl.DataFrame) -> tuple[str, pl.Expr]:
    """Return how the labels that stand for the traffic were drawn, and the condition that selects them."""
    labelled = rows.filter(IS_LABELLED)
    is_census = labelled.height == rows.height and not labelled.filter(CHOSEN).height
    if labelled["audited"].any() and not is_census:
        return "audited", IS_LABELLED & pl.col("audited").fill_null(False)
    if labelled["weight"].count():
        return "weighted", IS_LABELLED & (~CHOSEN | pl.col("weight").is_not_null())
    return "all" if is_census else "assumed", IS_LABELLED & ~CHOSEN


def why_too_unclear(rows: pl.DataFrame) -> str | None:
    """Say so if so many answers are unclear that the judged ones are no fair sample. An audit can make up for it."""
    is_audited = pl.col("audited").fill_null(False)
    has_audit = rows.filter(is_audited, IS_LABELLED).height >= MIN_LABELS
    drawn = rows.filter(IS_LABELLED | UNCLEAR, is_audited if has_audit else True)
    if (count := drawn["unclear"].sum()) <= MAX_UNCLEAR_SHARE * drawn.height:
        return None
    return f"the judge could not tell for {count:,} of {drawn.height:,} answers, and the others are no fair sample"


def _estimate(rows: pl.DataFrame, coefficient: float, doubt: str | None) -> dict[str, Any]:
    counts = {"rows": rows.height, "labels": rows["correct"].count(), "random_labels": rows["in_sample"].sum()}
    if unclear := why_too_unclear(rows):
        right, judged = int(rows["correct"].sum()), rows.filter(IS_LABELLED | UNCLEAR).height
        bounds = {"low": right / judged, "high": (right + int(rows["unclear"].sum())) / judged}
        return counts | bounds | {"reason": f"{unclear}. {REMEDY}"}
    if counts["random_labels"] < MIN_LABELS:
        return counts | {"reason": f"it takes {MIN_LABELS} labels that were drawn at random. {REMEDY}"}
    if doubt:
        return counts | {"reason": f"{doubt}. {REMEDY}"}
    return counts | estimate_accuracy(_as_sample(rows), coefficient)._asdict()


def _as_sample(rows: pl.DataFrame) -> Sample:
    probabilities = rows["probability"].fill_null(strategy="mean").fill_null(0)
    return Sample(
        probabilities.to_numpy(),
        rows["correct"].cast(pl.Float64).fill_null(0).to_numpy(),
        (rows["weight"].fill_null(1) * rows["in_sample"]).to_numpy(),
        rows["group_id"].rank("dense").to_numpy() - 1,
    )
