"""Decide which rows are worth a second opinion: those whose decision it may change, by more than it costs."""

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import ALONE, CalibratorVersion
from calibrant.calibration.classifiers import Floats

WINDOW_SHARE, MIN_WINDOW = 0.05, 30  # of the training rows, those that count as having a similar probability


def worth_asking(fitted: CalibratorVersion, probabilities: pl.Series) -> pl.Series:
    """Return, for each probability without opinions, whether to ask for them. With no `opinion_cost`, always."""
    cost = fitted.decisions.opinion_cost
    if not cost:
        return probabilities.is_not_null()
    return pl.Series(expected_gains(fitted, probabilities.fill_null(0).to_numpy()) > cost) & probabilities.is_not_null()


def expected_gains(fitted: CalibratorVersion, probabilities: Floats) -> Floats:
    """Return the decision cost that opinions saved, out of fold, on the training rows of similar probability."""
    settings, held_out = fitted.decisions, fitted.training_record.out_of_fold
    alone, informed = held_out[ALONE], held_out["probability"]
    had_opinions = alone != informed
    if not had_opinions.any():
        return np.zeros(len(probabilities))
    order = np.argsort(alone[had_opinions])
    alone, informed = alone[had_opinions][order], informed[had_opinions][order]
    cut = 1 - settings.escalation_cost / settings.wrong_cost
    if settings.review_share is not None and fitted.traffic is not None:
        cut = float(np.quantile(fitted.traffic, settings.review_share))
    if fitted.certificates and (threshold := fitted.certificates_in_force[0].threshold) is not None:
        cut = threshold
    # On the wrong side of the cut, a decision costs more the further from it the informed probability is.
    gains = ((alone >= cut) != (informed >= cut)) * abs(informed - cut) * settings.wrong_cost
    reach = max(int(WINDOW_SHARE * len(alone)), MIN_WINDOW) // 2
    places = np.searchsorted(alone, probabilities)
    starts, ends = (places - reach).clip(0, len(alone) - 1), (places + reach).clip(1, len(alone))
    totals = np.append(0, gains.cumsum())
    return np.asarray((totals[ends] - totals[starts]) / (ends - starts))
