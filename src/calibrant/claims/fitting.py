"""Fit the claims' stage of a calibrator. Claims are fitted as answers are, or else on the labels of whole answers."""

import numpy as np
import polars as pl

from calibrant.answers.kinds import KINDS_WITH_CLAIMS
from calibrant.calibration.calibrator import CrossValidatedModel, Fitted
from calibrant.calibration.ceilings import with_ceilings
from calibrant.calibration.fit_plan import FitJob, FitPlan, FitRest
from calibrant.calibration.fitting import fit_blend, rank_without_labels
from calibrant.calibration.folds import assign_folds
from calibrant.calibration.prior import Prior, Ranking, rank_by_prior, shipped_prior
from calibrant.calibration.rows import Rows, why_not_fittable
from calibrant.claims.certifying import certify_claims
from calibrant.claims.from_answers import fit_on_answer_labels
from calibrant.claims.rows import (
    ANSWER_CORRECT,
    ANSWER_PREFIX,
    FLAWS,
    claim_rows,
    labelled_claims,
    marked_share,
    with_claim_scores,
    with_flaws,
)
from calibrant.claims.stage import FROM_ANSWERS, ClaimStage
from calibrant.claims.usual_fields import IS_RECORD, usual_fields
from calibrant.config import Dataset
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.scoring.grading import JUDGE_METHOD

# The claims' own labels are enough if this share of the wrong answers is marked, or this many claims are wrong.
MIN_MARKED_SHARE, MIN_WRONG_CLAIMS = 0.5, 100


def fit_stage(fit_rest: FitRest, job: FitJob, training: Rows, traffic: Rows) -> CrossValidatedModel:
    """Fit the claims first, since the answers' blend reads their probabilities."""
    answers = training.followed_by(job.rows.partly_labelled) if job.rows.partly_labelled else training
    fitted_on = training or traffic
    if not (traffic.has_claims and fitted_on.has_claims):
        fit = fit_rest(training, traffic)
        has_stage = answers.has_claims or job.inputs.dataset.task.kind in KINDS_WITH_CLAIMS
        return fit._replace(probability_model=fit.probability_model.with_stage(ClaimStage())) if has_stage else fit

    traffic_claims, own_claims = claim_rows(traffic), claim_rows(training)
    ranking = rank_claims(traffic_claims, shipped_prior("claims"))
    claims = fit_claims(claim_rows(answers), job.plan, ranking) if len(training) else None
    if not claims:
        claims = rank_without_labels(traffic_claims, ranking)
        claims = with_ceilings(claims, claims.rows, np.empty(0, int), FLAWS)
    given_scores = _given_scores(fitted_on, job.inputs.dataset)
    model = claims.probability_model.needing(given_scores, claims.rows or traffic_claims)
    inner = Fitted(probability_model=model, training_record=claims.record(), certificates=[])
    fit = fit_rest(
        with_claim_scores(training, own_claims, inner.held_out_probabilities(own_claims)),
        with_claim_scores(traffic, traffic_claims, inner.held_out_probabilities(traffic_claims)),
    )
    usual = {} if job.plan.is_published else usual_fields(fitted_on.frame.filter(IS_RECORD)["answer"])
    if job.plan.decisions.target_error and inner.is_calibrated:
        inner = inner.model_copy(update={"certificates": certify_claims(inner, fit.probability_model, job)})
    stage = ClaimStage(fitted=inner, usual_fields=usual, given_scores=given_scores)
    parts = {stage.name: claims} if inner.is_calibrated and FROM_ANSWERS not in model.blend.weights else {}
    fit = fit._replace(probability_model=fit.probability_model.with_stage(stage), parts=parts)
    return (
        fit if job.plan.is_published else with_ceilings(fit, with_flaws(training, own_claims, usual), job.folds, FLAWS)
    )


def rank_claims(claims: Rows, prior: Prior) -> Ranking:
    """Weigh the claims' own signals. What their answer's scores are worth to them is left to the labels."""
    return rank_by_prior(claims, [name for name in claims.methods if not name.startswith(ANSWER_PREFIX)], prior)


def _given_scores(training: Rows, dataset: Dataset) -> list[str]:
    given = training.frame["recorded_claims"].explode().struct.field("scores").explode().struct.field("key")
    names = {*given.drop_nulls().unique(), *([JUDGE_METHOD.name] if dataset.claims.judge else [])}
    return [SCORE_PREFIX + name for name in sorted(names)]


def fit_claims(claims: Rows, plan: FitPlan, ranking: Ranking) -> CrossValidatedModel | None:
    """Fit on the claims of the training answers. Return None if their labels do not allow it."""
    n_folds, seed = plan.calibration.folds, plan.seed
    frame = labelled_claims(claims.frame.with_row_index())
    labelled = Rows(frame.drop("index"), claims.vectors[frame["index"].to_numpy()])
    is_enough = marked_share(claims.frame) >= MIN_MARKED_SHARE or (~frame["correct"]).sum() >= MIN_WRONG_CLAIMS
    if is_enough and not why_not_fittable(labelled):
        folds = assign_folds(labelled, n_folds, seed)
        return with_ceilings(fit_blend(labelled, folds, {}, seed, ranking)[0], labelled, folds, FLAWS)
    known = claims.where(pl.col("correct").is_not_null() | ~ANSWER_CORRECT.fill_null(True))
    as_labelled = Rows(known.frame.with_columns(pl.col("correct").fill_null(False)), known.vectors)
    if why_not_fittable(as_labelled):
        return None
    folds = assign_folds(as_labelled, n_folds, seed)
    return with_ceilings(fit_on_answer_labels(known, as_labelled, folds, ranking), as_labelled, folds, FLAWS)
