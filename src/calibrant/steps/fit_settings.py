"""Which settings a fitted calibrator depends on, and what it means for it when one of them changes.

- Any change to `fit_settings` makes the next run fit a new version, which takes over without meeting the gate.
- Some of those changes also make the champion stale (`why_stale`), or unusable (`why_unusable`), until it is replaced.
- A change to `serving_settings` needs no fit. The champion is saved again with them.
"""

from collections.abc import Collection
from typing import Any

import polars as pl

from calibrant.calibration.inputs import Inputs
from calibrant.config import Decisions
from calibrant.registry import provided
from calibrant.scoring.prompts import template_text
from calibrant.steps.experiments import Experiment
from calibrant.steps.recipes import generation_settings, judge_settings, method_versions, non_defaults

SERVING_DECISIONS = {
    "wrong_cost",
    "partly_right_cost",
    "escalation_cost",
    "opinion_cost",
    "escalate_if_missing",
    "review_share",
}


def fit_settings(experiment: Experiment, without: Collection[str] = ()) -> dict[str, Any]:
    """Return everything besides its rows that a fit depends on, but for the versions of the methods in `without`."""
    settings, dataset = experiment.project.settings, experiment.dataset
    generation, live = generation_settings(experiment), experiment.live_model
    return {
        "calibration": settings.calibration.model_dump(exclude={"store_text"}, exclude_defaults=True),
        "target": target_settings(experiment.decisions),
        "recency": non_defaults(experiment.recency),
        "sampling": non_defaults(settings.sampling),
        "named_methods": dataset.methods or settings.methods,
        "method_versions": {
            name: version
            for name, version in method_versions(experiment).items()
            if version != 1 and name not in without
        },
        "model": generation.get("model"),
        "prompts": generation.get("prompts"),
        **(judge_settings(experiment) if experiment.judge.kind == "llm" else {}),  # its verdict may be a score
        **{key: value for describe in provided("steps", "fit_settings") for key, value in describe(experiment).items()},
        **({"gateway": [live.identity(), experiment.has_optional_calls]} if live and not experiment.model else {}),
        **({"adapter": job} if (job := experiment.cross_fitted_job) else {}),
        **non_defaults(settings, "seed", "encoder", "nli", "nli_precision", "multilingual_nli"),
        **non_defaults(dataset, "columns", "scores", "list_separator", "task", "second_opinions"),
    }


def target_settings(decisions: Decisions) -> dict[str, Any]:
    """Return the part of `decisions` that a fit depends on: the target that it certifies a threshold for."""
    return decisions.model_dump(exclude=SERVING_DECISIONS, exclude_defaults=True)


def serving_settings(experiment: Experiment) -> dict[str, Any]:
    """Return the settings that are saved with a calibrator for its use in a service, and play no part in its fit."""
    return {
        "decisions": experiment.decisions.model_dump(include=SERVING_DECISIONS),
        "people_only": experiment.project.settings.hedging.people_only,
        "shows_text": experiment.project.settings.calibration.store_text is not False,
    }


def why_stale(inputs: Inputs, experiment: Experiment) -> str | None:
    """Say why the experiment's answers or scores are no longer of the kind that a calibrator was fitted on."""
    if changed := inputs.changed_methods():
        return f"the method {changed[0]} changed"
    if _adapter_changed(inputs, experiment):
        return "the adapter changed"
    if _nli_changed(inputs, experiment):
        return "the NLI model or its precision changed"
    before, now = inputs.model, experiment.model
    if not (before and now):
        return None
    if before.identity() != now.identity():
        changed = [key for key in before.identity() | now.identity() if getattr(before, key) != getattr(now, key)]
        return "the model changed" if "model" in changed else f"the model's {' and '.join(changed)} changed"

    task = experiment.dataset.task
    wording = {"prompt", "examples", "rubric", "labels"}
    if task.instruction:  # otherwise the saved one was filled in by a benchmark's reader
        wording.add("instruction")
    same_task = inputs.dataset.task.model_dump(include=wording) == task.model_dump(include=wording)
    same_templates = all(template_text(name) == text for name, text in inputs.prompts.items())
    return None if same_task and same_templates else "the prompt changed"


def why_unusable(inputs: Inputs, examples: pl.DataFrame, experiment: Experiment) -> str | None:
    """Say why a calibrator cannot be applied to these examples at all: their scores or vectors mean something else."""
    if changed := inputs.changed_methods():
        return f"the calibrator needs version {inputs.method_versions[changed[0]]} of the method {changed[0]}."
    if _adapter_changed(inputs, experiment):
        return f"the calibrator needs the adapter {inputs.adapter}, which is no longer in use."
    if _nli_changed(inputs, experiment):
        return f"the calibrator needs the NLI model {inputs.nli}, in {inputs.nli_precision}."
    return inputs.mismatch(examples, experiment.project.settings.encoder)


def _adapter_changed(inputs: Inputs, experiment: Experiment) -> bool:
    return inputs.adapter is not None and inputs.adapter != experiment.cross_fitted_job


def _nli_changed(inputs: Inputs, experiment: Experiment) -> bool:
    settings = experiment.project.settings
    return inputs.reads_nli and (inputs.nli, inputs.nli_precision) != (settings.nli, settings.nli_precision_in_use)
