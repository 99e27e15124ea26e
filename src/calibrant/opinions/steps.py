"""The step that gathers each answer's second opinions."""

from typing import Any

import polars as pl

from calibrant import tables
from calibrant.answers.agreement import QUESTION_COLUMNS
from calibrant.calibration.champion import find_champion
from calibrant.config import Model
from calibrant.opinions.gathering import (
    ASKED_COLUMNS,
    ask_opinions,
    beside_answers,
    costs_of,
    match_questions,
    opinions_in,
    recorded_opinions,
)
from calibrant.opinions.tables import OPINIONS
from calibrant.opinions.value import worth_asking
from calibrant.scoring.answering import ANSWER
from calibrant.scoring.batch import LanguageModel
from calibrant.scoring.prompts import template_text
from calibrant.steps.checks.findings import MAX_NULL_SHARE, Finding, commonest_reason
from calibrant.steps.experiments import Experiment
from calibrant.steps.fit_settings import why_unusable
from calibrant.steps.loading import ROW_TABLES, any_example, batch_of, first_example, load_rows, of_examples
from calibrant.steps.recipes import judge_settings, non_defaults
from calibrant.steps.step import CalledModel, StepContext, step

LINKED_TABLES = (tables.EXAMPLES, tables.GENERATIONS, tables.ANSWERS, tables.SCORES)
ASKED_METHODS = ("log_probability",)  # it needs no call of its own


def opinions_found(opinions: pl.LazyFrame) -> Finding:
    """Each second opinion gives an answer at least four times in five."""
    is_null = pl.col("answer").is_null()
    lacking = (
        opinions.filter(is_null.mean().over("opinion") > MAX_NULL_SHARE, is_null).select("opinion", "reason").collect()
    )
    lines = [
        f"The second opinion {name} gives no answer to {rows.height:,} questions: {commonest_reason(rows)}."
        for (name,), rows in sorted(lacking.partition_by("opinion", as_dict=True).items())
    ]
    return "\n".join(lines) or None


def _models(experiment: Experiment) -> dict[str, Model]:
    return {name: source for name, source in experiment.opinion_sources.items() if isinstance(source, Model)}


def _links(experiment: Experiment) -> dict[str, tuple[tables.Table, ...]]:
    return {source: LINKED_TABLES for source in experiment.opinion_sources.values() if isinstance(source, str)}


def _settings(experiment: Experiment) -> dict[str, Any]:
    settings = {**judge_settings(experiment), "opinions": list(experiment.opinion_sources)}
    priced = {name: experiment.opinion_model(name) for name in experiment.opinion_sources}
    settings["prices"] = {name: non_defaults(model, "prices") for name, model in priced.items() if model}
    if models := _models(experiment):
        settings["models"] = {name: model.identity() for name, model in models.items()}
        settings["prompts"] = [template_text(name) for name in ANSWER.templates]
        settings["task"] = non_defaults(experiment.dataset.task, "prompt", "examples", "max_tokens")
        settings |= non_defaults(experiment.decisions, "opinion_cost")
    return settings


def _called_models(experiment: Experiment) -> list[CalledModel]:
    uses_nli = "nli" in (experiment.judge.kind, experiment.judge.second)
    return [*_models(experiment).values(), *([experiment.project.settings.nli] if uses_nli else [])]


@step(
    OPINIONS,
    [table for table in ROW_TABLES if table is not OPINIONS],
    last_night=[tables.ARRIVALS, tables.CALIBRATORS],
    settings=_settings,
    code_version=2,
    checks=[opinions_found],
    calls=_called_models,
    links=_links,
)
def build_opinions(context: StepContext) -> pl.DataFrame:
    """Last night's champion reads the rows, to tell which are worth a model's opinion."""
    examples = context.scan(tables.EXAMPLES)
    answers = context.scan(tables.ANSWERS)
    experiment = context.experiment
    is_recorded = pl.col("recorded_opinions").is_not_null()
    recorded = examples.filter(is_recorded) if any_example(context, "opinions", is_recorded) else examples.clear()
    parts = [recorded_opinions(recorded.collect())]
    for name, source in experiment.opinion_sources.items():
        if isinstance(source, Model):
            parts.append(_ask(context, name, source, of_examples(examples, _worth_asking(context, name, answers))))
        else:
            parts.append(_borrow(context, name, source, examples.select(ASKED_COLUMNS).collect()))
    # An opinion that the file has is not replaced.
    opinions = pl.concat(parts).unique(["example_id", "opinion"], keep="first", maintain_order=True)
    if opinions.is_empty():
        return OPINIONS.empty()
    own = answers.join(examples.select("example_id", *QUESTION_COLUMNS), on="example_id")
    nli_model = context.model_pool.nli_model()
    return beside_answers(
        opinions, of_examples(own, opinions["example_id"]), experiment.judge, nli_model, _still_valid(context)
    )


