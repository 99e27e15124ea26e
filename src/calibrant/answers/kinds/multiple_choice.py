"""The letter of one of the row's options."""

from string import ascii_uppercase

import polars as pl

from calibrant.answers.choice import Choice
from calibrant.tables import TEXTS

OPTION_COUNT = pl.col("options").list.len()


class MultipleChoice(Choice):
    labels = pl.lit(list(ascii_uppercase), TEXTS).list.head(OPTION_COUNT)
    problem = (
        ~OPTION_COUNT.fill_null(0).is_between(2, len(ascii_uppercase)),
        "a multiple-choice question needs 2 to 26 options.",
    )


KIND = MultipleChoice()
