"""Calibrate logs that were written by several systems, such as an old model and its successor.

One blend is fitted on all of them. Each system then gets a Platt scaling of its own, which stays near the shared
probabilities while it has few labels.
"""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.classifiers import Floats, log_losses, sigmoid
from calibrant.calibration.folds import Folds
from calibrant.calibration.rows import MIN_LABELS, Rows
from calibrant.datasets.sources import natural_order
from calibrant.tables.frames import commonest

SYSTEM = pl.col("system")
EARLIER_SYSTEM_WEIGHT = 0.25
# Pulls a system's slope towards 1 and its intercept towards 0. It is worth about as much as ten labels.
SCALING_PENALTY = 2.0

Scalings = dict[str, tuple[float, float]]  # by system, the slope and intercept for the blend's logit


def current_systems(rows: pl.DataFrame) -> list[str]:
    """Return the systems of the newest rows, commonest first: those of the last day, or else of the last file."""
    rows = rows.select("system", "timestamp", "file").drop_nulls("system")
    if rows.is_empty():
        return []
    if rows["timestamp"].count():
        newest = rows.filter(pl.col("timestamp") > pl.col("timestamp").max() - timedelta(days=1))
    else:
        newest = rows.filter(file=max(rows["file"].unique(), key=natural_order))
    return commonest(newest["system"])["value"].to_list()


def favour_current_systems(training: Rows, holdout: Rows) -> tuple[Rows, Rows]:
    """Return the rows to fit and to certify on. Earlier systems count for less in the fit, and certify nothing."""
    if training.frame["system"].n_unique() < 2:
        return training, holdout
    is_current = SYSTEM.is_in(current_systems(training.frame))
    if training.frame.filter(is_current).height >= MIN_LABELS:
        weight = pl.col("weight").fill_null(1) * pl.when(is_current).then(1).otherwise(EARLIER_SYSTEM_WEIGHT)
        training = replace(training, frame=training.frame.with_columns(weight=weight))
    return training, holdout.where(is_current)


def fit_scalings(logits: Floats, rows: Rows, folds: Folds) -> tuple[Scalings, Floats]:
    """Fit each system's scaling of out-of-fold logits. Also return those logits, each scaled without its own fold."""
    systems = rows.frame["system"]
    if systems.n_unique() < 2:
        return {}, logits
    scalings: Scalings = {}
    scaled = logits.copy()
    for system in systems.unique().sort():
        is_own = (systems == system).to_numpy()
        is_random = is_own & ~rows.chosen
        scalings[system] = _fit_scaling(logits[is_random], rows.where(is_random))
        for fold in np.unique(folds[is_own]):
            fitted_on, held_out = is_random & (folds != fold), is_own & (folds == fold)
            slope, intercept = _fit_scaling(logits[fitted_on], rows.where(fitted_on))
            scaled[held_out] = slope * logits[held_out] + intercept
    return scalings, scaled


def _fit_scaling(logits: Floats, rows: Rows) -> tuple[float, float]:
    from scipy.optimize import minimize  # slow to import, and not needed by `status`

    if not len(rows):
        return 1.0, 0.0
    inputs = np.column_stack([logits, np.ones(len(rows))])
    unscaled = np.array([1.0, 0.0])
    correct, weights = rows.correct, rows.fit_weights

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        scaled = inputs @ parameters
        deviation = parameters - unscaled
        loss = weights @ log_losses(scaled, correct) + SCALING_PENALTY * deviation @ deviation / 2
        return float(loss), inputs.T @ (weights * (sigmoid(scaled) - correct)) + SCALING_PENALTY * deviation

    slope, intercept = minimize(loss_and_gradient, unscaled, jac=True, bounds=[(0, None), (None, None)]).x
    return float(slope), float(intercept)


def has_unlearnt_system(labelled: Rows, answers: pl.DataFrame, champion: CalibratorVersion) -> bool:
    """Whether a current system of the `answers` has too few labels in the champion for it to judge new ones."""
    if answers["system"].n_unique() < 2:
        return False
    learnt = labelled.frame["system"].filter(champion.training_record.has_labels(labelled))
    return any((learnt == system).sum() < MIN_LABELS for system in current_systems(answers))


def describe_systems(rows: Rows, training: Rows) -> str | None:
    """Say how many training labels each current system has, if there has been more than one system."""
    if rows.frame["system"].n_unique() < 2:
        return None
    counts = {system: (training.frame["system"] == system).sum() for system in current_systems(rows.frame)}
    sentences = [f"The current system {system} has {count:,} training labels." for system, count in counts.items()]
    if earlier := len(training) - sum(counts.values()):
        sentences.append(f"{earlier:,} more are from earlier systems.")
    if min(counts.values()) < MIN_LABELS:
        sentences.append(f"Until it has {MIN_LABELS}, its probabilities rest on the other systems' labels.")
    return " ".join(sentences)
