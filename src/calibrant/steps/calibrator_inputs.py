"""What an experiment's calibrator needs of a row, and which of its signals cost something."""

from collections.abc import Sequence

import polars as pl

from calibrant.calibration.inputs import Inputs
from calibrant.calibration.rows import EMBEDDED, Rows
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.prompts import template_text
from calibrant.scoring.registry import known_methods
from calibrant.scoring.selection import Selection
from calibrant.steps.experiments import Experiment


def describe_inputs(experiment: Experiment, selection: Selection, training: Rows, own_embeddings: bool) -> Inputs:
    frame, settings, task = training.frame, experiment.project.settings, experiment.dataset.task
    has_completions = bool(frame["recorded_completion"].count())
    sources = {method.name: method.source.field for method in selection.from_columns if method.source}
    if has_completions:
        sources = dict.fromkeys(sources, "completion")
    fields = {
        "question": True,
        "context": frame["context"].count(),
        "options": "multiple_choice" in frame["kind"],
        "category": frame["category"].n_unique() > 1,
        **dict.fromkeys(training.features, True),
        "embedding": own_embeddings,
        "completion" if has_completions else "answer": True,
        "reply": frame["recorded_reply"].count() and not has_completions,
    }
    if settings.calibration.recipe == "published":
        fields = {
            name: is_read for name, is_read in fields.items() if name not in ("category", "reply", *training.features)
        }
    # New rows have no gold from which to tell their kind, and no benchmark's reader to give their instruction.
    shared = {name: frame[name][0] for name in ("kind", "instruction") if frame[name].n_unique() == 1}
    if shared.get("kind") not in ("true_false", "answer_set", "short_answer"):
        shared.pop("kind", None)
    calls = [ANSWER, *(call for method in selection.from_model for call in method.calls)] if experiment.model else []
    texts = frame.select(EMBEDDED).to_series()
    shortest = texts.str.len_chars().arg_min() or 0
    methods = [*training.methods, *(["probe"] if frame["hidden"].count() else [])]
    return Inputs(
        dataset=experiment.dataset.model_copy(update={"task": task.model_copy(update=shared)}),
        model=experiment.model,
        sampling=settings.sampling,
        prompts={name: template_text(name) for call in calls for name in call.templates},
        encoder=settings.encoder,
        nli=settings.nli,
        own_embeddings=own_embeddings,
        sample_embedding=(texts[shortest], training.vectors[shortest]),
        fields=[name for name, is_read in fields.items() if is_read],
        methods={method: sources.get(method, f"score_{method}") for method in methods},
    )


def staleness(inputs: Inputs, experiment: Experiment) -> str | None:
    """Why the experiment's answers are no longer of the kind that a calibrator was fitted on."""
    before, now, task = inputs.model, experiment.model, experiment.dataset.task
    if not (before and now):
        return None
    if before.identity() != now.identity():
        changed = [key for key in before.identity() | now.identity() if getattr(before, key) != getattr(now, key)]
        return "the model changed" if "model" in changed else f"the model's {' and '.join(changed)} changed"
    # A benchmark's reader may have filled in the instruction.
    worded = {"prompt", "examples", "rubric", "labels", *(["instruction"] if task.instruction else [])}
    same_task = inputs.dataset.task.model_dump(include=worded) == task.model_dump(include=worded)
    same_templates = all(template_text(name) == text for name, text in inputs.prompts.items())
    return None if same_task and same_templates else "the prompt changed"


def costly_methods(names: Sequence[str]) -> dict[str, list[str]]:
    """The methods by the call that they share. A recorded score of unknown making stands alone."""
    known = {method.name: method for method in known_methods(names)}
    costly: dict[str, list[str]] = {}
    for name in names:
        purposes = [call.purpose for call in known[name].calls if call is not ANSWER] if name in known else [name]
        if purposes:
            costly.setdefault(purposes[0], []).append(name)
    return costly


def savings(generations: pl.DataFrame) -> pl.DataFrame:
    """The calls and tokens per question that each purpose took."""
    made = generations.drop_nulls("prompt")
    questions = made["example_id"].n_unique()
    tokens = pl.col("prompt_tokens").sum() + pl.col("completion_tokens").sum()
    purpose = pl.col("purpose").str.strip_suffix("_in_words")  # a fallback goes with its call
    return made.group_by(left_out=purpose).agg(calls_saved=pl.len() / questions, tokens_saved=tokens / questions)
