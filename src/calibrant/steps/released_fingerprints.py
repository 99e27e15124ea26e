"""Compute a fit's fingerprints as release 0.1 did, so that an upgrade alone does not refit a calibrator.

Stored projects hold these hashes, so nothing that goes into them may change.
"""

from collections.abc import Sequence

from calibrant._internal.hashing import digest
from calibrant.calibration.inputs import Inputs
from calibrant.steps.experiments import Experiment
from calibrant.steps.recipes import method_versions
from calibrant.store.warehouse import Warehouse
from calibrant.tables import CALIBRATORS

CALIBRATION_KEYS = {"recipe", "neighbors", "folds"}
DECISION_KEYS = {"target_error", "confidence", "holdout_share", "wrong_cost", "partly_right_cost", "escalation_cost"}
INPUT_KEYS = {"dataset", "sampling", "prompts", "encoder", "nli", "own_embeddings", "fields", "methods"}
IGNORED_DATASET_KEYS = {"path", "labels", "limit", "keep", "judge", "decisions", "recency", "adapter", "platt_from"}


def released_fingerprints(
    experiment: Experiment, inputs: Inputs, trained_methods: Sequence[str], row_fingerprints: Sequence[str]
) -> dict[str, str]:
    """Return the columns `data_fingerprint` and `settings_fingerprint` that release 0.1 would give this fit."""
    settings, dataset = experiment.project.settings, experiment.dataset
    plan = [
        settings.calibration.model_dump(include=CALIBRATION_KEYS),
        experiment.decisions.model_dump(include=DECISION_KEYS),
        settings.seed,
        trained_methods,
    ]
    described = inputs.model_dump(include=INPUT_KEYS, exclude={"dataset": IGNORED_DATASET_KEYS}, exclude_defaults=True)
    described["model"] = inputs.model.identity() if inputs.model else None
    other_settings = [
        dataset.methods or settings.methods,
        dataset.model_dump(include={"columns", "scores", "task"}, exclude_defaults=True),
        experiment.recency.model_dump(exclude_defaults=True),
        settings.sampling.model_dump(exclude_defaults=True),
    ]
    return {
        "data_fingerprint": digest([*row_fingerprints, described, *plan]),
        "settings_fingerprint": digest([*plan, *other_settings]),
    }


def method_version_changed(experiment: Experiment, warehouse: Warehouse) -> bool:
    """Whether a method's version differs from the one in release 0.1's last recipe. Its fingerprints omit versions."""
    last_write = warehouse.current(experiment.name).get(CALIBRATORS.name)
    released = last_write.recipe.settings.get("methods", {}) if last_write else {}
    return any(released.get(name, version) != version for name, version in method_versions(experiment).items())
