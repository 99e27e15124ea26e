"""Fit one version of the calibrator on training rows, and certify its thresholds."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import polars as pl

from calibrant.calibration.ablation import ablate
from calibrant.calibration.baselines import fit_baselines
from calibrant.calibration.calibrator import CalibratorVersion, CrossValidatedModel, TrainingRecord
from calibrant.calibration.fitting import fit_blend
from calibrant.calibration.folds import assign_folds, out_of_fold
from calibrant.calibration.inputs import Inputs
from calibrant.calibration.published import fit_published
from calibrant.calibration.rows import MIN_LABELS, Rows
from calibrant.calibration.signals import Trained
from calibrant.calibration.thresholds import certify_targets
from calibrant.config import Calibration, Decisions
from calibrant.datasets.layout import SCORE_PREFIX

SHOWN_CHARS = 300  # of each training question and answer, which `explain` shows as similar rows
MIN_GROUPS = 10
MIN_EFFECTIVE_ROWS = 5


class FitPlan(NamedTuple):
    """The settings of one fit."""

    calibration: Calibration
    decisions: Decisions
    seed: int
    trained_methods: Sequence[str]
    costly_methods: Mapping[str, Sequence[str]]  # by the call or recorded score that gives them
    people_only: bool
    holdout_only: bool  # whether thresholds are certified without the training rows


def why_not_fittable(training: Rows) -> str | None:
    """Say why no calibrator can be fitted on these rows, or return None if one can."""
    if len(training) < MIN_LABELS:
        return (
            f"{len(training)} training answers have a label that can be used, and it takes {MIN_LABELS}. "
            "Add rows with a correct or gold value, outside the test split."
        )
    if training.correct.min() == training.correct.max():
        seen, lacking = ("right", "wrong") if training.correct[0] else ("wrong", "right")
        return f"all {len(training)} labelled training answers are {seen}. Add some {lacking} ones."
    if (groups := training.frame["group_id"].n_unique()) < MIN_GROUPS:
        return f"the labels fall in {groups} groups, and it takes {MIN_GROUPS}. Label more distinct questions."
    effective_rows = len(training) / (training.weights**2).mean()
    if effective_rows < MIN_EFFECTIVE_ROWS:
        heaviest = training.frame["example_id"][int(training.weights.argmax())]
        return f"a few rows outweigh all the others. Check the weight and timestamp of {heaviest}."
    return None


def fit_version(
    version: int, inputs: Inputs, training: Rows, holdout: Rows, plan: FitPlan
) -> tuple[CalibratorVersion, CrossValidatedModel]:
    """Return the version, and its cross-validation, which the promotion gate needs."""
    folds = assign_folds(training, plan.calibration.folds, plan.seed)
    trained = fit_baselines(plan.trained_methods, training, folds, plan.seed)
    fit = published = fit_published(training, plan.calibration, plan.seed)
    ablations = []
    if plan.calibration.recipe == "blend":
        fit, design = fit_blend(training, folds, trained, plan.seed)
        ablations = ablate(design, training, plan.costly_methods)
    held_out = {column.name: column.to_numpy() for column in fit.out_of_fold}
    held_out |= {SCORE_PREFIX + name: out_of_fold(method.nested, folds)[:, 0] for name, method in trained.items()}
    held_out["published_probability"] = published.out_of_fold["probability"].to_numpy()
    shown = training.frame.select("example_id", pl.col("question", "answer").str.head(SHOWN_CHARS))
    fitted = CalibratorVersion(
        version=version,
        inputs=inputs,
        probability_model=fit.probability_model,
        published=None if fit is published else published.probability_model,
        trained={name: cast(Trained, method.signal) for name, method in trained.items()},
        decisions=plan.decisions,
        people_only=plan.people_only,
        certificates=certify_targets(fit, training, holdout, plan.decisions, plan.holdout_only),
        ablations=ablations,
        training_record=TrainingRecord(
            **shown.to_dict(as_series=False),
            answer_index=training.frame["answer_index"].to_numpy(),
            correct=training.correct,
            out_of_fold=held_out,
            signature=training.signatures.to_numpy(),
        ),
    )
    return fitted, fit
