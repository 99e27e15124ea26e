"""From replies to raw confidence scores."""

import polars as pl

from calibrant import tables
from calibrant.assets.table_asset import Step, table_asset
from calibrant.scoring.label_scores import read_label_scores


@table_asset(tables.LABEL_SCORES)
def label_scores(_step: Step, examples: pl.DataFrame, generations: pl.DataFrame) -> pl.DataFrame:
    return read_label_scores(examples, generations)


@table_asset(tables.SCORES)
def scores(step: Step, examples: pl.DataFrame, **inputs: pl.DataFrame) -> pl.DataFrame:
    step.note = step.experiment.select_methods(examples).note
    return step.asking.scores(examples, **inputs)
