"""The language models that gave a calibrator's training rows their answers, scores, claims and opinions."""

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.config import Model
from calibrant.datasets.layout import OPINION_PREFIX, SCORE_PREFIX
from calibrant.errors import CalibrantError
from calibrant.scoring.batch import ANSWERER, JUDGE, named_models
from calibrant.scoring.grading import JUDGE_METHOD
from calibrant.steps.experiments import Experiment


def models_of(
    champion: CalibratorVersion, configured: dict[str, Model], experiment: Experiment | None, with_opinions: bool = True
) -> dict[str, Model]:
    """Return them by role. `configured` are the project's `models`, which the calibrator may only name."""
    inputs = champion.inputs
    named = {**named_models(inputs.dataset), ANSWERER: _as_configured(inputs.model, experiment)}
    if SCORE_PREFIX + JUDGE_METHOD.name not in inputs.all_fields:
        named[JUDGE] = None
    if experiment and with_opinions:
        for role in champion.probability_model.optional_inputs:
            named[role] = experiment.opinion_model(role.removeprefix(OPINION_PREFIX))
    for model in named.values():
        if isinstance(model, str) and model not in configured:
            raise CalibrantError(f"The calibrator was fitted with the model {model}, which is no longer under models.")
    return {role: configured[model] if isinstance(model, str) else model for role, model in named.items() if model}


def _as_configured(fitted_on: Model | None, experiment: Experiment | None) -> Model | None:
    """Return the model that the champion was fitted on, with today's speed settings if it is still configured."""
    current = experiment.model if experiment else None
    return current if current and fitted_on and current.identity() == fitted_on.identity() else fitted_on
