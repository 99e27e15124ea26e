"""Checks on embeddings, new labels, drift and the champion."""

import polars as pl

from calibrant.calibration.rows import CLAIM_SCORES
from calibrant.steps.checks.findings import Finding, of_summaries
from calibrant.steps.holds import describe_holds

IS_LAST_NIGHT = pl.col("night") == pl.col("night").max()
WATCHED_NIGHTS, MIN_NIGHTS, MIN_LABELS_A_NIGHT = 7, 3, 3
GROUNDING_SCORES = ("score_grounding", "score_grounding_nli")


@of_summaries(lambda embeddings: embeddings.select(length=pl.col("vector").list.len().unique()))
def vectors_alike(lengths: pl.LazyFrame) -> Finding:
    """All vectors have the same length."""
    count = lengths.collect().n_unique()
    return f"The vectors have {count} different lengths." if count > 1 else None


def labels_trusted(arrivals: pl.LazyFrame) -> Finding:
    """No label is held back for looking inverted, random or one-sided."""
    lines = describe_held_batches(arrivals)
    return "\n".join([*lines, "Correct them, or accept them with `calibrant promote`."]) if lines else None


def describe_held_batches(arrivals: pl.LazyFrame) -> list[str]:
    batches = arrivals.select("held_since", "reason").drop_nulls().unique().sort("held_since", "reason").collect()
    return [f"Held out of fits since night {night}: {reason}." for night, reason in batches.rows()]


def questions_steady(drift: pl.LazyFrame) -> Finding:
    """The last night's questions are like earlier ones."""
    return _latest_alarms(drift, "questions")


def scores_steady(drift: pl.LazyFrame) -> Finding:
    """The last night's scores are distributed like earlier ones."""
    return _latest_alarms(drift, "score_")


def inputs_arrive(drift: pl.LazyFrame) -> Finding:
    """The last night's rows have the scores and features that the champion reads."""
    return _latest_alarms(drift, "missing_")


def system_unchanged(drift: pl.LazyFrame) -> Finding:
    """No new system wrote the last night's rows."""
    return _latest_alarms(drift, "system")


def accuracy_steady(drift: pl.LazyFrame) -> Finding:
    """The model is right as often as before."""
    return _latest_alarms(drift, "accuracy")


def calibration_holds(drift: pl.LazyFrame) -> Finding:
    """The champion was well calibrated on the last night's labels."""
    return _latest_alarms(drift, "calibration")


def _latest_alarms(drift: pl.LazyFrame, signal_prefix: str) -> Finding:
    latest = drift.filter(IS_LAST_NIGHT, pl.col("signal").str.starts_with(signal_prefix))
    return "\n".join(describe_alarms(latest.collect())) or None


def describe_alarms(drift: pl.DataFrame) -> list[str]:
    rows = drift.filter("alarm").select("night", "checked_at", "signal", "detail").rows()
    return [f"Alarm on night {night} ({time:%Y-%m-%d}), {signal}: {detail}." for night, time, signal, detail in rows]


@of_summaries(lambda features: features.select(count=pl.col("example_id").is_in(pl.col("neighbor_ids")).sum()))
def no_own_neighbor(counts: pl.LazyFrame) -> Finding:
    """No example is its own neighbour."""
    count = counts.sum().collect().item()
    return f"{count:,} examples are their own neighbour." if count else None


def has_champion(calibrators: pl.LazyFrame) -> Finding:
    """A calibrator that gives probabilities is in use."""
    champions = calibrators.filter(pl.col("labelled_rows") > 0, status="champion").collect()
    return "No calibrator has been fitted on labels yet." if champions.is_empty() else None


def champion_current(calibrators: pl.LazyFrame) -> Finding:
    """The champion was fitted on today's model, prompt and methods."""
    stale = calibrators.filter(status="champion").drop_nulls("stale").collect()
    return f"The champion is stale: {stale['stale'][0]} since it was fitted." if stale.height else None


def describe_stale_champion(calibrators: pl.DataFrame) -> list[str]:
    """Say so if a stale champion still serves for want of another, and was not pinned by a person."""
    problem = champion_current(calibrators.remove("pinned").lazy())
    return [f"{problem} It serves until there are labels to fit another on."] if problem else []


