"""From files to judged answers."""

import polars as pl

from calibrant import tables
from calibrant.assets.table_asset import Step, table_asset
from calibrant.judging.judges import changed_labels
from calibrant.scoring.generation import extra_tokens_note


@table_asset(tables.EXAMPLES)
def examples(step: Step) -> pl.DataFrame:
    reading = step.experiment.read()
    step.note = "\n".join(reading.notes) or None
    return reading.examples


@table_asset(tables.GENERATIONS)
def generations(step: Step, examples: pl.DataFrame) -> pl.DataFrame:
    made = step.asking.generations(examples)
    step.note = extra_tokens_note(made)
    return made


@table_asset(tables.ANSWERS)
def answers(step: Step, examples: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
    judged = step.asking.answers(examples, generations)
    if "judge" in step.changed or "code_version" in step.changed:
        step.note = changed_labels(step.stored(tables.ANSWERS), judged)
    return judged
