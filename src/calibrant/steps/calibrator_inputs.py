"""Describe what a calibrator needs from a new row, and which of its signals cost model calls."""

from collections.abc import Sequence

import numpy as np

from calibrant.answers.kinds import KINDS
from calibrant.calibration.inputs import SAMPLE_TEXT, Inputs
from calibrant.calibration.rows import Rows, is_ample
from calibrant.config import Task
from calibrant.engines.encoder import Encoder
from calibrant.metrics.audit import LABELLED
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.batch import named_models
from calibrant.scoring.checks import CHECKS
from calibrant.scoring.method import HAS_SOURCE
from calibrant.scoring.prompts import template_text
from calibrant.scoring.registry import BUILT_IN, known_methods
from calibrant.scoring.selection import Selection
from calibrant.steps.experiments import Experiment

KINDS_TOLD_BY_GOLD = [name for name, kind in KINDS.items() if not kind.lists_answers]


def describe_inputs(experiment: Experiment, selection: Selection, training: Rows, encoder: Encoder | None) -> Inputs:
    """Record how the training rows came about, so that a saved calibrator can read and score new rows alike.

    There is no `encoder` if the rows came with embeddings of their own.
    """
    settings = experiment.project.settings
    calls = [ANSWER, *(call for method in selection.from_model for call in method.calls)] if experiment.model else []
    sample = (SAMPLE_TEXT, encoder.encode([SAMPLE_TEXT])[0]) if encoder else ("", np.zeros_like(training.vectors[0]))
    computed = [method for method in selection.computed if method.name in training.methods]
    return Inputs(
        dataset=experiment.dataset.model_copy(update={"task": _task_for_new_rows(experiment.dataset.task, training)}),
        model=experiment.model,
        sampling=settings.sampling,
        prompts={name: template_text(name) for call in calls for name in call.templates},
        encoder=settings.encoder,
        nli=settings.nli,
        nli_precision=settings.nli_precision_in_use,
        multilingual_nli=settings.nli_for_other_languages,
        own_embeddings=not encoder,
        sample_embedding=sample,
        fields=_required_fields(training, not encoder, settings.calibration.recipe),
        methods=_score_sources(selection, training),
        method_versions={method.name: method.version for method in computed if method.name not in BUILT_IN},
        implied_task=_implied_task(training),
        splits_lists=bool(training.frame["answer_index"].max()),
        gateway=None if experiment.model else experiment.live_model,
        named_models={
            name: settings.models[name] for name in named_models(experiment.dataset).values() if isinstance(name, str)
        },
        adapter=experiment.cross_fitted_job,
    )


def inputs_before_any_fit(experiment: Experiment) -> Inputs:
    """Return how a gateway reads and scores its first rows."""
    settings = experiment.project.settings
    return Inputs(
        dataset=experiment.dataset,
        model=experiment.model,
        sampling=settings.sampling,
        prompts={},
        encoder=settings.encoder,
        nli=settings.nli,
        nli_precision=settings.nli_precision_in_use,
        own_embeddings=False,
        sample_embedding=("", np.empty(0)),
        fields=[],
        methods={},
    )


def _implied_task(training: Rows) -> Task:
    """Return the task that the dataset as a whole gave to its rows without options."""
    if (classes := training.frame.filter(kind="classification", task="classification")).height:
        return Task(kind="classification", labels=classes["labels"][0].to_list())
    kinds = [kind for kind in KINDS_TOLD_BY_GOLD if kind in training.frame["kind"]]
    # Rows that tell their own kind say nothing of the others, unless some of that kind could not have told it.
    for name in (name for name in kinds[:] if KINDS[name].is_told_by_row and len(kinds) > 1):
        if KINDS[name].recognises(training.frame.filter(kind=name)).all():
            kinds.remove(name)
    return Task(kind=next(iter(kinds), "short_answer"))


def _required_fields(training: Rows, own_embeddings: bool, recipe: str) -> list[str]:
    frame = training.frame
    has_completions = frame["recorded_completion"].count() > 0
    is_blend = recipe == "blend"  # the published recipe reads no category, feature or reply
    is_read = {
        "question": True,
        "context": frame["context"].count() > 0,
        "options": "multiple_choice" in frame["kind"],
        "category": is_blend and frame["category"].n_unique() > 1,
        **dict.fromkeys(training.features, is_blend),
        "embedding": own_embeddings,
        "completion": has_completions,
        "answer": not has_completions,
        "messages": is_blend and frame["messages"].count() > 0,
        "claims": frame["recorded_claims"].explode().struct.field("scores").count() > 0,
        "reply": is_blend and not has_completions and frame["recorded_reply"].count() > 0,
    }
    return [field for field in is_read if is_read[field]]


def _score_sources(selection: Selection, training: Rows) -> dict[str, str]:
    """Return, for each score that the calibrator reads, the field of a new row that it comes from."""
    sources = {method.name: method.source.field for method in selection.from_columns if method.source}
    if training.frame["recorded_completion"].count():
        sources = {
            name: field if field == HAS_SOURCE.field or (name in CHECKS and field != "answer") else "completion"
            for name, field in sources.items()
        }
    methods = training.methods
    if training.frame["hidden"].count() and is_ample(training.where(LABELLED)):
        methods.append("probe")
    return {method: sources.get(method, f"score_{method}") for method in methods}


def _task_for_new_rows(task: Task, training: Rows) -> Task:
    """Fill in the kind and instruction that all training rows share.

    New rows have no gold from which to tell their kind, and no benchmark's reader to give their instruction.
    """
    frame = training.frame
    shared = {name: frame[name][0] for name in ("kind", "instruction") if frame[name].n_unique() == 1}
    if shared.get("kind") not in KINDS_TOLD_BY_GOLD or KINDS[shared["kind"]].is_told_by_row:
        shared.pop("kind", None)
    return task.model_copy(update=shared)


def costly_methods(names: Sequence[str]) -> dict[str, list[str]]:
    """Group the methods by the model call that they share. An adapter's or an unknown score is its own group."""
    known = {method.name: method for method in known_methods(names) if not method.trained_separately}
    costly: dict[str, list[str]] = {}
    for name in names:
        purposes = [call.purpose for call in known[name].calls if call is not ANSWER] if name in known else [name]
        if purposes:
            costly.setdefault(purposes[0], []).append(name)
    return costly
