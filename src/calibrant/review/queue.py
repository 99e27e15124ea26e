"""The top of the view `review_queue`, held in memory so that the next answer needs no query."""

from collections.abc import Collection, Sequence
from contextlib import closing
from typing import Any

import polars as pl

from calibrant import tables
from calibrant._internal.column_hashes import digest_texts
from calibrant.claims.tables import CLAIM_SIGNALS
from calibrant.datasets.identity import question_hashes
from calibrant.review.cards import CLAIM_COLUMNS, EXAMPLE_COLUMNS, Card, make_card
from calibrant.steps.loading import of_examples
from calibrant.store.catalog import Views
from calibrant.store.warehouse import Warehouse

MAX_ROWS = 20_000  # each run draws the queue anew
Hashes = tuple[str | None, str | None]  # of a question, and of its answer if a model gave that here


class Queue:
    """The queue as one run left it. Its rows' texts are loaded a few hundred at a time."""

    def __init__(self, warehouse: Warehouse, experiment: str) -> None:
        self._warehouse, self._experiment = warehouse, experiment
        with closing(Views(warehouse, experiment)) as database:
            rows = database.sql(f"SELECT example_id, audited FROM review_queue LIMIT {MAX_ROWS}").fetchall()
        self.audited: dict[str, bool] = {}  # by example, in the queue's order
        for example_id, audited in rows:
            self.audited.setdefault(example_id, audited)  # a list has a row for each item
        self._rows: dict[str, dict[str, Any] | None] = {}
        self._cards: dict[str, Card] = {}

    def is_loaded(self, example_id: str) -> bool:
        return example_id in self._rows

    def load(self, ids: Collection[str]) -> None:
        """Read these examples with their answers and claims, unless they have been read."""
        wanted = pl.Series([each for each in ids if each not in self._rows], dtype=tables.TEXT)
        if wanted.is_empty():
            return
        rows = self._with_answers(wanted, EXAMPLE_COLUMNS)
        claims = of_examples(self._claims(), wanted).drop_nulls("text").sort("claim_index")
        claims = claims.group_by("example_id").agg(claims=pl.struct(CLAIM_COLUMNS))
        found = {row["example_id"]: row for row in rows.join(claims, on="example_id", how="left").to_dicts()}
        self._rows.update({each: found.get(each) for each in wanted})

    def card(self, example_id: str) -> Card | None:
        """Return what to show of an example, or None if it is gone."""
        self.load([example_id])
        row = self._rows[example_id]
        if not row:
            return None
        if example_id not in self._cards:
            self._cards[example_id] = make_card(row, row["claims"] or [])
        return self._cards[example_id]

    def hashes(self, ids: Sequence[str]) -> dict[str, Hashes]:
        """Return what ties a label to each of these examples, as it is now."""
        rows = [row for each in ids if (row := self._rows.get(each))]
        if len(rows) < len(ids):
            wanted = pl.Series(ids, dtype=tables.TEXT)
            rows = self._with_answers(wanted, ("example_id", "question", "recorded_answer")).to_dicts()
        return {row["example_id"]: (row["question_hash"], row["answer_hash"]) for row in rows}

    def _with_answers(self, ids: pl.Series, columns: Sequence[str]) -> pl.DataFrame:
        examples = of_examples(self._warehouse.scan(tables.EXAMPLES, self._experiment).select(columns), ids)
        answers = self._warehouse.scan(tables.ANSWERS, self._experiment).filter(answer_index=0)
        rows = examples.join(of_examples(answers.select("example_id", "answer").drop_nulls(), ids), on="example_id")
        return rows.with_columns(
            question_hash=question_hashes(rows["question"]),
            answer_hash=pl.when(pl.col("recorded_answer").is_null()).then(digest_texts(rows["answer"])),
        )

    def _claims(self) -> pl.LazyFrame:
        return self._warehouse.scan(CLAIM_SIGNALS, self._experiment).select("example_id", "claim_index", *CLAIM_COLUMNS)
