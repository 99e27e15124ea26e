"""The verdict at the top of the report: four numbers that a reader wants first, each explained in plain words."""

from typing import NamedTuple

import polars as pl

from calibrant.report.results import CALIBRATED, Results
from calibrant.steps.status import describe_target, describe_threshold

EXAMPLE_TARGET_ERROR = 0.05  # shown in hindsight when the user has set no target
MIN_RELIABLE_ANSWERS = 100  # with fewer, the verdict warns that its numbers are rough
NO_VALUE = "–"


class Finding(NamedTuple):
    """One of the verdict's four numbers."""

    label: str
    value: str
    explanation: str


def verdict(results: Results) -> list[Finding]:
    """Return the four findings, or none if no answer has a label yet."""
    if not results.outcomes.labelled:
        return []
    return [
        Finding("Right", *_describe_accuracy(results)),
        Finding("Raw confidence", *_describe_raw_confidence(results)),
        Finding("Calibrated", *_describe_calibration(results)),
        Finding("Automatic", *_describe_automation(results)),
    ]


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


def _points(error: float) -> str:
    """Format an ECE in percentage points, with one decimal if it is under 10."""
    decimals = 1 if error < 0.1 else 0
    return f"{100 * error:.{decimals}f} points"


def _describe_accuracy(results: Results) -> tuple[str, str]:
    """Return the model's accuracy, and a sentence on the answers that it was measured on."""
    count = results.outcomes.labelled
    accuracy = percent(results.outcomes.accuracy)
    noun = "answer" if count == 1 else "answers"
    explanation = f"The model is right {accuracy} of the time, on {count:,} {results.split} {noun}."
    if results.split == "train":
        explanation += " No test row has a label, so all figures are from training rows."
    if count < MIN_RELIABLE_ANSWERS:
        explanation += " With so few answers, all of these numbers are rough."
    return accuracy, explanation


def _describe_raw_confidence(results: Results) -> tuple[str, str]:
    """Return the ECE of the best raw method, and a sentence that gives its mean confidence."""
    method = results.best_raw_method
    if not method:
        return NO_VALUE, "None of its raw scores is a probability."
    ece = _points(results.metric_row(method, "ece")["value"])
    sql = "SELECT weighted_avg(score, weight) FROM judged WHERE split = ? AND method = ?"
    mean_confidence = percent(results.query(sql, results.split, method).item())
    explanation = (
        f"Its raw confidence, {method}, averages {mean_confidence}, "
        f"and is typically {ece} from the real chance of being right."
    )
    return f"{ece} off", explanation


def _describe_calibration(results: Results) -> tuple[str, str]:
    """Return the calibrator's ECE, and sentences that compare it with its floor and give its AUROC."""
    if not results.is_calibrated:
        return NO_VALUE, "There are no calibrated probabilities yet."
    ece_row = results.metric_row(CALIBRATED, "ece")
    ece = ece_row["value"]
    ece_floor = results.metric_row(CALIBRATED, "ece_floor")["value"]
    if ece <= ece_floor and ece_row["n"] >= MIN_RELIABLE_ANSWERS:
        explanation = (
            f"Well calibrated: this is as close as {ece_row['n']:,} answers can show, "
            f"since chance alone accounts for {_points(ece_floor)}."
        )
    else:
        explanation = (
            f"On this many answers, even a perfectly calibrated confidence would measure {_points(ece_floor)} off, "
            "by chance alone."
        )
    auroc = results.metric_row(CALIBRATED, "auroc")["value"]
    raw_auroc = results.metric_row(results.best_raw_method, "auroc")["value"]
    if auroc is not None:
        against_raw = "" if raw_auroc is None else f", against {percent(raw_auroc)} for the raw confidence"
        explanation += (
            f" The calibrator ranks a right answer above a wrong one {percent(auroc)} of the time{against_raw}."
        )
    return f"{_points(ece)} off", explanation


def _describe_automation(results: Results) -> tuple[str, str]:
    """Return the share of questions that are answered automatically, and sentences on how many of those were wrong."""
    if not results.is_calibrated:
        return NO_VALUE, "Nothing is answered automatically until there is a calibrator."
    outcomes = results.outcomes
    certificate = results.certificate
    share = percent(outcomes.automatic_share)
    if certificate and certificate["reason"]:  # a target is set, but no threshold could be certified for it
        return share, describe_threshold(certificate)
    outcome = f"{share} can be answered automatically"
    if outcomes.risk is not None:
        outcome += f", and {percent(outcomes.risk)} of those were wrong"
    if certificate:
        return share, f"For {describe_target(certificate)}, {outcome}."
    within_target = results.risk_coverage.filter(pl.col("risk") <= EXAMPLE_TARGET_ERROR, method=CALIBRATED)
    coverage = percent(max(within_target["coverage"], default=0))
    hindsight = f"In hindsight, {coverage} could have been answered with at most {EXAMPLE_TARGET_ERROR:.0%} wrong."
    return share, f"With no target error set, {outcome}. {hindsight}"
