"""Build a table for only those examples that are new or changed, and keep its other rows.

Beside each part of such a table lies a memo: a hash of each example's inputs, and what else the part was built from.
A memo only saves work. If it is missing, or its part has changed since, the part is built again in full.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest, digest_file
from calibrant.steps.loading import is_among
from calibrant.steps.step import NO_ROWS, TOGETHER, Step, StepContext
from calibrant.store.extracts import UNREADABLE
from calibrant.store.warehouse import Recipe
from calibrant.tables import EXAMPLES

MEMO_SCHEMA = {"example_id": pl.String, "hash": pl.UInt64}


@dataclass(frozen=True)
class Memo:
    path: Path

    def basis(self) -> dict[str, Any]:
        try:
            return dict(json.loads(pl.read_parquet_metadata(self.path.read_bytes())["basis"]))
        except (KeyError, *UNREADABLE):
            return {}

    def hashes(self) -> pl.DataFrame:
        return pl.read_parquet(self.path.read_bytes())

    def write(self, hashes: pl.DataFrame, basis: dict[str, Any]) -> None:
        with atomic_write(self.path) as draft:
            hashes.write_parquet(draft, metadata={"basis": json.dumps(basis)})


class Increment:
    """One run's work on a table whose step has `by_example`."""

    def __init__(self, step: Step, context: StepContext, recipe: Recipe, from_scratch: bool) -> None:
        assert step.by_example
        self._step = step
        self._context = context
        self._warehouse = context.warehouse
        self._experiment = context.experiment.name
        self._inputs = [table for table in step.inputs if table.in_parts]
        shared = step.by_example(context)
        self._together = shared is TOGETHER
        self._is_empty = shared is NO_ROWS
        self._from_scratch = from_scratch or self._together
        # Polars' hashes may change between its releases.
        self._shared = digest([None if self._together or self._is_empty else shared, recipe.settings, pl.__version__])

    def store(self) -> None:
        """Bring every part of the table up to date. Each is stored as soon as it is built."""
        parts = [] if self._is_empty else sorted({0, *self._warehouse.parts(EXAMPLES, self._experiment)})
        for batch in self._batches(parts):
            self._store_batch(batch)
        for part in {0, *self._warehouse.parts(self._step.table, self._experiment)} - set(parts):
            self._warehouse.store_part(self._step.table, self._experiment, part, self._step.table.empty())
            self._memo(part).path.unlink(missing_ok=True)

    def _batches(self, parts: list[int]) -> Iterator[list[int]]:
        if self._together:
            yield parts
            return
        yield from ([part] for part in parts if self._from_scratch or self._memo(part).basis() != self._basis(part))

    def _store_batch(self, parts: Sequence[int]) -> None:
        table = self._step.table
        inputs = {part: self._read_inputs(part) for part in parts}
        hashes = {part: _hash_examples(inputs[part]) for part in parts}
        kept = {part: self._rows_to_keep(part, hashes[part]) for part in parts}
        due = pl.concat(hashes[part].join(kept[part][0], on="example_id", how="anti") for part in parts)["example_id"]
        built = table.empty()
        if len(due):
            given = {
                source.name: pl.concat(inputs[part][source.name] for part in parts).filter(is_among(due))
                for source in self._inputs
            }
            context = replace(self._context, unstored=given)
            built = table.conform(self._step.build(context))
            self._context.note = context.note
        for part in parts:
            rows = kept[part][1].vstack(built.filter(is_among(hashes[part]["example_id"])))
            self._warehouse.store_part(table, self._experiment, part, rows)
            self._memo(part).write(hashes[part], self._basis(part))

    def _read_inputs(self, part: int) -> dict[str, pl.DataFrame]:
        return {table.name: self._context.stored_part(table, part) for table in self._inputs}

    def _rows_to_keep(self, part: int, hashes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the examples of the part that need no work, and their stored rows."""
        memo, now = self._memo(part), self._basis(part)
        before = memo.basis()
        # With a language model, the whole part is built again. The cache makes that free, and failed calls are retried.
        is_whole = self._from_scratch or self._step.language_models(self._context.experiment)
        if is_whole or any(before.get(key) != now[key] for key in ("shared", "output")):
            return hashes.clear(), self._step.table.empty()
        stored = self._context.stored_part(self._step.table, part)
        unchanged = hashes.join(memo.hashes(), on=["example_id", "hash"], how="semi")
        return unchanged, stored.filter(is_among(unchanged["example_id"]))

    def _basis(self, part: int) -> dict[str, Any]:
        paths = [self._warehouse.path(table, self._experiment, part) for table in (self._step.table, *self._inputs)]
        output, *inputs = (digest_file(path) if path.exists() else "" for path in paths)
        return {"shared": self._shared, "inputs": inputs, "output": output}

    def _memo(self, part: int) -> Memo:
        return Memo(self._warehouse.memos(self._experiment) / self._step.name / f"{part}.parquet")


def _hash_examples(inputs: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Return each example's id, with one hash of all its rows in these tables."""
    row_hashes = [
        frame.select("example_id").with_columns(hash=frame.hash_rows(seed))
        for seed, frame in enumerate(inputs.values())
        if frame.height
    ]
    hashes = pl.concat([pl.DataFrame(schema=MEMO_SCHEMA), *row_hashes])
    return hashes.group_by("example_id").agg(pl.col("hash").bitwise_xor())
