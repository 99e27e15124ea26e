"""What a table is, and the columns that many have."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

TEXT, INTEGER, NUMBER, FLAG = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()
TEXTS, NUMBERS, TIME = pl.List(TEXT), pl.List(NUMBER), pl.Datetime("us", "UTC")
VECTOR = pl.List(pl.Float32())
ALTERNATIVE = pl.Struct({"token": TEXT, "logprob": NUMBER})


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    description: str
    required: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    inputs: tuple["Table", ...]
    key: tuple[str, ...]  # unique within an experiment
    own_columns: tuple[Column, ...]
    follows: tuple["Table", ...] = ()  # further inputs, which are built only on request and may be absent
    shared: bool = False  # one for the whole project, with no `experiment`

    @property
    def columns(self) -> tuple[Column, ...]:
        experiment = Column("experiment", TEXT, "One dataset as answered by one model.", True)
        return self.own_columns if self.shared else (experiment, *self.own_columns)

    @cached_property
    def schema(self) -> pl.Schema:
        """The columns that a step works with. The store adds `experiment` as it writes."""
        return pl.Schema({column.name: column.dtype for column in self.own_columns})

    @cached_property
    def _blank(self) -> list[pl.Series]:
        """A null of each column."""
        return pl.DataFrame(schema=self.schema).clear(1).get_columns()

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(self._blank).clear()

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with exactly the declared columns and types. An absent column is null."""
        given = frame.to_dict()
        return pl.DataFrame(
            [
                given[blank.name].cast(blank.dtype) if blank.name in given else blank.new_from_index(0, frame.height)
                for blank in self._blank
            ]
        )

    def violations(self, frame: pl.DataFrame) -> list[str]:
        nulls = [c.name for c in self.own_columns if c.required and frame[c.name].has_nulls()]
        repeats = frame.height - frame.n_unique(self.key)
        return [f"{name} has nulls" for name in nulls] + ([f"{repeats} repeated keys"] if repeats else [])


EXAMPLE_ID = Column("example_id", TEXT, "The file's `id`, or else a hash of the content.", True)
ANSWER_INDEX = Column("answer_index", INTEGER, "0, unless the question has several answers.", True)
METHOD = Column("method", TEXT, "The confidence method.", True)
SPLIT = Column("split", TEXT, "`train` rows fit, `holdout` rows certify thresholds, and `test` rows only report.", True)
ANSWER_KEY = ("example_id", "answer_index")
