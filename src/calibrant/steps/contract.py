"""Keep a new calibrator usable by a service that was written for the champion's inputs."""

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.inputs import Inputs
from calibrant.datasets.layout import SCORE_PREFIX

ESSENTIAL_FIELDS = ("question", "answer", "embedding")  # no calibrator can do without these, if it reads them


def keep_contract(
    challenger: CalibratorVersion, champion: CalibratorVersion, is_free: bool
) -> tuple[CalibratorVersion, list[str]]:
    """Make the challenger's new inputs optional. Return it, and those that a person must accept since it needs them.

    If it `is_free` to choose its inputs, as when a person changed the settings, only the essential ones count.
    """
    new = _not_sent(challenger.inputs, champion.inputs)
    newly_needed = set() if is_free else _needed_fields(challenger) - _needed_fields(champion)
    breaking = [field for field in new if field in ESSENTIAL_FIELDS or field in newly_needed]
    inputs = challenger.inputs.model_copy(update={"optional": [field for field in new if field not in breaking]})
    return challenger.model_copy(update={"inputs": inputs}), breaking


def _not_sent(inputs: Inputs, champion: Inputs) -> list[str]:
    sent = set(champion.required)
    if "completion" in sent:
        sent |= {"answer", "reply"}
    return [field for field in inputs.all_fields if field not in sent]


def _needed_fields(version: CalibratorVersion) -> set[str]:
    """Return the fields without which a row gets no probability. A computed score stands for its source."""
    model, sources = version.probability_model, version.inputs.methods
    fields = {sources.get(name.removeprefix(SCORE_PREFIX), name) for name in model.needed}
    return fields | {name for name, part in version.parts.items() if part.probability_model.needed}
