"""Thresholds whose error is guaranteed: Learn-then-Test, with exact binomial tests in a fixed sequence."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import binom, norm

from calibrant._internal.hashing import uniform
from calibrant.calibration.calibrator import Certificate, CrossValidatedModel
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import Mask, Rows
from calibrant.config import Decisions

USUAL_TARGETS = (0.05, 0.1, 0.2)
STEPS = 200  # thresholds to try, evenly spaced in coverage
FEWEST_TO_PLAN_ON = 20
POWER = 0.8  # the chance of success that the count of missing labels is for
NEVER = -1.0  # the probability of a row that is escalated whatever the threshold


class Outcomes(NamedTuple):
    probabilities: Floats
    correct: Mask
    weights: Floats

    @classmethod
    def of(cls, rows: Rows, probabilities: Floats, used: Mask) -> "Outcomes":
        eligible = np.where((rows.frame["status"] == "ok").to_numpy(), probabilities, NEVER)
        return cls(eligible[used], rows.correct[used].astype(bool), rows.weights[used] if len(rows) else np.empty(0))

    def above(self, thresholds: Floats, values: Floats) -> Floats:
        """The sum of the values of the rows that reach each threshold."""
        order = np.argsort(self.probabilities)
        tails = np.append(np.cumsum(values[order][::-1])[::-1], 0)
        return np.asarray(tails[np.searchsorted(self.probabilities[order], thresholds)])


def certify_targets(fit: CrossValidatedModel, training: Rows, holdout: Rows, decisions: Decisions) -> list[Certificate]:
    """The user's target, and then the usual ones for comparison."""
    if not decisions.target_error:
        return []
    audited_only = bool(training.audited.any() or holdout.audited.any())
    like_traffic = training.audited if training.audited.any() else np.ones(len(training), bool)
    seen = Outcomes.of(training, fit.out_of_fold["probability"].to_numpy(), like_traffic)
    probabilities = fit.probability_model.apply(holdout)["probability"].to_numpy()
    unseen = Outcomes.of(holdout, probabilities, independent_rows(holdout, audited_only))
    labels = int(like_traffic.sum() + (holdout.audited.sum() if audited_only else len(holdout)))
    targets = dict.fromkeys([decisions.target_error, *USUAL_TARGETS])
    return [certify(seen, unseen, target, decisions.confidence, labels) for target in targets]


def independent_rows(holdout: Rows, audited_only: bool) -> Mask:
    """A random sample of the traffic, with one row to a group.

    Weighted rows are thinned in proportion to their weights, since an exact test cannot weigh them.
    """
    frame = holdout.frame
    draw = uniform(frame["example_id"] + "/" + frame["answer_index"].cast(pl.String), "certify")
    share = pl.col("weight").fill_null(1) / pl.col("weight").fill_null(1).max()
    eligible = pl.col("audited").fill_null(False) if audited_only else pl.col("draw") < share
    turn = pl.when("eligible").then(pl.col("draw") / (1 if audited_only else share)).rank("ordinal").over("group_id")
    marked = frame.with_columns(draw=draw).with_columns(eligible=eligible)
    return marked.select((turn == 1).fill_null(False)).to_series().to_numpy()


def certify(training: Outcomes, holdout: Outcomes, target: float, confidence: float, labels: int) -> Certificate:
    """The training rows' out-of-fold probabilities fix the order of the tests, before a holdout label is seen.

    They start where success is likeliest, loosen step by step, and stop at the first failure. `labels` is how
    many it took to get this holdout.
    """
    size = len(holdout.correct)
    thresholds, coverage, risk = _plan(training)
    # At the start there must be rows enough to pass with no error at all.
    enough = coverage * size >= np.log1p(-confidence) / np.log1p(-target)
    promise = np.where(enough, (target - risk) * np.sqrt(coverage), -np.inf)
    start = int(np.argmax(promise)) if enough.any() else len(thresholds)
    accepted, wrong = (
        holdout.above(thresholds[start:], each) for each in (np.ones(size), (~holdout.correct).astype(float))
    )
    passes = int(np.cumprod(binom.cdf(wrong, accepted, target) <= 1 - confidence).sum())
    known = {"target_error": target, "confidence": confidence, "n": size}
    if passes:
        last = passes - 1
        found = {"threshold": thresholds[start + last], "observed_error": wrong[last] / accepted[last]}
        return Certificate(**known, **found, coverage=accepted[last] / size)
    if (needed := _rows_needed(coverage, risk, target, confidence)) is None:
        reason = "so far even the surest answers are wrong more often than that, so it takes better scores first"
        return Certificate(**known, reason=reason)
    missing = max(needed - size, size / 4) * (labels / size if size else 1)
    rounded = int(float(f"{missing:.2g}"))
    return Certificate(**known, labels_missing=rounded, reason=f"it takes about {rounded:,} more labels")


def _plan(training: Outcomes) -> tuple[Floats, Floats, Floats]:
    """Thresholds from the strictest, and the coverage and error to expect at each."""
    ranked = np.sort(training.probabilities[training.probabilities != NEVER])[::-1]
    places = np.linspace(min(FEWEST_TO_PLAN_ON, len(ranked)) - 1, len(ranked) - 1, STEPS).astype(int)
    thresholds = np.unique(ranked[places])[::-1] if len(ranked) else ranked
    # Halfway between the errors seen, which are noisy, and those predicted, which may be off.
    errors = 1 - (training.correct + training.probabilities) / 2
    accepted = training.above(thresholds, training.weights)
    return (
        thresholds,
        accepted / training.weights.sum(),
        training.above(thresholds, training.weights * errors) / accepted,
    )


def _rows_needed(coverage: Floats, risk: Floats, target: float, confidence: float) -> float | None:
    hopeful = risk < target
    if not hopeful.any():
        return None
    coverage, risk = coverage[hopeful], risk[hopeful]
    spread = norm.ppf(confidence) * np.sqrt(target * (1 - target)) + norm.ppf(POWER) * np.sqrt(risk * (1 - risk))
    return float(((spread / (target - risk)) ** 2 / coverage).min())
