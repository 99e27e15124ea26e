"""Build the table `accuracy`: how often the model is right on all its rows, overall, by slice and by week."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from calibrant import tables
from calibrant.metrics.audit import CHOSEN, LABELLED, MAX_SKIPPED_SHARE
from calibrant.metrics.prediction_powered import Sample, best_coefficient, estimate_accuracy
from calibrant.metrics.sampling import why_not_random
from calibrant.metrics.summary import slices_of

MIN_LABELS = 10
UNCLEAR = pl.col("unclear")  # the answer has a gold, and the judge could not tell
MAX_UNCLEAR_SHARE = 0.1
SYSTEM_SLICE = "system="
MIN_EXPECTED_LABELS = 5  # a system that should have this many random labels, and has none, was not drawn from
REMEDY = "Label some answers with `calibrant review`, which draws them at random"


def build_accuracy_table(
    rows: pl.DataFrame, score_columns: Sequence[str], earlier: pl.DataFrame | None = None
) -> pl.DataFrame:
    """`rows` are answers with their example's columns, `unclear`, `probability` and scores. Held labels are null.

    A system whose rows are gone keeps its line of the `earlier` table.
    """
    lines = list(accuracy_lines(rows, score_columns))
    systems = rows.drop_nulls("system").partition_by("system", as_dict=True)
    week = pl.col("timestamp").dt.truncate("1w").dt.date()
    weeks = (
        rows.select("timestamp", "system").drop_nulls("timestamp").group_by(week=week).agg(pl.col("system").n_unique())
    )
    of_one_system = set(weeks.filter(system=1)["week"].drop_nulls())
    own_weeks: dict[Any, dict[str, Any]] = {}
    by_system = []
    for (system,), own in systems.items():
        # Its labels need only be a random sample of its own rows.
        whole, *parts = accuracy_lines(own, score_columns) if len(systems) > 1 else lines
        by_system.append({**whole, "slice": SYSTEM_SLICE + str(system)})
        own_weeks |= {line["week"]: line for line in parts if line.get("week") in of_one_system}
    lines = [own_weeks.get(line.get("week"), line) for line in lines]
    unlabelled = [line["slice"] for line in by_system if line["random_labels"] < MIN_LABELS]
    if unlabelled and len(unlabelled) < len(by_system) and lines[0].get("estimate") is None:
        lines[0]["reason"] = f"{min(unlabelled)} has too few random labels. {REMEDY}"
    table = pl.DataFrame([*lines, *by_system], tables.ACCURACY.schema)
    past = (tables.ACCURACY.empty() if earlier is None else earlier).filter(
        pl.col("slice").str.starts_with(SYSTEM_SLICE)
    )
    return pl.concat([table, past.drop_nulls("estimate")]).unique(
        tables.ACCURACY.key, keep="first", maintain_order=True
    )


def accuracy_lines(rows: pl.DataFrame, score_columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Yield the rows of `accuracy` as they are worked out. The first is about all answers."""
    if rows.is_empty():
        return
    basis, in_sample = random_sample(rows)
    # Audited rows are a sample of all rows alike, whatever weights the others have.
    weight = pl.col("weight") if basis in ("weighted", "all") else pl.lit(None, pl.Float64)
    rows = rows.with_columns(pl.col("group_id").hash().rank("dense"), in_sample=in_sample, weight=weight)
    if basis == "audited" and rows["system"].n_unique() > 1:
        rows = _weigh_systems(rows)
    compared = [*score_columns, "probability"]
    # A slice or a week has too few labels to choose its own coefficient.
    coefficient = best_coefficient(_as_sample(rows))

    def line(part: pl.DataFrame, doubt: str | None) -> dict[str, Any]:
        doubt = doubt or why_not_random(part, pl.col("in_sample"), compared)
        return {"basis": basis, **_estimate(part, coefficient, doubt)}

    overall_doubt = why_not_random(rows, pl.col("in_sample"), compared)
    yield {"basis": basis, **_estimate(rows, coefficient, overall_doubt)}
    for name, in_slice in slices_of(rows):
        if name and name != "audited=true":
            yield {"slice": name, **line(rows.filter(in_slice), overall_doubt)}
    # Audited rows may be unlike the rest only because some weeks have more of them. Each week then still stands.
    weekly_doubt = None if basis == "audited" else overall_doubt
    rows = rows.with_columns(week=pl.col("timestamp").dt.truncate("1w").dt.date())
    for (week,), part in rows.drop_nulls("week").partition_by("week", as_dict=True).items():
        yield {"week": week, **line(part, weekly_doubt)}


