"""Everything that is fitted for one version, from its training and holdout rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import polars as pl

from calibrant.calibration.ablation import ablate
from calibrant.calibration.baselines import learn_baselines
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

SHOWN_CHARS = 300
FEWEST_GROUPS, FEWEST_THAT_COUNT = 10, 5


class Plan(NamedTuple):
    """What a version rests on, besides its rows."""

    calibration: Calibration
    decisions: Decisions
    seed: int
    trained: Sequence[str]  # methods to train
    costly: Mapping[str, Sequence[str]]  # the methods that each call or recorded score gives

    def identity(self) -> list[object]:
        return [self.calibration.model_dump(), self.decisions.model_dump(), self.seed, self.trained]


def why_not_fittable(training: Rows) -> str | None:
    """Why no calibrator can be fitted on these rows."""
    if len(training) < MIN_LABELS:
        return (
            f"{len(training)} training answers have a label that can be used, and it takes {MIN_LABELS}. "
            "Add rows with a correct or gold value, outside the test split."
        )
    if training.correct.min() == training.correct.max():
        seen, lacking = ("right", "wrong") if training.correct[0] else ("wrong", "right")
        return f"all {len(training)} labelled training answers are {seen}. Add some {lacking} ones."
    if (groups := training.frame["group_id"].n_unique()) < FEWEST_GROUPS:
        return f"the labels fall in {groups} groups, and it takes {FEWEST_GROUPS}. Label more distinct questions."
    if len(training) / (training.weights**2).mean() < FEWEST_THAT_COUNT:
        heaviest = training.frame["example_id"][int(training.weights.argmax())]
        return f"a few rows outweigh all the others. Check the weight and timestamp of {heaviest}."
    return None


def fit_version(
    version: int, inputs: Inputs, training: Rows, holdout: Rows, plan: Plan
) -> tuple[CalibratorVersion, CrossValidatedModel]:
    folds = assign_folds(training, plan.calibration.folds, plan.seed)
    trained = learn_baselines(plan.trained, training, folds, plan.seed)
    fit = published = fit_published(training, plan.calibration, plan.seed)
    ablations = []
    if plan.calibration.recipe == "blend":
        fit, design = fit_blend(training, folds, trained, plan.seed)
        ablations = ablate(design, training, plan.costly)
    held = {column.name: column.to_numpy() for column in fit.out_of_fold}
    held |= {SCORE_PREFIX + name: out_of_fold(each.nested, folds)[:, 0] for name, each in trained.items()}
    held["published_probability"] = published.out_of_fold["probability"].to_numpy()
    shown = training.frame.select("example_id", pl.col("question", "answer").str.head(SHOWN_CHARS))
    fitted = CalibratorVersion(
        version=version,
        inputs=inputs,
        probability_model=fit.probability_model,
        published=None if fit is published else published.probability_model,
        trained={name: cast(Trained, each.signal) for name, each in trained.items()},
        decisions=plan.decisions,
        certificates=certify_targets(fit, training, holdout, plan.decisions),
        ablations=ablations,
        training_record=TrainingRecord(
            **shown.to_dict(as_series=False),
            answer_index=training.frame["answer_index"].to_numpy(),
            correct=training.correct,
            out_of_fold=held,
            signature=training.signatures.to_numpy(),
        ),
    )
    return fitted, fit
