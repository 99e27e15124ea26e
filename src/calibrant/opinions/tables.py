"""The table of second opinions."""

import polars as pl

from calibrant.tables.table import (
    ANSWER_INDEX,
    ANSWER_KEY,
    EXAMPLE_ID,
    INTEGER,
    NUMBER,
    TEXT,
    Column,
    Table,
)

OPINIONS = Table(
    "opinions",
    "One row per answer and second opinion: what another model answered, and how far the two agree.",
    key=(*ANSWER_KEY, "opinion"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("opinion", TEXT, "Its name. A new row brings it in the column `opinion_<name>`.", True),
        Column(
            "answer", TEXT, "The other model's answer. Null if it gave none, and the opinion then counts as absent."
        ),
        Column("result", TEXT, "For a query, what running the other model's gave."),
        Column("reason", TEXT, "Why it gave none."),
        Column("agreement", NUMBER, "From 0 to 1, by the judge. For claims or fields, their mean support."),
        Column("overlap", NUMBER, "The word F1 of the two answers. For claims or fields, the weakest one's support."),
        Column("scores", pl.Map(TEXT, NUMBER), "The other model's raw confidence, by method."),
        Column("source", TEXT, "The experiment that it was taken from, if any."),
        Column("source_id", TEXT, "Its `example_id` there."),
        Column("calls", INTEGER, "The model calls behind it and its scores."),
        Column("tokens", INTEGER, "Their prompt and reply tokens."),
        Column("cost", NUMBER, "What it cost, by the column `cost` or the model's prices."),
    ),
    in_parts=True,
)
