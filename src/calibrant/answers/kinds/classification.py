"""One of a closed set of labels, which the settings list or the rows show."""

import polars as pl

from calibrant.answers.kind import Kind
from calibrant.config import Task
from calibrant.judging.closed_sets import closed_set


class Classification(Kind):
    lists_answers = True

    def implied_task(self, examples: pl.DataFrame) -> Task | None:
        labels = closed_set(examples.filter(pl.col("kind").is_null()))
        return Task(kind="classification", labels=labels) if labels else None


KIND = Classification()
