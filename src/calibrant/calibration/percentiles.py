"""Percentiles: where a row's probability stands among those of the experiment's traffic."""

from typing import TypeVar

import numpy as np

from calibrant.calibration.calibrator import DIGITS, Fitted
from calibrant.calibration.rows import Rows

AnyFitted = TypeVar("AnyFitted", bound=Fitted)


def with_traffic(fitted: AnyFitted, traffic: Rows) -> AnyFitted:
    """Return the calibrator with the probabilities that it gives a sample of the traffic, and any parts of that."""
    model = fitted.probability_model
    stages = [
        stage.with_inner(with_traffic(stage.inner, parts))
        if stage.inner and (parts := stage.parts_of(traffic))
        else stage
        for stage in model.stages
    ]
    probabilities = fitted.held_out_probabilities(traffic)[model.is_ranked(traffic, model.lacking(traffic))]
    update = {
        "traffic": np.sort(probabilities.round(DIGITS)),
        "probability_model": model.model_copy(update={"stages": stages}),
    }
    return fitted.model_copy(update=update)
