"""The tables of claims: the sentences of long answers, and the fields of records."""

import polars as pl

from calibrant.tables.table import EXAMPLE_ID, FLAG, INTEGER, NUMBER, SPLIT, TEXT, Column, Table

SURE_FROM = 0.85  # people read "almost certain" as little more, so such a claim is not marked or hedged
CLAIM_KEY = ("example_id", "claim_index")
_CLAIM_COLUMNS = (
    EXAMPLE_ID,
    Column("claim_index", INTEGER, "Its place among the answer's claims, from 0.", True),
    Column("field", TEXT, "For a record, the field's path, such as `total` or `items[0].sku`."),
    Column("text", TEXT, "The claim, or the field's value. Null for a field of the gold that the answer lacks."),
    Column("start", INTEGER, "Where it starts in `answers.answer`. A reworded claim has its nearest sentence's place."),
    Column("end", INTEGER, "Where it ends."),
    Column("correct", FLAG, "Whether it is right. Null while that is not known."),
    Column("reason", TEXT, "Why it has no verdict, is wrong without a value, or lacks a signal."),
    Column("evidence", TEXT, "The passages of the context that bear on it most."),
)

CLAIM_SIGNALS = Table(
    "claim_signals",
    "One row per claim or field, with what the calibrator reads about it.",
    key=CLAIM_KEY,
    own_columns=(
        *_CLAIM_COLUMNS,
        Column("lacking_words", TEXT, "Its words that the context does not have."),
        Column("signals", pl.Map(TEXT, NUMBER), "Its [signals](claims.md#signals) by name, your own scores included."),
    ),
    in_parts=True,
)

CLAIMS = Table(
    "claims",
    "One row per claim or field: the calibrated probability that it is right.",
    key=CLAIM_KEY,
    own_columns=(
        *_CLAIM_COLUMNS,
        Column("version", INTEGER, "The champion that gave it."),
        SPLIT,
        Column("probability", NUMBER, "The chance that it is right. For a training row, from a fit that left it out."),
        Column(
            "percentile", NUMBER, "The share of the experiment's claims that look less trustworthy. It needs no labels."
        ),
        Column(
            "decision",
            TEXT,
            "`answer` to keep it or `escalate`, by `review_share`, the certified filter or the costs.",
            True,
        ),
        Column("decision_reason", TEXT, "Why it is escalated whatever its probability, such as a missing input."),
    ),
    in_parts=True,
)
