"""True or false, which may be spelled as yes or no."""

import polars as pl

from calibrant.answers.kind import Kind
from calibrant.config import Task
from calibrant.tables import TEXTS

SPELLINGS = {"yes": "true", "1": "true", "no": "false", "0": "false"}
MAX_SPELLINGS = 10  # of the two words, in any case, and a blank


class TrueFalse(Kind):
    labels = pl.lit(["True", "False"], TEXTS)

    def implied_task(self, examples: pl.DataFrame) -> Task | None:
        """The golds, or without any the recorded answers, must all be true or false, or all yes or no."""
        answers = examples["gold"].explode().drop_nulls()
        if answers.is_empty():
            answers = examples["recorded_answer"].drop_nulls()
        if answers.head(100).n_unique() > MAX_SPELLINGS:  # most datasets are told at a glance
            return None
        words = set(answers.unique().str.to_lowercase()) - {""}
        return Task(kind="true_false") if words and (words <= {"true", "false"} or words <= {"yes", "no"}) else None

    def as_label(self, gold: pl.Expr) -> pl.Expr:
        return gold.replace(SPELLINGS)


KIND = TrueFalse()
