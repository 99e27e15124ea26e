"""What a person should be told about a table. Each is an asset check, and shows in `calibrant status`."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from calibrant import tables
from calibrant.engines.protocol import FAILURES
from calibrant.tables import Table

NULL_SHARE, COLLAPSED_SHARE = 0.2, 0.95
FEWEST_IN_SLICE, SLICE_SLACK = 30, 0.03  # of many slices, one is apt to pass its floor by a little
RATER_ERROR, RATER_AGREEMENT, WIDEST_GAP = 0.15, 0.8, 0.15
Finding = str | None


@dataclass(frozen=True)
class Check:
    name: str
    table: Table
    description: str
    problem: Callable[[pl.LazyFrame], Finding]


def _straddling_groups(examples: pl.LazyFrame) -> Finding:
    count = examples.group_by("group_id").agg(pl.col("split").n_unique()).filter(pl.col("split") > 1).collect().height
    return f"{count:,} groups have rows in more than one split, which flatters the figures." if count else None


def _failed_calls(generations: pl.LazyFrame) -> Finding:
    failed = (
        generations.filter(pl.col("status").is_in(FAILURES), pl.col("prompt").is_not_null()).select("reason").collect()
    )
    if failed.is_empty():
        return None
    return f"{failed.height:,} calls failed ({_commonest(failed)}). `calibrant run --retry-failed` tries them again."


def _missing_answers(answers: pl.LazyFrame) -> Finding:
    rows = answers.select("answer", "reason").collect()
    missing = rows.filter(pl.col("answer").is_null())
    return (
        f"{missing.height:,} of {rows.height:,} questions got no answer: {_commonest(missing)}."
        if missing.height
        else None
    )


def _unjudged(answers: pl.LazyFrame) -> Finding:
    rows = answers.filter(pl.col("correct").is_null(), pl.col("reason").is_not_null(), status="ok").collect()
    return f"{rows.height:,} answers could not be judged: {_commonest(rows)}." if rows.height else None


def _null_scores(scores: pl.LazyFrame) -> Finding:
    null = pl.col("score").is_null()
    rows = scores.select("method", "score", "reason").filter(null.mean().over("method") > NULL_SHARE, null).collect()
    methods = sorted(rows.partition_by("method", as_dict=True).items())
    return (
        "\n".join(f"{name} has no score for {part.height:,} answers: {_commonest(part)}." for (name,), part in methods)
        or None
    )


def _no_champion(calibrators: pl.LazyFrame) -> Finding:
    return "There is no calibrator yet." if calibrators.filter(status="champion").collect().is_empty() else None


def _stale_champion(calibrators: pl.LazyFrame) -> Finding:
    stale = calibrators.filter(status="champion").drop_nulls("stale").collect()
    return f"The champion is stale: {stale['stale'][0]} since it was fitted." if stale.height else None


def _held_labels(arrivals: pl.LazyFrame) -> Finding:
    batches = arrivals.select("held_since", "reason").drop_nulls().unique().sort("held_since", "reason").collect()
    lines = [f"Held out of fits since night {night}: {reason}." for night, reason in batches.rows()]
    return "\n".join([*lines, "Correct them, or accept them with `calibrant promote`."]) if lines else None


def _drifted(signals: str) -> Callable[[pl.LazyFrame], Finding]:
    def problem(drift: pl.LazyFrame) -> Finding:
        latest = drift.filter(
            "alarm", pl.col("night") == pl.col("night").max(), pl.col("signal").str.starts_with(signals)
        )
        return "\n".join(alarms_in(latest.collect())) or None

    return problem


def alarms_in(drift: pl.DataFrame) -> list[str]:
    rows = drift.filter("alarm").select("night", "signal", "detail").rows()
    return [f"Alarm on night {night}, {signal}: {detail}." for night, signal, detail in rows]


def _collapsed(runs: pl.LazyFrame) -> Finding:
    collapsed = runs.filter("in_use", pl.col("commonest_share") >= COLLAPSED_SHARE).collect()
    remedy = "Train for more epochs or on more labels, or raise doubt.entropy."
    return (
        f"The trained policy has collapsed: it states one number for nearly all answers. {remedy}"
        if collapsed.height
        else None
    )


def _diverged(steps: pl.LazyFrame) -> Finding:
    count = steps.filter(pl.col("run") == pl.col("run").max(), ~pl.col("reward").is_finite()).collect().height
    return f"The reward was not a number on {count:,} steps. Lower doubt.learning_rate." if count else None


def _weak_raters(ratings: pl.LazyFrame) -> Finding:
    models = ratings.drop_nulls(["sentence", "people_mean"])
    means = models.group_by("rater", "hedge").agg(
        pl.col("rating", "people_mean").mean(), read=pl.col("rating").count() / pl.len()
    )
    raters = means.group_by("rater").agg(
        error=(pl.col("rating") - pl.col("people_mean")).abs().mean().fill_null(1),
        agreement=pl.corr("rating", "people_mean", method="spearman").fill_nan(0).fill_null(0),
        read=pl.col("read").mean(),
    )
    weak = (pl.col("error") > RATER_ERROR) | (pl.col("agreement") < RATER_AGREEMENT) | (pl.col("read") < 1 - NULL_SHARE)
    lines = [
        f"The rater {rater} is too weak to trust. On the surveyed phrases it is {error:.2f} from people's readings, "
        f"with a rank correlation of {agreement:.2f}, and gave a number {read:.0%} of the time."
        for rater, error, agreement, read in raters.filter(weak).sort("rater").collect().rows()
    ]
    return "\n".join(lines) or None


def _gaps(lexicon: pl.LazyFrame) -> Finding:
    means = pl.Series([0.0, *lexicon.collect()["mean"].sort(), 1.0])
    at = means.diff().arg_max() or 1
    return (
        f"No hedge reads between {means[at - 1]:.2f} and {means[at]:.2f}."
        if means[at] - means[at - 1] > WIDEST_GAP
        else None
    )


def _missing_betas(betas: pl.LazyFrame) -> Finding:
    return _null_scores(betas.select("reason", method="signal", score="alpha"))


def _editor_fails(rewrites: pl.LazyFrame) -> Finding:
    tried = rewrites.filter(pl.col("attempts") > 0, strategy="ralc").select("path", "reason").collect()
    if (fallen := tried.filter(path="template")).height <= tried.height / 2:
        return None
    return f"A template replaced the editor on {fallen.height:,} of {tried.height:,} rows: {_commonest(fallen)}."


def _worse_than_raw(metrics: pl.LazyFrame) -> Finding:
    brier = metrics.filter(pl.col("slice").is_null(), metric="brier", split="test").drop_nulls("low").collect()
    calibrated = brier.filter(method="calibrated")
    better = (
        brier.remove(pl.col("method").str.contains("^(published$|beta_|scaled_|text_)")).filter(
            pl.col("high") < calibrated["low"].first()
        )
        if calibrated.height
        else calibrated
    )
    return (
        f"The raw score {better['method'][0]} has a better test Brier score than the calibrator."
        if better.height
        else None
    )


def _bad_slices(metrics: pl.LazyFrame) -> Finding:
    rows = metrics.filter(pl.col("n") >= FEWEST_IN_SLICE, method="calibrated", split="test").drop_nulls("slice")
    by_chance = rows.filter(metric="ece_floor").select("slice", floor="high")
    bad = rows.filter(metric="ece").join(by_chance, on="slice").filter(pl.col("value") > pl.col("floor") + SLICE_SLACK)
    named = [f"{name} (ECE {ece:.2f})" for name, ece in bad.sort("slice").select("slice", "value").collect().rows()]
    return f"The probabilities are off by more than chance explains in {', '.join(named)}." if named else None


def _uncertified(thresholds: pl.LazyFrame) -> Finding:
    latest = thresholds.filter("in_use", pl.col("version") == pl.col("version").max()).collect()
    return f"No threshold is certified: {latest['reason'][0]}." if latest["reason"].count() else None


def _wasted_calls(ablations: pl.LazyFrame) -> Finding:
    wasted = ablations.filter(pl.col("tokens_saved") > 0, pl.col("loss_change_high") < 0).collect()
    names = ", ".join(wasted["methods"].explode())
    return f"The calibrator does better without {names}, which cost tokens. See ablations." if wasted.height else None


def _outside_unit(column: str) -> Callable[[pl.LazyFrame], Finding]:
    def problem(rows: pl.LazyFrame) -> Finding:
        count = rows.select((~pl.col(column).is_between(0, 1)).sum()).collect().item()
        return f"{count:,} rows have a {column} outside 0 to 1." if count else None

    return problem


def _mixed_widths(embeddings: pl.LazyFrame) -> Finding:
    widths = embeddings.select(pl.col("vector").list.len().n_unique()).collect().item()
    return f"The vectors have {widths} different lengths." if widths > 1 else None


def _own_neighbor(features: pl.LazyFrame) -> Finding:
    count = features.select(pl.col("example_id").is_in(pl.col("neighbor_ids")).sum()).collect().item()
    return f"{count:,} examples are their own neighbour." if count else None


def _commonest(rows: pl.DataFrame) -> str:
    return str(rows["reason"].mode().sort()[0]).rstrip(".")


CHECKS = (
    Check("groups_keep_to_one_split", tables.EXAMPLES, "No group is in both train and test.", _straddling_groups),
    Check("calls_succeeded", tables.GENERATIONS, "No model call failed.", _failed_calls),
    Check("questions_answered", tables.ANSWERS, "Every reply gave an answer.", _missing_answers),
    Check("answers_judged", tables.ANSWERS, "The judge was clear about every answer.", _unjudged),
    Check("probabilities_valid", tables.LABEL_SCORES, "Each lies in 0 to 1.", _outside_unit("probability")),
    Check("scores_present", tables.SCORES, "Each method scores four answers in five.", _null_scores),
    Check("vectors_alike", tables.EMBEDDINGS, "All vectors have one length.", _mixed_widths),
    Check("labels_trusted", tables.ARRIVALS, "No label is held as inverted or random.", _held_labels),
    Check("questions_steady", tables.DRIFT, "The new questions are like earlier ones.", _drifted("questions")),
    Check("scores_steady", tables.DRIFT, "So is each of their scores.", _drifted("score_")),
    Check("accuracy_steady", tables.DRIFT, "The model is right as often as before.", _drifted("accuracy")),
    Check("calibration_holds", tables.DRIFT, "The champion was calibrated on the new labels.", _drifted("calibration")),
    Check("no_own_neighbor", tables.NEIGHBOR_FEATURES, "No example is its own neighbour.", _own_neighbor),
    Check("has_champion", tables.CALIBRATORS, "A calibrator is in use.", _no_champion),
    Check("champion_current", tables.CALIBRATORS, "It was fitted on today's model and prompt.", _stale_champion),
    Check("probabilities_valid", tables.CONFIDENCES, "Each lies in 0 to 1.", _outside_unit("probability")),
    Check("probabilities_valid", tables.TRAINED_SCORES, "Each lies in 0 to 1.", _outside_unit("score")),
    Check("target_certified", tables.THRESHOLDS, "A target that is set has a threshold.", _uncertified),
    Check("calls_pay_off", tables.ABLATIONS, "No call makes the calibrator clearly worse.", _wasted_calls),
    Check("policy_not_collapsed", tables.PPO_RUNS, "The policy in use states more than one number.", _collapsed),
    Check("training_stable", tables.PPO_STEPS, "The last run's reward stayed finite.", _diverged),
    Check("scores_present", tables.DOUBT_SCORES, "The model states a number for four answers in five.", _null_scores),
    Check(
        "raters_agree_with_people",
        tables.HEDGE_RATINGS,
        "Each is within 0.15 of the survey, and ranks alike.",
        _weak_raters,
    ),
    Check("range_covered", tables.HEDGE_LEXICON, "There is a hedge near every confidence.", _gaps),
    Check("betas_present", tables.BETAS, "Each signal covers four answers in five.", _missing_betas),
    Check("editor_succeeds", tables.REWRITES, "The editor words most answers.", _editor_fails),
    Check("calibration_helps", tables.METRICS, "No raw score is clearly better.", _worse_than_raw),
    Check("slices_calibrated", tables.METRICS, "No slice is clearly miscalibrated.", _bad_slices),
)
