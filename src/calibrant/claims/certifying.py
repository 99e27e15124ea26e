"""Certify a filter: a probability from which claims are kept, so that few of the remaining answers hold a wrong one.

It is conformal factuality (Mohri and Hashimoto, 2024) by the same tests as an answer's threshold. The unit is the
answer, never the claim. An answer with no claim left is escalated, and does not count towards the target.
"""

import numpy as np
import polars as pl
from scipy.stats import norm

from calibrant.calibration.calibrator import Certificate, Fitted, ProbabilityModel
from calibrant.calibration.fit_plan import FitJob
from calibrant.calibration.rows import Rows
from calibrant.calibration.thresholds import (
    ALWAYS_ESCALATED,
    USUAL_TARGETS,
    Outcomes,
    certify,
    independent_rows,
    may_certify,
)
from calibrant.claims.predictions import lacking_by_claim
from calibrant.claims.rows import ANSWER_CORRECT, claim_rows
from calibrant.config import Decisions
from calibrant.metrics.summary import ALL_CLAIMS_SLICE, FIELD_SLICE, MAX_SLICES_PER_COLUMN
from calibrant.tables.frames import commonest

PROBABILITY = pl.col("probability")


def certify_claims(fitted: Fitted, of_answers: ProbabilityModel, job: FitJob) -> list[Certificate]:
    """Certify the claims of the very answers that certify the answers' threshold."""

    def claims_of(answers: Rows) -> pl.DataFrame:
        claims = claim_rows(answers)
        is_withheld = lacking_by_claim(of_answers, fitted.probability_model, answers, claims).is_not_null()
        probabilities = np.where(is_withheld, ALWAYS_ESCALATED, fitted.held_out_probabilities(claims))
        return claims.frame.with_columns(probability=probabilities)

    training, holdout = job.rows.training, job.rows.holdout
    usable = training.where(may_certify(training, of_answers))
    candidates = holdout if job.plan.holdout_only else usable.followed_by(holdout)
    audited_only = bool(training.audited.any() or holdout.audited.any())
    certifying = claims_of(candidates.where(independent_rows(candidates, audited_only)))
    planning = claims_of(usable) if job.plan.holdout_only else certifying
    return certify_filters(planning, certifying, job.plan.decisions, len(usable) + len(holdout))


def certify_filters(
    planning: pl.DataFrame, certifying: pl.DataFrame, decisions: Decisions, n_labels: int
) -> list[Certificate]:
    """Return the certificates of all claims together or, for records, of each field by itself.

    Each frame has the claims of some answers, with their `probability`. `certifying` has one answer to a group.
    """
    assert decisions.target_error
    fields = commonest(certifying["field"])["value"].head(MAX_SLICES_PER_COLUMN).sort()
    slices = {FIELD_SLICE + name: pl.col("field") == name for name in fields} or {ALL_CLAIMS_SLICE: pl.lit(True)}
    return [
        certify_filter(planning.filter(chosen), certifying.filter(chosen), target, decisions.confidence, n_labels)
        .model_copy(update={"slice": name})
        for target in dict.fromkeys([decisions.target_error, *USUAL_TARGETS])
        for name, chosen in slices.items()
    ]  # fmt: skip


def certify_filter(
    planning: pl.DataFrame, certifying: pl.DataFrame, target: float, confidence: float, n_labels: int
) -> Certificate:
    """Return the loosest threshold that passes. Its `coverage` is the share of the claims that it keeps.

    Labels by claim are dear, so people check a filter on few answers. The tests therefore allow for the luck of a
    second sample as large as the first, which doubles the variance.
    """
    stricter = float(norm.cdf(np.sqrt(2) * norm.ppf(confidence)))
    certificate = certify(_outcomes(planning).as_predicted(), _outcomes(certifying), target, stricter, n_labels)
    certificate = certificate.model_copy(update={"confidence": confidence})
    if certificate.threshold is None:
        return certificate
    kept_share = certifying.select((certificate.threshold <= PROBABILITY).mean()).item()
    return certificate.model_copy(update={"coverage": kept_share})


def _outcomes(claims: pl.DataFrame) -> Outcomes:
    """Describe what each claim changes as the threshold falls to its probability.

    An answer's surest claim makes it count as given, and its surest wrong claim makes it count as wrong. A claim
    without a label is taken to be wrong unless its answer is right, so that the guarantee does not rest on a guess.
    """
    is_wrong = ~pl.col("correct").fill_null(ANSWER_CORRECT).fill_null(False)
    chance = PROBABILITY.clip(lower_bound=0)
    frame = claims.sort("probability", descending=True, maintain_order=True).select(
        probability=pl.when(status="ok").then(PROBABILITY).otherwise(ALWAYS_ESCALATED),
        is_first=pl.col("example_id").is_first_distinct(),
        spoils=is_wrong & (is_wrong.cum_sum().over("example_id") == 1),
        chance_of_spoiling=chance.cum_prod().shift(fill_value=1).over("example_id") * (1 - chance),
    )
    probabilities, is_first, spoils, chances = (column.to_numpy() for column in frame)
    return Outcomes(probabilities, ~spoils, np.ones(frame.height), is_first.astype(float), chances)
