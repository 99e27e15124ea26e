"""From files to judged answers."""

import polars as pl

from calibrant import tables
from calibrant.assets.table_asset import Step, table_asset


@table_asset(tables.EXAMPLES)
def examples(step: Step) -> pl.DataFrame:
    reading = step.experiment.read()
    step.note = "\n".join(reading.notes) or None
    return reading.examples


@table_asset(tables.GENERATIONS)
def generations(step: Step, examples: pl.DataFrame) -> pl.DataFrame:
    return step.asking.generations(examples)


@table_asset(tables.ANSWERS)
def answers(step: Step, examples: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
    return step.asking.answers(examples, generations)
