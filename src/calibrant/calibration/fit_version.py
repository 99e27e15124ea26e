"""Fit one version of the calibrator on training rows, and certify its thresholds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from calibrant.calibration.ablation import ablate
from calibrant.calibration.baselines import fit_baselines
from calibrant.calibration.calibrator import ALONE, CalibratorVersion, Certificate, CrossValidatedModel, TrainingRecord
from calibrant.calibration.ceilings import with_ceilings
from calibrant.calibration.claim_filter import certify_filters
from calibrant.calibration.claim_fitting import ClaimFit, fit_claims
from calibrant.calibration.claim_rows import CLAIM_SCORES, claim_rows, has_claims, with_claim_scores, with_flaws
from calibrant.calibration.classifiers import Floats
from calibrant.calibration.erasing import SHOWN_CHARS
from calibrant.calibration.fitting import fit_blend
from calibrant.calibration.folds import assign_folds, out_of_fold
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.opinion_fitting import fit_opinions
from calibrant.calibration.opinion_model import has_opinions
from calibrant.calibration.published import fit_published
from calibrant.calibration.rows import Rows
from calibrant.calibration.signals import Trained
from calibrant.calibration.thresholds import ALWAYS_ESCALATED, certify_targets, independent_rows, may_certify
from calibrant.calibration.usual_fields import usual_fields
from calibrant.config import Calibration, Decisions
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.summary import WITHOUT_OPINIONS_SLICE


class FitPlan(NamedTuple):
    """The settings of one fit."""

    calibration: Calibration
    decisions: Decisions
    seed: int
    trained_methods: Sequence[str]
    costly_methods: Mapping[str, Sequence[str]]  # by the call or recorded score that gives them
    people_only: bool
    holdout_only: bool  # whether thresholds are certified without the training rows


class FitRows(NamedTuple):
    """The rows of one fit."""

    training: Rows
    holdout: Rows
    partly_labelled: Rows | None = None  # training answers that have no label, though some of their claims do


class VersionFit(NamedTuple):
    """A version with its cross-validations, which the promotion gate needs."""

    version: CalibratorVersion
    answers: CrossValidatedModel
    claims: ClaimFit | None


def fit_version(version: int, inputs: Inputs, rows: FitRows, plan: FitPlan) -> VersionFit:
    training = rows.training
    folds = assign_folds(training, plan.calibration.folds, plan.seed)
    trained = fit_baselines(plan.trained_methods, training, folds, plan.seed)
    claims = _fit_claims(rows, inputs, plan)
    fit = published = fit_published(training, plan.calibration, plan.seed)
    scored = with_claim_scores(training, *_held_out_claims(claims, training)) if claims else training
    ablations = []
    if plan.calibration.recipe == "blend":
        fit, design = fit_blend(scored, folds, trained, plan.seed)
        # The claims' probabilities would stand in for any method that is left out, and hide what it adds.
        ablations = ablate(design.without(CLAIM_SCORES), training, plan.costly_methods)
    is_published = fit is published
    if claims and not is_published:
        usual = usual_fields(training.frame.filter(kind="record")["answer"])
        fit = with_ceilings(fit, with_flaws(training, claim_rows(training), usual), folds)
        fit = fit._replace(probability_model=fit.probability_model.model_copy(update={"usual_fields": usual}))
    if rows.training.opinions and not is_published:
        fit, opinion_ablations = fit_opinions(fit, scored, folds, plan.seed)
        ablations += opinion_ablations
    model = fit.probability_model.needing(inputs.nullable, training)
    fit = fit._replace(probability_model=model.with_claims(claims.fit.probability_model) if claims else model)
    held_out = {SCORE_PREFIX + name: out_of_fold(method.nested, folds)[:, 0] for name, method in trained.items()}
    held_out["published_probability"] = published.out_of_fold["probability"].to_numpy()
    fitted = CalibratorVersion(
        version=version,
        inputs=inputs,
        probability_model=fit.probability_model,
        published=None if is_published else published.probability_model,
        trained={name: cast(Trained, method.signal) for name, method in trained.items()},
        decisions=plan.decisions,
        people_only=plan.people_only,
        certificates=_certify(fit, rows, plan),
        ablations=ablations,
        training_record=_record(training, fit, held_out, SHOWN_CHARS),
        claim_record=_record(claims.rows, claims.fit) if claims else None,
        claim_certificates=_certify_filters(claims, fit, rows, plan) if claims and plan.decisions.target_error else [],
    )
    return VersionFit(fitted, fit, claims)


def _record(
    rows: Rows, fit: CrossValidatedModel, others: Mapping[str, Floats] | None = None, shown_chars: int = 0
) -> TrainingRecord:
    text = pl.when(shown_chars > 0).then(pl.col("question", "answer").str.head(shown_chars))
    return TrainingRecord(
        **rows.frame.select("example_id", text).to_dict(as_series=False),
        answer_index=rows.frame["answer_index"].to_numpy(),
        correct=rows.correct,
        out_of_fold={**{column.name: column.to_numpy() for column in fit.out_of_fold}, **(others or {})},
        signature=rows.signatures.to_numpy(),
    )


def _certify(fit: CrossValidatedModel, rows: FitRows, plan: FitPlan) -> list[Certificate]:
    """With second opinions, certify the rows that have them all, and then every row as it would be without any."""
    model = fit.probability_model
    if not model.opinions:
        return certify_targets(fit, rows.training, rows.holdout, plan.decisions, plan.holdout_only)
    in_training, in_holdout = (has_opinions(part, model.opinions[0].names) for part in (rows.training, rows.holdout))
    informed = fit._replace(out_of_fold=fit.out_of_fold.filter(in_training))
    alone = CrossValidatedModel(
        model.model_copy(update={"opinions": []}), fit.out_of_fold.select(probability=ALONE), {}
    )
    with_all = certify_targets(
        informed, rows.training.where(in_training), rows.holdout.where(in_holdout), plan.decisions, plan.holdout_only
    )
    without = certify_targets(alone, rows.training, rows.holdout, plan.decisions, plan.holdout_only)
    return [*with_all, *(each.model_copy(update={"slice": WITHOUT_OPINIONS_SLICE}) for each in without)]


def _fit_claims(rows: FitRows, inputs: Inputs, plan: FitPlan) -> ClaimFit | None:
    answers = rows.training.followed_by(rows.partly_labelled) if rows.partly_labelled else rows.training
    fitted = fit_claims(claim_rows(answers), plan.calibration.folds, plan.seed) if has_claims(answers) else None
    if not fitted:
        return None
    model = fitted.fit.probability_model.needing(inputs.claim_scores, fitted.rows)
    return fitted._replace(fit=fitted.fit._replace(probability_model=model))


def _held_out_claims(fitted: ClaimFit, answers: Rows) -> tuple[Rows, Floats]:
    """Return the answers' claims, and the probability of each from a fit that did not see its label."""
    claims = claim_rows(answers)
    return claims, _record(fitted.rows, fitted.fit).held_out_probabilities(claims, fitted.fit.probability_model)


def _certify_filters(fitted: ClaimFit, fit: CrossValidatedModel, rows: FitRows, plan: FitPlan) -> list[Certificate]:
    """Certify the claims of the very answers that certify the answers' threshold."""

    def claims_of(answers: Rows) -> pl.DataFrame:
        claims, probabilities = _held_out_claims(fitted, answers)
        is_withheld = fit.probability_model.lacking_by_claim(answers, claims).is_not_null()
        return claims.frame.with_columns(probability=np.where(is_withheld, ALWAYS_ESCALATED, probabilities))

    usable = rows.training.where(may_certify(rows.training, fit.probability_model))
    candidates = rows.holdout if plan.holdout_only else usable.followed_by(rows.holdout)
    audited_only = bool(rows.training.audited.any() or rows.holdout.audited.any())
    certifying = claims_of(candidates.where(independent_rows(candidates, audited_only)))
    planning = claims_of(usable) if plan.holdout_only else certifying
    return certify_filters(planning, certifying, plan.decisions, len(usable) + len(rows.holdout))
