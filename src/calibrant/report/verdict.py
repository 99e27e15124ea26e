"""The four things that a reader wants to know first, in plain words."""

from typing import NamedTuple

import polars as pl

from calibrant.report.results import CALIBRATED, Results
from calibrant.steps.status import guarantee, promise

USUAL_TARGET = 0.05
FEW_ANSWERS = 100
NO_FIGURE = "–"


class Finding(NamedTuple):
    label: str
    figure: str
    words: str


def verdict(results: Results) -> list[Finding]:
    """Nothing, while no answer has a label."""
    questions = {"Right": _accuracy, "Raw confidence": _raw, "Calibrated": _calibrated, "Automatic": _automatic}
    return [Finding(label, *find(results)) for label, find in questions.items() if results.outcomes["n"]]


def percent(share: float) -> str:
    """Nearly all is not rounded to all, nor a few to none."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def _points(gap: float) -> str:
    return f"{100 * gap:.{int(gap < 0.1)}f} points"


def _accuracy(results: Results) -> tuple[str, str]:
    n, share = results.outcomes["n"], percent(results.outcomes["accuracy"])
    words = f"The model is right {share} of the time, on {n:,} {results.split} answer{'s' * (n > 1)}."
    if results.split == "train":
        words += " No test row has a label, so all figures are from training rows."
    return share, words + " So few give only a rough idea." * (n < FEW_ANSWERS)


def _raw(results: Results) -> tuple[str, str]:
    if not results.raw:
        return NO_FIGURE, "None of its raw scores is a probability."
    gap = _points(results.figure(results.raw, "ece")["value"])
    query = "SELECT weighted_avg(score, weight) FROM judged WHERE split = ? AND method = ?"
    claim = percent(results.rows(query, results.split, results.raw).item())
    words = f"Its raw confidence, {results.raw}, averages {claim}"
    return f"{gap} off", f"{words}, and is typically {gap} from the real chance of being right."


def _calibrated(results: Results) -> tuple[str, str]:
    if not results.is_calibrated:
        return NO_FIGURE, "There are no calibrated probabilities yet."
    gap, floor, auroc = (results.figure(CALIBRATED, metric)["value"] for metric in ("ece", "ece_floor", "auroc"))
    words = f"A perfect confidence would seem {_points(floor)} off on this many answers."
    if auroc is not None:
        before = results.figure(results.raw, "auroc")["value"]
        words += f" This one ranks a right answer above a wrong one {percent(auroc)} of the time"
        words += "." if before is None else f", against {percent(before)} raw."
    return f"{_points(gap)} off", words


def _automatic(results: Results) -> tuple[str, str]:
    outcomes, certificate = results.outcomes, results.certificate
    if not results.is_calibrated:
        return NO_FIGURE, "Nothing is answered automatically without them."
    share = percent(outcomes["automatic"])
    if certificate and certificate["reason"]:
        return share, guarantee(certificate)
    outcome = f"{share} can be answered automatically"
    outcome += "." if outcomes["risk"] is None else f", and {percent(outcomes['risk'])} of those were wrong."
    if certificate:
        return share, f"For {promise(certificate)}, {outcome}"
    safe = results.risk_coverage.filter(pl.col("risk") <= USUAL_TARGET, method=CALIBRATED)
    hindsight = f"In hindsight, a limit of {USUAL_TARGET:.0%} wrong allows {percent(max(safe['coverage'], default=0))}."
    return share, f"With no target error set, {outcome} {hindsight}"
