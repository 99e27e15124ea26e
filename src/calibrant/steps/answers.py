"""The steps from examples to their judged answers and their raw confidence scores."""

from typing import Any

import polars as pl

from calibrant import tables
from calibrant.answers.judges import changed_labels
from calibrant.calibration.rows import signatures_of
from calibrant.config import Model
from calibrant.scoring import path
from calibrant.scoring.generation import extra_tokens_note
from calibrant.scoring.label_scores import READERS
from calibrant.scoring.registry import BUILT_IN
from calibrant.steps.checks import answers as checks
from calibrant.steps.experiments import Experiment
from calibrant.steps.loading import batch_of, lists_are_whole, selection
from calibrant.steps.recipes import generation_settings, judge_settings, method_versions, non_defaults
from calibrant.steps.step import TOGETHER, CalledModel, StepContext, nothing_shared, step
from calibrant.tables.frames import join_by_example

ANSWERS_CODE_VERSION = 5
READ_BY_METHODS = {table.name: table for method in BUILT_IN.values() for table in method.reads}.values()


def _answering_model(experiment: Experiment) -> list[CalledModel]:
    return [experiment.model] if experiment.model else []


@step(
    tables.GENERATIONS,
    [tables.EXAMPLES],
    settings=generation_settings,
    code_version=2,
    checks=[checks.calls_succeeded, checks.parameters_accepted],
    calls=_answering_model,
    by_example=lambda context: [method.name for method in selection(context).from_model],
)
def build_generations(context: StepContext) -> pl.DataFrame:
    generations = path.generations(batch_of(context))
    context.note = extra_tokens_note(generations)
    return generations


def _judge_models(experiment: Experiment) -> list[CalledModel]:
    judge = experiment.judge
    models: list[CalledModel] = [judge.model] if isinstance(judge.model, Model) else []
    if "nli" in (judge.kind, judge.second):
        models.append(experiment.project.settings.nli)
    return models


@step(
    tables.ANSWERS,
    [tables.EXAMPLES, tables.GENERATIONS],
    settings=judge_settings,
    code_version=ANSWERS_CODE_VERSION,
    checks=[checks.questions_answered, checks.answers_judged],
    calls=_judge_models,
    by_example=lambda context: TOGETHER if _is_judged_anew(context) else lists_are_whole(context),
)
def build_answers(context: StepContext) -> pl.DataFrame:
    batch = batch_of(context)
    answers = path.answers(batch)
    if _is_judged_anew(context):
        context.note = changed_labels(context.stored(tables.ANSWERS), answers)
    return answers.with_columns(signatures_of(join_by_example(answers, batch.read(tables.EXAMPLES))))


def _is_judged_anew(context: StepContext) -> bool:
    return "judge" in context.changed or "code_version" in context.changed


@step(
    tables.LABEL_SCORES,
    [tables.EXAMPLES, tables.GENERATIONS],
    code_version=2,
    checks=[checks.probabilities_valid],
    by_example=nothing_shared,
)
def build_label_scores(context: StepContext) -> pl.DataFrame:
    return path.label_scores(batch_of(context))


def _scoring_settings(experiment: Experiment) -> dict[str, Any]:
    return {
        "methods": method_versions(experiment),
        **non_defaults(experiment.dataset, "scores"),
        **non_defaults(experiment.project.settings, "encoder", "nli", "nli_precision", "multilingual_nli"),
        **judge_settings(experiment),  # methods such as top-k make predictions of their own, which are judged
    }


def _scoring_models(experiment: Experiment) -> list[CalledModel]:
    settings = experiment.project.settings
    return [settings.encoder, settings.nli, *_judge_models(experiment)]


def _shared_by_scores(context: StepContext) -> Any:
    methods, examples = selection(context), context.scan_all(tables.EXAMPLES)
    context.note = methods.note
    computed = methods.computed
    # Without a gold answer, whether a method's own predictions get labels depends on all of them.
    makes_predictions = any(call.purpose in READERS for method in computed for call in method.calls)
    if makes_predictions and examples.select(pl.col("gold").has_nulls()).collect().item():
        return TOGETHER
    return [methods.recorded, [method.name for method in computed], context.experiment.grades_without_gold(examples)]


@step(
    tables.SCORES,
    [tables.EXAMPLES, tables.GENERATIONS, tables.ANSWERS, tables.LABEL_SCORES, *READ_BY_METHODS],
    settings=_scoring_settings,
    code_version=6,
    checks=[checks.scores_present],
    calls=_scoring_models,
    by_example=_shared_by_scores,
)
def build_scores(context: StepContext) -> pl.DataFrame:
    return path.scores(batch_of(context))
