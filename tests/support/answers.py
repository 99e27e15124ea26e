"""One reply, read and judged without a project around it."""

import polars as pl

from calibrant.answers.extraction import extract_answers
from calibrant.answers.judges import JudgeRunner, judge_answers
from calibrant.config import Judge, Settings
from calibrant.engines.nli import NliModel
from calibrant.tables import EXAMPLES, GENERATIONS


def judged(text, gold, judge=None, *, live=False, status="ok", **fields):
    """The reply's rows of `answers`. It is a recorded answer, or with `live`, a reply to a call made here."""
    example = {"example_id": "1", "question": "Q?", "kind": "short_answer", "gold": gold}
    examples = pl.DataFrame([example | {"recorded_answer": None if live else text} | fields], schema=EXAMPLES.schema)
    call = {"example_id": "1", "answer_index": 0, "purpose": "answer", "prompt": "[]", "text": text, "status": status}
    generations = pl.DataFrame([call] if live else [], schema=GENERATIONS.schema)
    judge_runner = JudgeRunner(Judge.model_validate(judge or {}), NliModel(Settings().nli))
    return judge_answers(extract_answers(examples, generations), examples, judge_runner)


def verdict(text, gold, judge=None, **fields):
    """`correct` for one accepted answer. A null always has its reason."""
    row = judged(text, [gold], judge, **fields).row(0, named=True)
    assert row["correct"] is not None or row["reason"]
    return row["correct"]
