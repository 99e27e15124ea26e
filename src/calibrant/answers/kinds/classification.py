"""One of a closed set of labels, which the settings list or the rows show."""

import polars as pl

from calibrant.answers.choice import Choice
from calibrant.config import Task
from calibrant.judging.closed_sets import closed_set, pairwise_labels
from calibrant.judging.labels import named_labels


class Classification(Choice):
    results = ("predicted_label",)

    def implied_task(self, examples: pl.DataFrame) -> Task | None:
        open_rows = examples.filter(pl.col("kind").is_null())
        labels = pairwise_labels(open_rows) or closed_set(open_rows)
        return Task(kind="classification", labels=labels) if labels else None

    def describe(self, rows: pl.DataFrame) -> pl.DataFrame:
        return named_labels(rows, "answer").to_frame("predicted_label")


KIND = Classification()
