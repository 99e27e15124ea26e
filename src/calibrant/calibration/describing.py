"""Say what a user should know of a calibrator: what it ranks by, or how far its level can be trusted."""

import numpy as np

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.rows import CLAIM_SCORES
from calibrant.config import Decisions
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.metrics.headlines import percent
from calibrant.metrics.prediction_powered import wilson_interval

HARDLY_ANY = 0.03
SETTLED_LABELS = 400  # from which the level is known to within five points
CHEAPEST_SIGNALS = (
    "These cost no further call: a column context, with what the model was given to answer from, or a column "
    "completion, with a reply that was asked for with logprobs. Next come score_stated, the model's own confidence, "
    "for one call, and samples, a few more answers to each question."
)


def describe_champion(champion: CalibratorVersion) -> list[str | None]:
    if not champion.is_calibrated:
        return [_describe_ranking(champion)]
    return [
        _describe_level(champion),
        _describe_choices(champion),
        *(stage.note for stage in champion.probability_model.stages),
    ]


def _describe_ranking(champion: CalibratorVersion) -> str:
    model = champion.probability_model
    names = ["its claims' signals" if signal.name in CLAIM_SCORES else signal.name for signal in model.signals]
    names = [name.removeprefix(SCORE_PREFIX) for name in dict.fromkeys([*names, *model.optional_inputs])]
    if not names:
        return f"There are no percentiles either, since no score varies from answer to answer. {CHEAPEST_SIGNALS}"
    return f"Each answer has a percentile, from {', '.join(names)}. A higher score counts as surer."


def _describe_level(champion: CalibratorVersion) -> str | None:
    correct = champion.training_record.correct
    if len(correct) >= SETTLED_LABELS or champion.traffic is None or not len(champion.traffic):
        return None
    level = float(np.mean(champion.traffic))
    low, high = wilson_interval(level, len(correct))
    return (
        f"With {len(correct):,} labels, the level of the probabilities is still uncertain. They average "
        f"{percent(level)}, which may be {100 * (level - low):.0f} points too high or "
        f"{100 * (high - level):.0f} too low."
    )


def _describe_choices(champion: CalibratorVersion) -> str | None:
    """Say what a target error would let through, if nothing but the default costs decides."""
    settings, sentences = champion.decisions, []
    if settings.target_error or settings.review_share is not None:
        return None
    is_default = (settings.wrong_cost, settings.escalation_cost) == (
        Decisions().wrong_cost,
        Decisions().escalation_cost,
    )
    if is_default and champion.traffic is not None and np.mean(champion.traffic < 0.5) < HARDLY_ANY:
        sentences.append(
            "The default costs escalate an answer only if it is more likely wrong than right, and hardly any is. "
            "To have people see the most doubtful tenth, set decisions.review_share to 0.1."
        )
    if champion.previews:
        shares = (f"{percent(each.coverage)} at {each.target_error:.0%}" for each in champion.previews)
        sentences.append(f"The share of answers that a decisions.target_error would let through: {', '.join(shares)}.")
    return " ".join(sentences) or None
