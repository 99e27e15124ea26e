"""Join, sort and count the frames of tables, without the work that their usual shape makes needless."""

from collections.abc import Sequence

import polars as pl

from calibrant.tables.table import ANSWER_KEY

MANY_ROWS = 10_000


def join_by_example(answers: pl.DataFrame, examples: pl.DataFrame) -> pl.DataFrame:
    """Return the inner join on `example_id`, in the answers' order. The two must have no other column in common.

    The rows usually line up already. That spares a service, which has one row, the fixed cost of a join.
    """
    if answers["example_id"].equals(examples["example_id"]):
        return answers.hstack([column for column in examples if column.name != "example_id"])
    return answers.join(examples, on="example_id", maintain_order="left")


def join_by_answer(answers: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Return the left join on the answers' key, in their order. It costs nothing if the rows line up."""
    if all(answers[name].equals(others[name]) for name in ANSWER_KEY):
        return answers.hstack(others.drop(ANSWER_KEY))
    return answers.join(others, on=ANSWER_KEY, how="left", maintain_order="left")


def filled(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the frame without its columns of nothing but nulls, which most are. Each costs as much as a full one."""
    return pl.DataFrame([column for column in frame if column.count()])


def padded(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Undo `filled`. Polars holds each column that this adds as one value."""
    return frame.select(name if name in frame else pl.lit(None, dtype).alias(name) for name, dtype in schema.items())


def sort_rows(frame: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """Sort a frame by its key. A large one is sorted by the key alone, and only its filled columns are moved."""
    if frame.height < MANY_ROWS:
        return frame.sort(key)
    order = frame.select(pl.arg_sort_by(key)).to_series()
    return frame if order.is_sorted() else padded(filled(frame)[order], frame.schema)


def commonest(values: pl.Series) -> pl.DataFrame:
    """Return each `value` but null with its `count`: the commonest first, and equally common ones in order."""
    return values.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[True, False])
