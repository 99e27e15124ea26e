"""The verdict at the top of the report: four findings that a reader wants first, each explained in plain words."""

from typing import NamedTuple

import polars as pl

from calibrant.metrics.headlines import (
    NO_SIGNAL,
    NO_VALUE,
    conclude,
    describe_accuracy,
    has_no_signal,
    has_only_bounds,
    overall_accuracy,
    percent,
    percent_range,
)
from calibrant.report.results import CALIBRATED, Results
from calibrant.steps.status import describe_target, describe_threshold

EXAMPLE_TARGET_ERROR = 0.05  # shown in hindsight when the user has set no target


class Finding(NamedTuple):
    """One of the verdict's findings."""

    label: str
    value: str
    explanation: str
    interval: str = ""  # the figure behind the value, or its interval
    tone: str = "neutral"  # or good, or bad


def verdict(results: Results) -> list[Finding]:
    """Return the four findings, or none if no answer has been measured yet."""
    if results.metrics.is_empty() or not results.outcomes.labelled:
        return [_accuracy(results)] if has_only_bounds(results.accuracy) else []
    return [_accuracy(results), _raw_confidence(results), _calibration(results), _automation(results)]


def _accuracy(results: Results) -> Finding:
    label = "Right answers"
    row = overall_accuracy(results.accuracy)
    if row is None:
        return Finding(label, NO_VALUE, "The table accuracy is not built yet. Run `calibrant run`.")
    if row["estimate"] is None:
        return Finding(label, "Not known", describe_accuracy(row), percent_range(row["low"], row["high"]))
    explanation = describe_accuracy(row) + " A 95% interval is the range in which the true figure very likely lies."
    return Finding(label, percent(row["estimate"]), explanation, percent_range(row["low"], row["high"]))


def _raw_confidence(results: Results) -> Finding:
    label = "The model's own confidence"
    method = results.best_raw_method
    conclusion = conclude(results.metrics, method) if method else None
    if not conclusion:
        return Finding(label, NO_VALUE, "None of its raw scores is a probability.")
    sql = "SELECT weighted_avg(score, weight) FROM judged WHERE split = ? AND method = ?"
    mean_confidence = percent(results.query(sql, results.split, method).item())
    ece = results.metric_row(method, "ece")
    explanation = (
        f"On {ece['n']:,} labelled {results.split_name} answers, its raw confidence, {method}, averages "
        f"{mean_confidence}, and {percent(results.metric_row(method, 'accuracy')['value'])} are right. "
        "The calibration error, or ECE, is the "
        "typical gap between a confidence and the real chance of being right."
    )
    return Finding(label, conclusion.words.capitalize(), explanation, _error_with_interval(ece), conclusion.tone)


def _calibration(results: Results) -> Finding:
    label = "After calibration"
    conclusion = conclude(results.metrics, CALIBRATED)
    if not conclusion:
        return Finding(label, NO_VALUE, "There are no calibrated probabilities yet.")
    if has_no_signal(results.metrics):
        auroc = results.metric_row(CALIBRATED, "auroc")
        shown = f"AUROC {percent(auroc['value'])} on {auroc['n']:,} {results.split_name} answers, where 50% is chance"
        return Finding(label, conclusion.words.capitalize(), NO_SIGNAL, shown, conclusion.tone)
    ece, floor = results.metric_row(CALIBRATED, "ece"), results.metric_row(CALIBRATED, "ece_floor")
    explanation = (
        f"On {ece['n']:,} labelled {results.split_name} answers, even a perfect probability would show a calibration "
        f"error of up to {percent(floor['high'])} by chance alone."
    )
    auroc = results.metric_row(CALIBRATED, "auroc")
    if auroc["value"] is not None:
        interval = percent_range(auroc["low"], auroc["high"])
        explanation += " On those, it gives a right answer a higher probability than a wrong one"
        explanation += f" {percent(auroc['value'])} of the time"
        explanation += f" ({interval})." if interval else "."
        raw_auroc = results.metric_row(results.best_raw_method, "auroc")["value"]
        explanation += " That is called AUROC, and 50% is chance."
        if raw_auroc is not None:
            explanation += f" The raw confidence reaches {percent(raw_auroc)}."
    return Finding(label, conclusion.words.capitalize(), explanation, _error_with_interval(ece), conclusion.tone)


def _error_with_interval(ece: dict[str, float | None]) -> str:
    interval = percent_range(ece["low"], ece["high"])
    return f"Calibration error {percent(ece['value'])}" + (f" ({interval})" if interval else "")


def _automation(results: Results) -> Finding:
    label = "Answered without a person"
    if not results.is_calibrated:
        return Finding(label, NO_VALUE, "This is measured once ten training answers have a label.")
    outcomes, certificate = results.outcomes, results.certificate
    share = percent(outcomes.automatic_share)
    if certificate and certificate["reason"]:  # a target is set, but no threshold could be certified for it
        return Finding(label, share, describe_threshold(certificate), tone="bad")
    explanation = f"Of all {outcomes.answers:,} answers, labelled or not, {share} are let through."
    if outcomes.risk is not None:
        drawn = " that were drawn at random" if outcomes.are_audited else ""
        explanation += (
            f" Of the {outcomes.labelled:,} labelled {results.split_name} answers{drawn}, {outcomes.checked:,} are let "
            f"through, and {percent(outcomes.risk)} of those are wrong ({percent_range(*outcomes.risk_interval)})."
        )
    if certificate:
        scope = f"within each {certificate['target_by']}" if certificate["target_by"] else "as a whole"
        explanation += (
            f" This version is certified for {describe_target(certificate)}, on traffic like its labels {scope}."
        )
    elif has_no_signal(results.metrics):
        explanation = f"With no signal, the answers that are let through are no safer than the rest. {explanation}"
        return Finding(label, "No safer than chance", explanation, tone="bad")
    else:
        coverage = percent(best_coverage(results, EXAMPLE_TARGET_ERROR))
        explanation += (
            f" No target error is set. In hindsight, {coverage} of the labelled {results.split_name} answers could "
            f"have been let through with at most {EXAMPLE_TARGET_ERROR:.0%} wrong."
        )
    return Finding(label, share, explanation, percent_range(*outcomes.automatic_interval))


def best_coverage(results: Results, target_error: float) -> float:
    """Return the largest share of the labelled answers that any threshold would have answered within the target."""
    within_target = results.risk_coverage.filter(pl.col("risk") <= target_error, method=CALIBRATED)
    return float(max(within_target["coverage"], default=0))