def _still_valid(context: StepContext) -> pl.DataFrame | None:
    """Return the stored rows whose own question and answer are unchanged, so that a night judges only the new."""
    writes = context.warehouse.current(context.experiment.name)
    if context.is_rehearsal or {"judge", "code_version"} & {*context.changed} or OPINIONS.name not in writes:
        return None
    # `arrivals` has the signatures that they had then, if it was last built from this very table.
    arrivals = writes.get(tables.ARRIVALS.name)
    if not arrivals or arrivals.recipe.input_fingerprints.get(OPINIONS.name) != writes[OPINIONS.name].fingerprint:
        return None
    content = [*tables.ANSWER_KEY, "signature"]
    unchanged = context.scan(tables.ANSWERS).select(content).join(context.scan(tables.ARRIVALS), on=content, how="semi")
    return context.stored(OPINIONS).join(unchanged.collect(), on=tables.ANSWER_KEY, how="semi")


def _borrow(context: StepContext, name: str, source: str, examples: pl.DataFrame) -> pl.DataFrame:
    """Return another experiment's answers to the same questions. Only its unlabelled columns are read."""
    their_examples, generations, answers, scores = (context.warehouse.scan(table, source) for table in LINKED_TABLES)
    opinions = opinions_in(
        answers.select(*tables.ANSWER_KEY, "answer", "status", "reason").collect(),
        scores.select(*tables.ANSWER_KEY, "method", "answer_score").collect(),
        costs_of(their_examples, generations, context.experiment.opinion_model(name)),
        name,
    )
    opinions = opinions.update(their_examples.select("example_id", "result").drop_nulls().collect(), on="example_id")
    matches = match_questions(examples, their_examples.select(ASKED_COLUMNS).collect())
    if matches.is_empty():
        context.note = f"{source} has none of these questions, so it gives no second opinion."
    matched = matches.join(opinions.drop("source_id"), left_on="source_id", right_on="example_id")
    return matched.with_columns(source=pl.lit(source)).select(opinions.columns)


def _ask(context: StepContext, name: str, model: Model, examples: pl.DataFrame) -> pl.DataFrame:
    has_it = (
        pl.col("recorded_opinions")
        .list.eval((pl.element().struct.field("opinion") == name) & pl.element().struct.field("answer").is_not_null())
        .list.any()
    )
    asked = LanguageModel(model, context.model_pool.client(model).ask)
    return ask_opinions(examples.filter(~has_it.fill_null(False)), name, asked, ASKED_METHODS, batch_of(context))


def _worth_asking(context: StepContext, name: str, answers: pl.LazyFrame) -> pl.Series:
    """Return the examples to ask about: all or, given a cost, those that are labelled or whose decision may change."""
    rows = answers.drop_nulls("answer").select("example_id", "correct").collect()
    experiment = context.experiment
    if not experiment.decisions.opinion_cost:
        return rows["example_id"]
    asked_before = context.stored(OPINIONS).filter(opinion=name)["example_id"]
    is_due = pl.col("correct").is_not_null() | pl.col("example_id").is_in(asked_before.implode())
    if context.is_rehearsal:  # a row with gold will have a label, once it has its real answer
        with_gold = context.scan(tables.EXAMPLES).drop_nulls("gold").select("example_id").collect().to_series()
        is_due |= pl.col("example_id").is_in(with_gold.implode())
    due, others = rows.filter(is_due)["example_id"], rows.filter(~is_due)["example_id"]
    champion = find_champion(context.warehouse, context.stored(tables.CALIBRATORS), missing_ok=True)
    if others.is_empty() or not (champion and champion.probability_model.optional_inputs):
        return due
    if context.is_rehearsal:  # it lacks new rows' scores and vectors, so it must reckon with them all
        return rows["example_id"]
    if why_unusable(champion.inputs, first_example(context), experiment):
        return due
    unlabelled = load_rows(context, others, without=OPINIONS)
    is_worth_it = worth_asking(champion, champion.probability_model.apply(unlabelled)["probability"])
    return pl.concat([due, unlabelled.frame["example_id"].filter(is_worth_it)])