def no_label_leak(calibrators: pl.LazyFrame) -> Finding:
    """No signal of the champion predicts the label too well to be true."""
    suspects = calibrators.filter(status="champion").select(pl.col("suspect_signals").explode().drop_nulls())
    names = suspects.collect()["suspect_signals"].to_list()
    # A context is there to tell right from wrong. Where it does so perfectly, the claims' probabilities do too.
    if not set(GROUNDING_SCORES).isdisjoint(names):
        names = [name for name in names if name not in (*GROUNDING_SCORES, *CLAIM_SCORES)]
    if not names:
        return None
    subject = names[0] if len(names) == 1 else f"each of {', '.join(names)}"
    return (
        f"Too good to be true: {subject} tells right from wrong almost perfectly. "
        "Check that it is known before the answer is labelled, and was not made from the label."
    )


def none_held(calibrators: pl.LazyFrame) -> Finding:
    """No challenger is held for needing new inputs, for having lost labels, or for biased ones."""
    return "\n".join(describe_holds(calibrators.collect())) or None


def target_certified(thresholds: pl.LazyFrame, calibrators: pl.LazyFrame) -> Finding:
    """If a target error is set, the champion has a certified threshold for it."""
    champion = calibrators.filter(status="champion")
    in_use = thresholds.filter("in_use", pl.col("slice").is_null())
    failed = in_use.drop_nulls("reason").join(champion, on="version", how="semi").collect()
    return f"No threshold is certified: {failed['reason'][0]}." if failed.height else None


def describe_lost_thresholds(thresholds: pl.DataFrame) -> list[str]:
    latest = thresholds.filter(pl.col("slice").is_null()).drop_nulls("lost_at").sort("version").tail(1)
    return [f"The threshold is no longer certified, so every answer is escalated: {why}." for why in latest["reason"]]


def describe_broken_slices(thresholds: pl.DataFrame) -> list[str]:
    broken = thresholds.drop_nulls(["slice", "lost_at"]).filter(pl.col("version") == pl.col("version").max())
    return [
        f"{name} breaks the target, so its answers are escalated: {why}. See decisions.target_by."
        for name, why in broken.select("slice", "reason").rows()
    ]


def promise_kept(served_error: pl.LazyFrame) -> Finding:
    """The last night's labels did not show the answers that were let through to be wrong too often."""
    return "\n".join(describe_breaches(served_error.filter(IS_LAST_NIGHT).collect())) or None


def describe_breaches(served_error: pl.DataFrame) -> list[str]:
    return [
        f"The answers{f' with {name}' if name else ''} that were let through since night {since} are wrong more often "
        "than the target. The threshold is now as strict as the labels since then require."
        for name, since in served_error.drop_nulls("broken_since").select("slice", "broken_since").rows()
    ]


def promise_watched(thresholds: pl.LazyFrame, served_error: pl.LazyFrame) -> Finding:
    """If a target error is set, enough of the answers that are let through get a random label to check it."""
    nights = served_error.filter(pl.col("slice").is_null()).sort("night").tail(WATCHED_NIGHTS + 1).collect()
    if nights.height < MIN_NIGHTS or thresholds.filter("in_use").collect().is_empty():
        return None
    answered, labels = (nights[name][-1] - nights[name][0] for name in ("answered", "n"))
    if labels >= min(MIN_LABELS_A_NIGHT * (nights.height - 1), answered / 10):
        return None
    return (
        f"In the last {nights.height - 1} nights, only {labels:,} of the {answered:,} answers that were let through "
        "got a random label. That is too few to notice a broken promise. Label some with `calibrant review`."
    )


def calls_pay_off(ablations: pl.LazyFrame) -> Finding:
    """No model call makes the calibrator clearly worse."""
    wasted = ablations.filter(pl.col("tokens_saved") > 0, pl.col("loss_change_high") < 0).collect()
    if wasted.is_empty():
        return None
    names = ", ".join(
        wasted.explode("methods", empty_as_null=True).select(pl.coalesce("methods", "left_out")).to_series()
    )
    return f"The calibrator does better without {names}, which cost tokens. See ablations."
