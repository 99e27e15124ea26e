"""The headline figures in words, which the command line and the report share. Every figure is a percentage."""

from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from calibrant.registry import provided
from calibrant.tables import Table

NO_VALUE = "–"
MIN_RELIABLE_ANSWERS = 100
MAX_GOOD_ECE = 0.1  # a confidence is not called well calibrated while its ECE may be larger
MIN_USEFUL_AUROC = 0.6  # unless its interval shows that a lower one is above chance
SPLIT_NAMES = {"train": "training", "test": "test"}
NO_SIGNAL = (
    "No signal was found: the calibrator cannot tell right answers from wrong ones. Add what might, such as token "
    "probabilities, further samples, a second model's answers or the retrieved context."
)
BASES = {
    "all": "Every answer has a label.",
    "audited": "Only labels that were drawn at random count.",
    "weighted": "Labels count by their weights.",
    "assumed": "This assumes that the labelled rows are a random sample. Their scores do not contradict that.",
}


class Conclusion(NamedTuple):
    words: str
    tone: str  # good, bad or neutral


def percent(share: float | None) -> str:
    """Format a share as a percentage, with enough digits that only 0 shows as 0% and only 1 as 100%."""
    if share is None:
        return NO_VALUE
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    if 0 < share < 0.1 or 0.99 < share < 1:
        return f"{share:.1%}"
    return f"{share:.0%}"


def percent_range(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{percent(low)} to {percent(high)}"


def reported_split(metrics: pl.DataFrame) -> str:
    """Return the split whose figures are shown: `test`, unless it has few labels and the training rows have more.

    The calibrator's figures on training rows come from fits that left each row out, so they are fair too.
    """
    of_answers = metrics.filter(pl.col("slice").is_null())
    counts = {split: max(of_answers.filter(split=split)["n"], default=0) for split in ("test", "train")}
    return "train" if counts["test"] < min(MIN_RELIABLE_ANSWERS, counts["train"]) else "test"


def describe_split(metrics: pl.DataFrame) -> str | None:
    """Say why the figures are from training rows, if they are."""
    if reported_split(metrics) == "test":
        return None
    count = max(metrics.filter(pl.col("slice").is_null(), split="test")["n"], default=0)
    few = f"Only {count:,} test rows have a label" if count else "No test row has a label"
    return f"{few}, so the figures are from training rows, each scored by a fit that left it out."


def metric_row(metrics: pl.DataFrame, method: str | None, metric: str) -> dict[str, Any]:
    """Return the row of `metrics` for the whole of the reported split. If there is none, every field is None."""
    split = reported_split(metrics)
    rows = metrics.filter(pl.col("slice").is_null(), split=split, method=method or "", metric=metric)
    return rows.row(0, named=True) if rows.height else dict.fromkeys(rows.columns)


def conclude(metrics: pl.DataFrame, method: str) -> Conclusion | None:
    """Say whether a method's confidence is calibrated, by comparing its ECE with what chance alone would give."""
    ece, floor = metric_row(metrics, method, "ece"), metric_row(metrics, method, "ece_floor")
    if ece["value"] is None:
        return None
    if method == "calibrated" and has_no_signal(metrics):
        return Conclusion("no signal found", "bad")
    if ece["value"] > floor["high"]:
        overconfidence = metric_row(metrics, method, "overconfidence")["value"] or 0
        if abs(overconfidence) < ece["value"] / 2:
            return Conclusion("off in both directions", "bad")
        return Conclusion("too sure" if overconfidence > 0 else "not sure enough", "bad")
    if ece["n"] < MIN_RELIABLE_ANSWERS or ece["high"] is None or ece["high"] > MAX_GOOD_ECE:
        return Conclusion(f"too few {SPLIT_NAMES[reported_split(metrics)]} rows to tell", "neutral")
    return Conclusion("well calibrated", "good")


def has_no_signal(metrics: pl.DataFrame) -> bool:
    """Whether the calibrator tells right from wrong no better than chance. Even a constant can be well calibrated."""
    aurocs = metrics.filter(pl.col("slice").is_null(), method="calibrated", metric="auroc")
    reported = metric_row(metrics, "calibrated", "auroc")
    if reported["value"] is None or reported["n"] < MIN_RELIABLE_ANSWERS:  # so few may show none by chance
        return False
    return reported["value"] < MIN_USEFUL_AUROC and not (aurocs["low"] > 0.5).any()


def overall_accuracy(accuracy: pl.DataFrame) -> dict[str, Any] | None:
    rows = accuracy.filter(pl.col("slice").is_null(), pl.col("week").is_null())
    return rows.row(0, named=True) if rows.height else None


def has_only_bounds(accuracy: pl.DataFrame) -> bool:
    """Whether so many answers are unclear that no figure may be taken from the judged ones."""
    row = overall_accuracy(accuracy)
    return bool(row and row["estimate"] is None and row["low"] is not None)


def describe_accuracy(row: dict[str, Any]) -> str:
    """Describe a row of `accuracy`: the estimate and what it rests on, or why there is none."""
    if row["estimate"] is None and row["low"] is not None:
        bounds = f"between {percent(row['low'])} and {percent(row['high'])}"
        return f"The model's accuracy is only known to lie {bounds}: {row['reason']}."
    if row["estimate"] is None:
        return f"The model's accuracy cannot be estimated yet: {row['reason']}."
    more = int(float(f"{row['labels_to_halve']:.2g}"))
    needed = "labelled answers" if row["basis"] == "all" else "random labels"
    return (
        f"The model is right {percent(row['estimate'])} of the time (95% interval: "
        f"{percent_range(row['low'], row['high'])}), from {row['random_labels']:,} labels among {row['rows']:,} "
        f"answers. {BASES[row['basis']]} About {more:,} more {needed} would halve the interval."
    )


def describe_unmeasured(arrivals: pl.LazyFrame) -> str | None:
    """Say which labels the figures leave out, if any."""
    is_held = pl.col("held_since").is_not_null()
    held, chosen = arrivals.select(held=is_held.sum(), chosen=(~pl.col("measured") & ~is_held).sum()).collect().row(0)
    kinds = {"are held as suspect": held, "are feedback or were chosen by doubt": chosen}
    sentences = [f"{count:,} labels {why}, so the figures leave them out." for why, count in kinds.items() if count]
    return " ".join(sentences) or None


def describe_features(read: Callable[[Table], pl.DataFrame]) -> list[str]:
    """Return what the features have to say of an experiment, given a way to read its tables."""
    return [sentence for headlines in provided("metrics", "headlines") for sentence in headlines(read)]
