"""Join a table of answers with one of their examples."""

import polars as pl


def join_by_example(answers: pl.DataFrame, examples: pl.DataFrame) -> pl.DataFrame:
    """Return the inner join on `example_id`, in the answers' order. The two must have no other column in common.

    The rows usually line up already. That spares a service, which has one row, the fixed cost of a join.
    """
    if answers["example_id"].equals(examples["example_id"]):
        return answers.hstack([column for column in examples if column.name != "example_id"])
    return answers.join(examples, on="example_id", maintain_order="left")
