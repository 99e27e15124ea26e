"""True or false, which may be spelled as yes or no."""

import polars as pl

from calibrant.answers.kind import Kind
from calibrant.config import Task
from calibrant.tables import TEXTS

SPELLINGS = {"yes": "true", "1": "true", "no": "false", "0": "false"}


class TrueFalse(Kind):
    labels = pl.lit(["True", "False"], TEXTS)

    def implied_task(self, examples: pl.DataFrame) -> Task | None:
        """The golds, or without any the recorded answers, must all be true or false, or all yes or no."""
        answers = examples["gold"].explode().drop_nulls()
        if answers.is_empty():
            answers = examples["recorded_answer"].drop_nulls()
        # Four distinct values are enough to tell, since at most three are allowed: the two words and a blank.
        words = set(answers.str.to_lowercase().unique().head(4)) - {""}
        return Task(kind="true_false") if words and (words <= {"true", "false"} or words <= {"yes", "no"}) else None

    def as_label(self, gold: pl.Expr) -> pl.Expr:
        return gold.replace(SPELLINGS)


KIND = TrueFalse()
