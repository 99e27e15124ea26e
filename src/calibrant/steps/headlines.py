"""The headline figures in words, which the command line and the report share. Every figure is a percentage."""

from typing import Any, NamedTuple

import polars as pl

from calibrant.config.cascades import CHOSEN
from calibrant.metrics.summary import ALL_CLAIMS_SLICE, WITHOUT_OPINIONS_SLICE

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
    reported = metric_row(metrics, "calibrated", "auroc")["value"]
    return reported is not None and reported < MIN_USEFUL_AUROC and not (aurocs["low"] > 0.5).any()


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


def describe_claims(metrics: pl.DataFrame) -> str | None:
    """Describe how well the probabilities of claims or fields do, if any have labels."""
    split = reported_split(metrics)
    rows = {row["metric"]: row for row in metrics.filter(slice=ALL_CLAIMS_SLICE, split=split).iter_rows(named=True)}
    if not rows:
        return None
    accuracy, auroc, ece = (
        f"{percent(row['value'])} ({percent_range(row['low'], row['high']) or 'no interval'})"
        for row in (rows["accuracy"], rows["auroc"], rows["ece"])
    )
    unit = "fields" if "missing_share" in rows else "claims"
    counted = f"{rows['ece']['n']:,} labelled {SPLIT_NAMES[split]} {unit}"
    return f"Of {counted}, {accuracy} are right. Their AUROC is {auroc}, and their ECE {ece}."


def describe_opinions(metrics: pl.DataFrame) -> str | None:
    """Describe how the calibrator does on rows that come without their second opinions, if it reads any."""
    figures = dict(
        metrics.filter(slice=WITHOUT_OPINIONS_SLICE, split=reported_split(metrics))["metric", "value"].rows()
    )
    if not figures:
        return None
    auroc, ece = percent(figures["auroc"]), percent(figures["ece"])
    rows = f"the {SPLIT_NAMES[reported_split(metrics)]} rows"
    return f"Without second opinions, the calibrated AUROC on {rows} would be {auroc}, and the ECE {ece}."


def reported_cascades(cascades: pl.DataFrame) -> pl.DataFrame:
    """Return each cascade's rows for the test split or, if it has none, for the training split."""
    return cascades.filter(pl.col("split") == pl.col("split").min().over("cascade_name"))


def describe_cascades(cascades: pl.DataFrame) -> list[str]:
    """Say in a sentence what each cascade saves."""
    sentences = []
    for (name,), rows in reported_cascades(cascades).partition_by("cascade_name", as_dict=True).items():
        policies = {row["policy"]: row for row in rows.iter_rows(named=True)}
        chosen = policies[CHOSEN]
        best, asked = policies[chosen["best_stage"]], [stage for stage, share in chosen["asked"].items() if share]
        opening = f"The cascade {name}"
        if len(asked) == 1:
            opening = f"For {name}, no cascade beats {asked[0]} alone, so that is chosen. It"
        saving = 1 - chosen["cost"] / best["cost"] if best["cost"] else 0
        loss, low, high = (f"{100 * chosen[f'accuracy_loss{end}']:.1f}" for end in ("", "_low", "_high"))
        sentence = (
            f"{opening} is right {percent(chosen['accuracy'])} of the time on {chosen['n']:,} {chosen['split']} rows."
        )
        if asked != [best["policy"]]:
            sentence += (
                f" It costs {percent(abs(saving))} {'less' if saving >= 0 else 'more'} than {best['policy']}, the best "
                f"stage, and loses {loss} points to it (95% interval: {low} to {high})."
            )
        sentences.append(" ".join(filter(None, [sentence, describe_overrun(chosen)])))
    return sentences


def describe_overrun(chosen: dict[str, Any]) -> str | None:
    """Say so if a cascade's chosen policy misses its target on these rows."""
    budget, allowance = chosen["max_cost"], chosen["max_accuracy_loss"]
    if budget is not None and chosen["cost"] > budget:
        return f"At {chosen['cost']:.3g} a question, it is over its budget of {budget:.3g}."
    if allowance is None or chosen["accuracy_loss"] <= allowance:
        return None
    by_chance = ", though chance could explain that" if (chosen["accuracy_loss_low"] or 0) <= allowance else ""
    return f"That is over its allowance of {100 * allowance:.1f} points{by_chance}."


def describe_unmeasured(arrivals: pl.LazyFrame) -> str | None:
    """Say which labels the figures leave out, if any."""
    is_held = pl.col("held_since").is_not_null()
    held, chosen = arrivals.select(held=is_held.sum(), chosen=(~pl.col("measured") & ~is_held).sum()).collect().row(0)
    kinds = {"are held as suspect": held, "are feedback or were chosen by doubt": chosen}
    sentences = [f"{count:,} labels {why}, so the figures leave them out." for why, count in kinds.items() if count]
    return " ".join(sentences) or None
