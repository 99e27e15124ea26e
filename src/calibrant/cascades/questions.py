"""Load the labelled questions that all the stages of a cascade have answered."""

from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant import tables
from calibrant._internal.hashing import digest
from calibrant.answers.agreement import QUESTION_COLUMNS
from calibrant.answers.kinds import IS_LIST
from calibrant.calibration.calibrator import ALONE
from calibrant.calibration.rows import MIN_LABELS
from calibrant.cascades.fitting import Questions
from calibrant.cascades.joining import line_up
from calibrant.config.cascades import Cascade
from calibrant.errors import CalibrantError
from calibrant.opinions.gathering import ASKED_COLUMNS, costs_of, match_questions
from calibrant.steps.step import StepContext

STAGE_TABLES = (tables.EXAMPLES, tables.GENERATIONS, tables.ANSWERS, tables.ARRIVALS, tables.CONFIDENCES)


class CascadeRows(NamedTuple):
    train: Questions
    test: Questions
    fingerprint: str  # of the training rows


def load_questions(context: StepContext, cascade: Cascade) -> CascadeRows:
    """Raise `CalibrantError` if they are too few. A question is a test row if it is one for any stage."""
    stages = {name: _stage_rows(context, name) for name in cascade.stages}
    questions = stages[cascade.stages[0]]
    ids = questions.select("example_id")
    for name, rows in stages.items():
        ids = ids.join(match_questions(questions, rows).rename({"source_id": f"id of {name}"}), on="example_id")
    ids = ids.sort("example_id")
    stages = {
        name: ids.select(example_id=f"id of {name}").join(rows, on="example_id", maintain_order="left")
        for name, rows in stages.items()
    }
    is_test = np.any([(rows["split"] == "test").to_numpy() for rows in stages.values()], axis=0)
    if (count := int((~is_test).sum())) < MIN_LABELS:
        raise CalibrantError(f"its stages share {count} labelled training questions, and it takes {MIN_LABELS}.")
    train, test = ({name: rows.filter(used) for name, rows in stages.items()} for used in (~is_test, is_test))
    read = ("example_id", "answer", "correct", "cost", "weight", pl.col("probability").round(6))
    fingerprint = digest([rows.select(read).write_ndjson() for rows in train.values()])
    return CascadeRows(_as_questions(context, train, cascade), _as_questions(context, test, cascade), fingerprint)


def _stage_rows(context: StepContext, name: str) -> pl.DataFrame:
    """Return a stage's examples whose outcome is known and trusted. A reply with no answer is a wrong one."""
    examples, generations, answers, arrivals, confidences = (
        context.warehouse.scan(table, name) for table in STAGE_TABLES
    )
    if not confidences.select(pl.len()).collect().item():
        raise CalibrantError(f"{name} has no calibrator yet.")
    key, is_answered = list(tables.ANSWER_KEY), pl.col("status") == "ok"
    stage = context.experiment.sibling(name)
    rows = (
        answers.select(*key, "answer", "correct", "status")
        .join(confidences.select(*key, probability=pl.coalesce(ALONE, "probability")), on=key)
        .join(arrivals.drop_nulls("held_since"), on=key, how="anti")
        .join(examples.select(*{*ASKED_COLUMNS, *QUESTION_COLUMNS}, "split", "group_id", "weight"), on="example_id")
        .filter(pl.col("correct").is_not_null() | ~is_answered)
        .with_columns(
            pl.when(is_answered).then("probability"), correct=is_answered & pl.col("correct").fill_null(False)
        )
        .collect()
        .join(costs_of(examples, generations, stage.model if stage else None), on="example_id")
    )
    if rows.filter(IS_LIST).height:
        raise CalibrantError(f"{name} gives lists of answers, and a cascade needs one answer to a question.")
    if not rows["cost"].count():
        raise CalibrantError(f"{name} has no costs. Give it a column cost, or give its model prices.")
    return rows.with_columns(pl.col("cost").fill_null(pl.col("cost").mean()))


def _as_questions(context: StepContext, stages: dict[str, pl.DataFrame], cascade: Cascade) -> Questions:
    first = stages[cascade.stages[0]]
    answers = line_up(first, stages, context.experiment.judge, context.model_pool.nli_model())
    correct, costs = (
        [rows[column].to_numpy().astype(float) for rows in stages.values()] for column in ("correct", "cost")
    )
    if cascade.person:
        correct.append(np.full(first.height, cascade.person.accuracy))
        costs.append(np.full(first.height, cascade.person.cost))
    weights = first["weight"].fill_null(1).to_numpy()
    groups = first["group_id"].rank("dense").to_numpy().astype(np.intp)
    return Questions(answers, np.column_stack(correct), np.column_stack(costs), weights, groups, cascade.person)