def _weigh_systems(rows: pl.DataFrame) -> pl.DataFrame:
    """Let each system's random labels stand for its own rows, since the queue draws only from the current systems.

    One that it never drew from is left out.
    """
    own_rows, own_labels = pl.len().over("system"), pl.col("in_sample").sum().over("system")
    is_left_out = (own_labels == 0) & (own_rows * pl.col("in_sample").mean() >= MIN_EXPECTED_LABELS)
    return rows.remove(is_left_out).with_columns(weight=own_rows / own_labels.clip(1))


def random_sample(rows: pl.DataFrame) -> tuple[str, pl.Expr]:
    """Return how the labels that stand for the traffic were drawn, and the condition that selects them."""
    labelled = rows.filter(LABELLED)
    is_census = labelled.height == rows.height and not labelled.filter(CHOSEN).height
    if labelled["audited"].any() and not is_census:
        return "audited", LABELLED & pl.col("audited").fill_null(False)
    if labelled["weight"].count():
        return "weighted", LABELLED & (~CHOSEN | pl.col("weight").is_not_null())
    return "all" if is_census else "assumed", LABELLED & ~CHOSEN


def why_too_unclear(rows: pl.DataFrame) -> str | None:
    """Say so if so many answers are unclear that the judged ones are no fair sample. An audit can make up for it."""
    is_audited = pl.col("audited").fill_null(False)
    has_audit = rows.filter(is_audited, LABELLED).height >= MIN_LABELS
    drawn = rows.filter(LABELLED | UNCLEAR, is_audited if has_audit else True)
    if (count := drawn["unclear"].sum()) <= MAX_UNCLEAR_SHARE * drawn.height:
        return None
    return f"the judge could not tell for {count:,} of {drawn.height:,} answers, and the others are no fair sample"


def _estimate(rows: pl.DataFrame, coefficient: float, doubt: str | None) -> dict[str, Any]:
    counts = {"rows": rows.height, "labels": rows["correct"].count(), "random_labels": rows["in_sample"].sum()}
    if unclear := why_too_unclear(rows):
        right, judged = int(rows["correct"].sum()), rows.filter(LABELLED | UNCLEAR).height
        bounds = {"low": right / judged, "high": (right + int(rows["unclear"].sum())) / judged}
        return counts | bounds | {"reason": f"{unclear}. {REMEDY}"}
    if counts["random_labels"] < MIN_LABELS:
        return counts | {"reason": f"it takes {MIN_LABELS} labels that were drawn at random. {REMEDY}"}
    if doubt:
        return counts | {"reason": f"{doubt}. {REMEDY}"}
    estimate = estimate_accuracy(_as_sample(rows), coefficient)
    skipped = int(rows["skipped"].sum()) if "skipped" in rows else 0
    # People skip the hard answers. If they skip many, the interval allows for all those being wrong, or all right.
    if (share := skipped / (skipped + int(counts["random_labels"]))) > MAX_SKIPPED_SHARE:
        estimate = estimate._replace(low=estimate.low * (1 - share), high=estimate.high * (1 - share) + share)
    return counts | estimate._asdict()


def _as_sample(rows: pl.DataFrame) -> Sample:
    probabilities = rows["probability"].fill_null(strategy="mean").fill_null(0)
    return Sample(
        probabilities.to_numpy(),
        rows["correct"].cast(pl.Float64).fill_null(0).to_numpy(),
        (rows["weight"].fill_null(1) * rows["in_sample"]).to_numpy(),
        rows["group_id"].to_numpy(),
    )
