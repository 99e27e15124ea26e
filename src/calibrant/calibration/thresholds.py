"""Certify a probability threshold: among the answers that reach it, the error rate is below a target.

The method is Learn-then-Test, with exact binomial tests in a fixed sequence. Coverage is the share of answers that
reach a threshold, and risk is the error rate among them.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import binom, norm

from calibrant._internal.column_hashes import uniform
from calibrant.calibration.calibrator import Certificate, CrossValidatedModel, ProbabilityModel
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.slices import slice_by, watched_columns
from calibrant.config import Decisions
from calibrant.errors import CalibrantError
from calibrant.metrics.audit import SLICE_SALT, drawn_in_order

USUAL_TARGETS = (0.05, 0.1, 0.2)
MAX_SLICES = 200
N_THRESHOLDS = 200  # to try, evenly spaced in coverage
MIN_ACCEPTED_ROWS = 20  # training rows that the strictest threshold accepts, so that its risk can be estimated
POWER = 0.8  # the missing labels are estimated for this chance that the test then passes
ALWAYS_ESCALATED = -1.0  # the probability given to a row that no threshold may accept, such as a refusal


class Outcomes(NamedTuple):
    """The predicted probability, the label and the sample weight of some rows.

    The last two are for claims, of which several make one answer: whether accepting a row adds an answer to those
    that are given, and the predicted chance that it adds one to those that are wrong.
    """

    probabilities: Floats
    correct: NDArray[Any]
    weights: Floats
    adds_answer: Floats | None = None
    adds_error: Floats | None = None

    @property
    def answers(self) -> Floats:
        return np.ones(len(self.probabilities)) if self.adds_answer is None else self.adds_answer

    @property
    def predicted_errors(self) -> Floats:
        return 1 - self.probabilities.clip(min=0) if self.adds_error is None else self.adds_error

    @classmethod
    def from_rows(cls, rows: Rows, probabilities: Floats, used: Mask) -> "Outcomes":
        """Return the outcomes of the `used` rows. A row whose status is not `ok` is always escalated."""
        is_ok = (rows.frame["status"] == "ok").to_numpy()
        probabilities = np.where(is_ok, probabilities, ALWAYS_ESCALATED)
        weights = rows.weights[used] if len(rows) else np.empty(0)
        return cls(probabilities[used], rows.correct[used].astype(bool), weights)

    def as_predicted(self) -> "Outcomes":
        """Return the rows with their probabilities in place of their labels, to plan tests without seeing a label."""
        return self._replace(correct=1 - self.predicted_errors, weights=np.ones(len(self.probabilities)))

    def sum_accepted(self, thresholds: Floats, values: Floats) -> Floats:
        """Return, for each threshold, the sum of `values` over the rows whose probability reaches it."""
        order = np.argsort(self.probabilities)
        suffix_sums = np.append(np.cumsum(values[order][::-1])[::-1], 0)
        first_accepted = np.searchsorted(self.probabilities[order], thresholds)
        return np.asarray(suffix_sums[first_accepted])


def certify_targets(
    fit: CrossValidatedModel, holdout: Rows, decisions: Decisions, holdout_only: bool = False
) -> list[Certificate]:
    """Return the certificates for the user's target error, all answers' first, and then one for each usual target.

    The training rows certify too, each with the probability from the fit that left it out, unless `holdout_only`.
    """
    target, confidence = decisions.target_error, decisions.confidence
    if not target:
        return []
    if not fit.probability_model.is_calibrated:
        return [Certificate(target_error=target, confidence=confidence, n=0, reason="too few answers have a label")]
    scored = ScoredRows.of(fit, holdout, holdout_only)
    others = [scored.certify(other, confidence) for other in USUAL_TARGETS if other != target]
    if decisions.target_by:
        return [*certify_slices(scored, decisions.target_by, target, confidence), *others]
    whole = scored.certify(target, confidence)
    return [whole, *others, *_broken_slices(scored, whole)]


class ScoredRows(NamedTuple):
    """Labelled rows, each with a probability from a fit that has not seen it."""

    rows: Rows
    probabilities: Floats
    is_training: Mask
    model: ProbabilityModel
    holdout_only: bool = False

    @classmethod
    def of(cls, fit: CrossValidatedModel, holdout: Rows, holdout_only: bool) -> "ScoredRows":
        model, rows = fit.probability_model, fit.rows.followed_by(holdout)
        is_complete = np.concat([model.lacking(each).is_null() for each in (fit.rows, holdout)])
        probabilities = np.concat([fit.out_of_fold["probability"], model.apply(holdout)["probability"]])
        is_training = np.arange(len(rows)) < len(fit.rows)
        return cls(rows, np.where(is_complete, probabilities, ALWAYS_ESCALATED), is_training, model, holdout_only)

    def where(self, used: Mask) -> "ScoredRows":
        return self._replace(
            rows=self.rows.where(used), probabilities=self.probabilities[used], is_training=self.is_training[used]
        )

    def random_rows(self, audited_only: bool | None = None) -> tuple[Outcomes, "ScoredRows"]:
        """Return the rows that plan the tests, and those that are tested."""
        # If any rows are audited, only those are known to be a random sample of the traffic.
        audited_only = bool(self.rows.audited.any()) if audited_only is None else audited_only
        is_usable = ~self.is_training
        is_usable[self.is_training] = may_certify(self.rows.where(self.is_training), self.model)
        candidates = self.where(~self.is_training if self.holdout_only else is_usable)
        tested = candidates.where(independent_rows(candidates.rows, audited_only))
        if self.holdout_only:
            return self.where(is_usable & self.is_training).outcomes, tested
        return tested.outcomes.as_predicted(), tested

    @property
    def outcomes(self) -> Outcomes:
        return Outcomes.from_rows(self.rows, self.probabilities, np.ones(len(self.rows), bool))

    def certify(self, target: float, confidence: float, audited_only: bool | None = None) -> Certificate:
        planning, tested = self.random_rows(audited_only)
        n_labels = int(self.rows.audited.sum()) or len(self.rows)
        return certify(planning, tested.outcomes, target, confidence, n_labels)


def certify_slices(scored: ScoredRows, column: str, target: float, confidence: float) -> list[Certificate]:
    """Return a summary, and then a certificate for each slice on its own labels."""
    slices, frame = slice_by(scored.rows, column), scored.rows.frame
    if slices.n_unique() > MAX_SLICES:
        raise CalibrantError(f"target_by: {column} has over {MAX_SLICES} values. Choose a column with fewer.")
    audited_only = bool(scored.rows.audited.any())
    if audited_only:
        frame = frame.with_columns(audited=drawn_in_order(frame["example_id"], SLICE_SALT, slices) | pl.col("audited"))
    scored = scored._replace(rows=Rows(frame, scored.rows.vectors))
    certificates = []
    for name in slices.unique().sort():
        own = scored.where((slices == name).to_numpy()).certify(target, confidence, audited_only)
        own = unlabelled_slice(own) if own.threshold is None and own.n < MIN_ACCEPTED_ROWS else own
        certificates.append(own.model_copy(update={"slice": name, "target_by": column}))

    tested = scored.random_rows(audited_only)[1]
    thresholds = {each.slice: each.threshold for each in certificates}
    limits = slice_by(tested.rows, column).replace_strict(thresholds, default=None, return_dtype=pl.Float64).to_numpy()
    is_answered = tested.outcomes.probabilities >= limits
    summary = Certificate(target_error=target, confidence=confidence, n=len(tested.rows), target_by=column)
    if not is_answered.any():
        missing = min((each.labels_missing for each in certificates if each.labels_missing), default=None)
        reason = f"no value of {column} has the labels or the scores for it yet"
        return [summary.model_copy(update={"reason": reason, "labels_missing": missing}), *certificates]
    found = {
        "threshold": float(np.nanmin(limits)),
        "coverage": float(is_answered.mean()),
        "observed_error": float(1 - tested.rows.correct[is_answered].mean()),
    }
    return [summary.model_copy(update=found), *certificates]


def unlabelled_slice(like: Certificate) -> Certificate:
    """Return the certificate of a slice that has too few labels to estimate from. It asks for twice the fewest."""
    missing = int(2 * np.log1p(-like.confidence) / np.log1p(-like.target_error))
    kept = like.model_dump(include={"target_error", "confidence", "n", "slice", "target_by"})
    return Certificate(**kept, labels_missing=missing, reason=f"it takes at least {missing:,} more labels")


def _broken_slices(scored: ScoredRows, whole: Certificate) -> list[Certificate]:
    """Return a certificate with no threshold for each slice whose answered rows are clearly wrong too often."""
    if whole.threshold is None:
        return []
    tested = scored._replace(holdout_only=False).random_rows()[1]
    answered = tested.where(tested.outcomes.probabilities >= whole.threshold).rows
    broken = []
    for column in watched_columns(scored.rows):
        counts = answered.frame.group_by(slice_by(answered, column)).agg(n=pl.len(), wrong=(~pl.col("correct")).sum())
        # A slice that is too small to fail does not count among the tests.
        counts = counts.filter(whole.target_error ** pl.col("n") <= 1 - whole.confidence).sort("slice")
        for name, n, wrong in counts.rows():
            if binom.sf(wrong - 1, n, whole.target_error) <= (1 - whole.confidence) / counts.height:
                reason = f"{wrong:,} of its {n:,} labelled answers that would be let through are wrong"
                shared = whole.model_dump(include={"target_error", "confidence"})
                broken.append(Certificate(**shared, slice=name, target_by=column, n=n, reason=reason))
    return broken


def may_certify(training: Rows, model: ProbabilityModel) -> Mask:
    """Return a mask of the training rows that are from the current systems and, if any are audited, of those."""
    is_current = training.frame["system"].is_in(model.systems).fill_null(True).to_numpy()
    is_usable = is_current if model.systems else np.ones(len(training), bool)
    return is_usable & training.audited if training.audited.any() else is_usable


def independent_rows(holdout: Rows, audited_only: bool) -> Mask:
    """Return a mask of rows that are an independent random sample of the traffic, with at most one from each group.

    An exact binomial test cannot use weights, so each row is instead kept with a chance in proportion to its weight.
    """
    frame = holdout.frame
    row_ids = frame["example_id"] + "/" + frame["answer_index"].cast(pl.String)
    draw = pl.col("draw")
    if audited_only:
        is_eligible = pl.col("audited").fill_null(False)
        priority = draw
    else:
        weight = pl.col("weight").fill_null(1)
        keep_chance = weight / weight.max()
        is_eligible = (draw < keep_chance) & pl.col("audited").ne_missing(False)
        priority = draw / keep_chance  # uniform again among the eligible rows
    frame = frame.with_columns(draw=uniform(row_ids, "certify")).with_columns(eligible=is_eligible)
    rank_in_group = pl.when("eligible").then(priority).rank("ordinal").over("group_id")
    return frame.select((rank_in_group == 1).fill_null(False)).to_series().to_numpy()


def certify(planning: Outcomes, holdout: Outcomes, target: float, confidence: float, labels: int) -> Certificate:
    """Return the loosest threshold that passes on the holdout rows, or a certificate that says why none does.

    The order of the tests is fixed from `planning`, which must not hold the holdout's labels. The tests start
    at the threshold that is most likely to pass, loosen it step by step, and stop at the first failure. `labels` is
    the total number of labels that gave this holdout, and is used to estimate how many more are needed.
    """
    n_holdout = int(holdout.answers.sum())
    thresholds, coverage, risk = _candidate_thresholds(planning)
    # Even with no error at all, a test on n rows only passes if (1 - target) ** n <= 1 - confidence.
    min_accepted = np.log1p(-confidence) / np.log1p(-target)
    can_pass = coverage * n_holdout >= min_accepted
    # This is proportional to the test's expected z-score.
    expected_margin = np.where(can_pass, (target - risk) * np.sqrt(coverage), -np.inf)
    start = int(np.argmax(expected_margin)) if can_pass.any() else len(thresholds)
    tested = thresholds[start:]

    n_accepted = holdout.sum_accepted(tested, holdout.answers)
    n_wrong = holdout.sum_accepted(tested, (~holdout.correct).astype(float))
    p_values = binom.cdf(n_wrong, n_accepted, target)
    n_passed = int(np.cumprod(p_values <= 1 - confidence).sum())  # the tests before the first failure
    certificate = partial(Certificate, target_error=target, confidence=confidence, n=n_holdout)
    if n_passed:
        last = n_passed - 1
        return certificate(
            threshold=tested[last],
            observed_error=n_wrong[last] / n_accepted[last],
            coverage=n_accepted[last] / n_holdout,
        )

    # Nothing was certified, so the holdout's labels may now be used to say what is missing.
    if n_holdout >= planning.answers.sum():
        _, coverage, risk = _candidate_thresholds(holdout)
    rows_needed = _holdout_rows_needed(coverage, risk, target, confidence)
    if rows_needed is None and n_holdout < MIN_ACCEPTED_ROWS:
        return certificate(reason=f"only {n_holdout} labels count as drawn at random. Run `calibrant review`")
    if rows_needed is None:
        return certificate(
            reason="so far even the surest answers are wrong more often than that, so it takes better scores first"
        )
    # The estimate may say that the holdout was large enough. It failed all the same, so ask for a quarter more.
    rows_missing = max(rows_needed - n_holdout, n_holdout / 4)
    labels_per_holdout_row = labels / n_holdout if n_holdout else 1
    labels_missing = int(float(f"{rows_missing * labels_per_holdout_row:.2g}"))  # two significant figures
    return certificate(labels_missing=labels_missing, reason=f"it takes about {labels_missing:,} more labels")


def _candidate_thresholds(training: Outcomes) -> tuple[Floats, Floats, Floats]:
    """Return the thresholds to try, strictest first, with the coverage and the risk to expect at each."""
    descending = np.sort(training.probabilities[training.probabilities != ALWAYS_ESCALATED])[::-1]
    n_rows = len(descending)
    indices = np.linspace(min(MIN_ACCEPTED_ROWS, n_rows) - 1, n_rows - 1, N_THRESHOLDS).astype(int)
    thresholds = np.unique(descending[indices])[::-1] if n_rows else descending
    # Average the observed errors, which are noisy, with the predicted ones, which may be miscalibrated.
    errors = (1 - training.correct + training.predicted_errors) / 2
    accepted_weight = training.sum_accepted(thresholds, training.weights * training.answers)
    coverage = accepted_weight / (training.weights * training.answers).sum()
    risk = training.sum_accepted(thresholds, training.weights * errors) / accepted_weight
    return thresholds, coverage, risk


def _holdout_rows_needed(coverage: Floats, risk: Floats, target: float, confidence: float) -> float | None:
    """Estimate the smallest holdout on which some threshold would pass, or return None if every risk is too high.

    This is the usual sample size of a one-sided test of a proportion, by the normal approximation.
    """
    is_feasible = risk < target
    if not is_feasible.any():
        return None
    coverage = coverage[is_feasible]
    risk = risk[is_feasible]
    spread = norm.ppf(confidence) * np.sqrt(target * (1 - target)) + norm.ppf(POWER) * np.sqrt(risk * (1 - risk))
    accepted_rows_needed = (spread / (target - risk)) ** 2
    return float((accepted_rows_needed / coverage).min())
