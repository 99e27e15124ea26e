"""The four things that a reader wants to know first, in plain words."""

from typing import NamedTuple

import polars as pl

from calibrant.report.results import CALIBRATED, Results
from calibrant.standing import guarantee

USUAL_TARGET = 0.05
FEW_ANSWERS = 100
NO_FIGURE = "–"


class Finding(NamedTuple):
    figure: str
    label: str
    words: str


def verdict(results: Results) -> list[Finding]:
    """Nothing, while no answer has a label."""
    return [each(results) for each in (_accuracy, _raw, _calibrated, _automatic)] if results.outcomes["n"] else []


def percent(share: float) -> str:
    """Nearly all is not rounded to all, nor a few to none."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def _points(gap: float) -> str:
    return f"{100 * gap:.{int(gap < 0.1)}f} points"


def _accuracy(results: Results) -> Finding:
    n, share = results.outcomes["n"], percent(results.outcomes["accuracy"])
    words = f"The model is right {share} of the time, on {n:,} {results.split} answer{'s' * (n > 1)}."
    if results.split == "train":
        words += " No test row has a label, so all figures are from training rows."
    return Finding(share, "right", words + " So few give only a rough idea." * (n < FEW_ANSWERS))


def _raw(results: Results) -> Finding:
    if not results.raw:
        return Finding(NO_FIGURE, "raw confidence", "None of its raw scores is a probability.")
    gap = _points(results.figure(results.raw, "ece")["value"])
    query = "SELECT weighted_avg(score, weight) FROM judged WHERE split = ? AND method = ?"
    claim = percent(results.rows(query, results.split, results.raw).item())
    words = f"Its raw confidence, {results.raw}, averages {claim}. It is typically {gap} from the real chance."
    return Finding(gap, "off, raw", words)


def _calibrated(results: Results) -> Finding:
    if not results.is_calibrated:
        return Finding(NO_FIGURE, "calibrated", "There are no calibrated probabilities yet.")
    gap, floor, auroc = (results.figure(CALIBRATED, metric)["value"] for metric in ("ece", "ece_floor", "auroc"))
    words = f"Calibrated, it is {_points(gap)} off; a perfect one would show {_points(floor)} on so many answers."
    if auroc is not None:
        before = results.figure(results.raw, "auroc")["value"]
        words += f" It puts a right answer above a wrong one {percent(auroc)} of the time"
        words += "." if before is None else f", against {percent(before)} raw."
    return Finding(_points(gap), "off, calibrated", words)


def _automatic(results: Results) -> Finding:
    label, outcomes, certificate = "automatic", results.outcomes, results.certificate
    if not results.is_calibrated:
        return Finding(NO_FIGURE, label, "Nothing is answered automatically without them.")
    share = percent(outcomes["automatic"])
    if certificate and certificate["reason"]:
        return Finding(share, label, guarantee(certificate))
    outcome = f"{share} can be answered automatically"
    outcome += "." if outcomes["risk"] is None else f", and {percent(outcomes['risk'])} of those were wrong."
    if certificate:
        promise = f"{100 * certificate['target_error']:g}% wrong, with {100 * certificate['confidence']:g}% confidence"
        return Finding(share, label, f"At the target of at most {promise}, {outcome}")
    safe = results.risk_coverage.filter(pl.col("risk") <= USUAL_TARGET, method=CALIBRATED)
    hindsight = f"In hindsight, {percent(max(safe['coverage'], default=0))} could have been at {USUAL_TARGET:.0%} wrong"
    return Finding(share, label, f"No target error is set. By the costs, {outcome} {hindsight}.")
