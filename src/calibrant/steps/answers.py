"""The steps from examples to their judged answers and their raw confidence scores."""

from typing import Any

import polars as pl

from calibrant import tables
from calibrant.config import Model
from calibrant.judging.extraction import extract_answers
from calibrant.judging.judges import JudgeRunner, changed_labels, judge_answers
from calibrant.scoring.generation import extra_tokens_note, generate
from calibrant.scoring.grading import JUDGE_METHOD, grade_answers
from calibrant.scoring.label_scores import read_label_scores
from calibrant.scoring.method import MethodInputs
from calibrant.scoring.scores import score_answers
from calibrant.steps.checks import answers as checks
from calibrant.steps.experiments import Experiment
from calibrant.steps.recipes import generation_settings, judge_settings, method_versions, non_defaults
from calibrant.steps.step import CalledModel, StepContext, step

ANSWERS_CODE_VERSION = 2


def _answering_model(experiment: Experiment) -> list[CalledModel]:
    return [experiment.model] if experiment.model else []


@step(
    tables.GENERATIONS,
    settings=generation_settings,
    code_version=2,
    checks=[checks.calls_succeeded, checks.parameters_accepted],
    calls=_answering_model,
)
def build_generations(context: StepContext, examples: pl.DataFrame) -> pl.DataFrame:
    experiment = context.experiment
    methods = experiment.select_methods(examples).from_model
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
)
def build_answers(context: StepContext, examples: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
    judge = JudgeRunner.from_pool(context.experiment.judge, context.model_pool)
    answers = judge_answers(extract_answers(examples, generations), examples, judge)
    if "judge" in context.changed or "code_version" in context.changed:
        context.note = changed_labels(context.stored(tables.ANSWERS), answers)
    return answers


@step(tables.LABEL_SCORES, code_version=2, checks=[checks.probabilities_valid])
def build_label_scores(_context: StepContext, examples: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
    return read_label_scores(examples, generations)


def _scoring_settings(experiment: Experiment) -> dict[str, Any]:
    return {
        "methods": method_versions(experiment),
        **non_defaults(experiment.dataset, "scores"),
        **non_defaults(experiment.project.settings, "encoder", "nli"),
        **judge_settings(experiment),  # methods such as top-k make predictions of their own, which are judged
    }


def _scoring_models(experiment: Experiment) -> list[CalledModel]:
    settings = experiment.project.settings
    return [settings.encoder, settings.nli, *_judge_models(experiment)]


@step(tables.SCORES, settings=_scoring_settings, code_version=3, checks=[checks.scores_present], calls=_scoring_models)
def build_scores(
    context: StepContext,
    examples: pl.DataFrame,
    generations: pl.DataFrame,
    answers: pl.DataFrame,
    label_scores: pl.DataFrame,
) -> pl.DataFrame:
    experiment, model_pool = context.experiment, context.model_pool
    selection = experiment.select_methods(examples)
    context.note = selection.note
    inputs = MethodInputs(
        answers.join(examples, on="example_id"),
        generations,
        label_scores,
        model_pool.encoder(context.settings.encoder),
        model_pool.nli_model(context.settings.nli),
    )
    judge = JudgeRunner.from_pool(experiment.judge, model_pool)
    scores = score_answers(inputs, selection, experiment.dataset, judge)
    if judge.ask and experiment.grades_without_gold(examples) and JUDGE_METHOD.name not in scores["method"]:
        return scores.vstack(grade_answers(inputs.answers, judge.settings.rubric, judge.ask))
    return scores
