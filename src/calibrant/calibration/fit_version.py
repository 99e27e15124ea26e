"""Fit one version of the calibrator on training rows, and certify its thresholds."""

from functools import partial
from typing import cast

import numpy as np

from calibrant.calibration.ablation import ablate
from calibrant.calibration.baselines import fit_baselines
from calibrant.calibration.calibrator import CalibratorVersion, Certificate, CrossValidatedModel
from calibrant.calibration.ceilings import with_ceilings
from calibrant.calibration.erasing import SHOWN_CHARS
from calibrant.calibration.fit_plan import FitJob, FitPlan, FitRest, FitRows, ranks_in_traffic
from calibrant.calibration.fitting import fit_blend, rank_without_labels
from calibrant.calibration.folds import assign_folds, out_of_fold
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.percentiles import with_traffic
from calibrant.calibration.prior import rank_by_prior, shipped_prior
from calibrant.calibration.published import fit_published
from calibrant.calibration.rows import FEW_LABELS, Rows, is_ample
from calibrant.calibration.signals import Trained
from calibrant.calibration.slices import slice_by
from calibrant.calibration.thresholds import MAX_SLICES, USUAL_TARGETS, ScoredRows, certify_targets, unlabelled_slice
from calibrant.config import Decisions
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.registry import provided
from calibrant.scoring.checks import FLAWS


def fit_version(
    version: int, inputs: Inputs, rows: FitRows, plan: FitPlan
) -> tuple[CalibratorVersion, CrossValidatedModel]:
    """Return the version, and its cross-validation for the gate. Each feature's `fit_stage` wraps the fit so far."""
    training = rows.training
    folds = assign_folds(training, plan.calibration.folds, plan.seed)
    trained, published = {}, None
    if is_ample(training):
        trained = fit_baselines(plan.trained_methods, training, folds, plan.seed)
        published = fit_published(training, plan.calibration, plan.seed)

    def fit_model(prepared: Rows, traffic: Rows) -> CrossValidatedModel:
        ranking = rank_by_prior(traffic, (prepared or traffic).methods, shipped_prior("answers"))
        if not len(prepared):
            fit = rank_without_labels(traffic, ranking)
        elif plan.is_published and published:
            fit = published
        else:
            fit, design = fit_blend(prepared, folds, trained, plan.seed, ranking)
            # A stage's scores would stand in for any method that is left out, and hide what it adds.
            added = [name for name in prepared.score_columns if name not in training.score_columns]
            fit = fit._replace(ablations=ablate(design.without(added), training, plan.costly_methods))
        if not plan.is_published and (flaws := {SCORE_PREFIX + name: 1 for name in FLAWS if name in traffic.methods}):
            fit = with_ceilings(fit, fit.rows, folds, flaws)
        return fit._replace(probability_model=fit.probability_model.needing(inputs.nullable, training or traffic))

    fit_all: FitRest = fit_model
    for fit_stage in provided("fitting", "fit_stage"):
        fit_all = partial(fit_stage, fit_all, FitJob(inputs, rows, plan, folds))
    fit = fit_all(training, rows.traffic if ranks_in_traffic(training) else training)
    held_out = {SCORE_PREFIX + name: out_of_fold(method.nested, folds)[:, 0] for name, method in trained.items()}
    held_out["published_probability"] = (
        published.out_of_fold["probability"].to_numpy() if published else np.full(len(training), np.nan)
    )
    fitted = CalibratorVersion(
        version=version,
        inputs=inputs,
        probability_model=fit.probability_model,
        published=published.probability_model if published and not plan.is_published else None,
        trained={name: cast(Trained, method.signal) for name, method in trained.items()},
        decisions=plan.decisions,
        people_only=plan.people_only,
        certificates=_certificates(fit, rows, plan),
        previews=_previews(fit, rows.holdout, plan.decisions),
        ablations=list(fit.ablations),
        training_record=fit.record(held_out, SHOWN_CHARS),
    )
    return with_traffic(fitted, rows.traffic), fit


def _certificates(fit: CrossValidatedModel, rows: FitRows, plan: FitPlan) -> list[Certificate]:
    """A slice of the traffic that has no label gets one too, which tells the review queue to ask for some."""
    certificates = list(fit.certificates) or certify_targets(fit, rows.holdout, plan.decisions, plan.holdout_only)
    if not (column := plan.decisions.target_by):
        return certificates
    unseen = sorted({*slice_by(rows.traffic, column)} - {each.slice for each in certificates})[:MAX_SLICES]
    blank = certificates[0].model_copy(update={"n": 0, "target_by": column})
    return [*certificates, *(unlabelled_slice(blank.model_copy(update={"slice": name})) for name in unseen)]


def _previews(fit: CrossValidatedModel, holdout: Rows, decisions: Decisions) -> list[Certificate]:
    if decisions.target_error or len(fit.rows) < FEW_LABELS:
        return []
    scored = ScoredRows.of(fit, holdout, holdout_only=False)
    return [scored.certify(target, decisions.confidence) for target in USUAL_TARGETS]
