"""The steps from examples to their judged answers and their raw confidence scores."""

from typing import Any

import polars as pl

from calibrant import tables
from calibrant.calibration.rows import signatures_of
from calibrant.claims.labels import label_answers
from calibrant.config import Model
from calibrant.judging.extraction import extract_answers
from calibrant.judging.judges import JudgeRunner, changed_labels, judge_answers
from calibrant.scoring.generation import extra_tokens_note, generate
from calibrant.scoring.grading import JUDGE_METHOD, grade_answers
from calibrant.scoring.label_scores import READERS, read_label_scores
from calibrant.scoring.method import MethodInputs
from calibrant.scoring.scores import score_answers
from calibrant.steps.checks import answers as checks
from calibrant.steps.experiments import Experiment
from calibrant.steps.loading import selection
from calibrant.steps.recipes import generation_settings, judge_settings, method_versions, non_defaults
from calibrant.steps.step import TOGETHER, CalledModel, StepContext, nothing_shared, step

ANSWERS_CODE_VERSION = 4


def _answering_model(experiment: Experiment) -> list[CalledModel]:
    return [experiment.model] if experiment.model else []


@step(
    tables.GENERATIONS,
    settings=generation_settings,
    code_version=2,
    checks=[checks.calls_succeeded, checks.parameters_accepted],
    calls=_answering_model,
    by_example=lambda context: [method.name for method in selection(context).from_model],
)
def build_generations(context: StepContext, examples: pl.DataFrame) -> pl.DataFrame:
    experiment = context.experiment
    methods = selection(context).from_model
    ask = context.model_pool.client(experiment.model).ask if experiment.model else None
    generations = generate(examples, methods, experiment.dataset.task, context.settings.sampling, ask)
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
    settings=judge_settings,
    code_version=ANSWERS_CODE_VERSION,
    checks=[checks.questions_answered, checks.answers_judged],
    calls=_judge_models,
    by_example=lambda context: TOGETHER if _is_judged_anew(context) else _lists_are_whole(context),
)
def build_answers(context: StepContext, examples: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
    judge = JudgeRunner.from_pool(context.experiment.judge, context.model_pool)
    answers = extract_answers(
        examples, generations, _lists_are_whole(context), context.experiment.dataset.task.declining
    )
    answers = label_answers(judge_answers(answers, examples, judge), examples)
    if _is_judged_anew(context):
        context.note = changed_labels(context.stored(tables.ANSWERS), answers)
    return answers.with_columns(signatures_of(answers.join(examples, on="example_id", maintain_order="left")))


def _lists_are_whole(context: StepContext) -> bool:
    """If people label lists of answers as a whole, those without a label must be scored as a whole too."""
    is_labelled_list = (pl.col("kind") == "answer_set") & pl.col("recorded_correct").is_not_null()
    return bool(context.scan_all(tables.EXAMPLES).select(is_labelled_list.any()).collect().item())


def _is_judged_anew(context: StepContext) -> bool:
    return "judge" in context.changed or "code_version" in context.changed


@step(tables.LABEL_SCORES, code_version=2, checks=[checks.probabilities_valid], by_example=nothing_shared)
def build_label_scores(_context: StepContext, examples: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
    return read_label_scores(examples, generations)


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
    computed = [*methods.from_columns, *methods.from_model]
    # Without a gold answer, whether a method's own predictions get labels depends on all of them.
    makes_predictions = any(call.purpose in READERS for method in computed for call in method.calls)
    if makes_predictions and examples.select(pl.col("gold").has_nulls()).collect().item():
        return TOGETHER
    return [methods.recorded, [method.name for method in computed], context.experiment.grades_without_gold(examples)]


@step(
    tables.SCORES,
    settings=_scoring_settings,
    code_version=5,
    checks=[checks.scores_present],
    calls=_scoring_models,
    by_example=_shared_by_scores,
)
def build_scores(
    context: StepContext,
    examples: pl.DataFrame,
    generations: pl.DataFrame,
    answers: pl.DataFrame,
    label_scores: pl.DataFrame,
    claim_signals: pl.DataFrame,
) -> pl.DataFrame:
    experiment, model_pool = context.experiment, context.model_pool
    inputs = MethodInputs(
        answers.join(examples, on="example_id"),
        generations,
        label_scores,
        model_pool.encoder(context.settings.encoder),
        model_pool.nli_model(),
        claim_signals,
    )
    judge = JudgeRunner.from_pool(experiment.judge, model_pool)
    scores = score_answers(inputs, selection(context), experiment.dataset, judge)
    grades = experiment.grades_without_gold(context.scan_all(tables.EXAMPLES))
    if judge.ask and grades and JUDGE_METHOD.name not in scores["method"]:
        return scores.vstack(grade_answers(inputs.answers, judge.settings.rubric, judge.ask))
    return scores
