"""The `Table` declaration, and the columns that several tables share."""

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
    """A table's name, key and columns."""

    name: str
    description: str
    key: tuple[str, ...]  # unique within an experiment
    own_columns: tuple[Column, ...]
    shared: bool = False  # one for the whole project, with no `experiment` column
    in_parts: bool = False  # a large one is stored in several files, each with the rows of some examples

    @property
    def columns(self) -> tuple[Column, ...]:
        experiment = Column("experiment", TEXT, "One dataset as answered by one model.", True)
        return self.own_columns if self.shared else (experiment, *self.own_columns)

    @cached_property
    def schema(self) -> pl.Schema:
        """The columns that a step works with. The store adds `experiment` as it writes."""
        return pl.Schema({column.name: column.dtype for column in self.own_columns})

    @cached_property
    def _empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.schema)

    @cached_property
    def _blank(self) -> list[pl.Series]:
        """One null value of each column's type."""
        return self._empty.clear(1).get_columns()

    def empty(self) -> pl.DataFrame:
        return self._empty.clone()

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the frame with exactly the declared columns and types. An absent column is null."""
        given = frame.to_dict()
        return pl.DataFrame(
            [
                given[blank.name].cast(blank.dtype) if blank.name in given else blank.new_from_index(0, frame.height)
                for blank in self._blank
            ]
        )

    def violations(self, frame: pl.DataFrame) -> list[str]:
        """List the ways in which the frame breaks the declaration: nulls in required columns, and repeated keys."""
        required = [column.name for column in self.own_columns if column.required]
        violations = [f"{name} has nulls" for name in required if frame[name].has_nulls()]
        keys = frame.select(self.key)
        if keys.hash_rows().n_unique() < keys.height and (repeats := keys.height - keys.n_unique()):
            violations.append(f"{repeats} repeated keys")
        return violations


EXAMPLE_ID = Column("example_id", TEXT, "The file's `id`, or else a hash of the content.", True)
ANSWER_INDEX = Column("answer_index", INTEGER, "0, unless the question has several answers.", True)
METHOD = Column("method", TEXT, "The confidence method.", True)
SPLIT = Column("split", TEXT, "`train` rows fit, `holdout` rows certify thresholds, and `test` rows only report.", True)
ANSWER_KEY = ("example_id", "answer_index")
