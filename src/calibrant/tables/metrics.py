"""The tables of metrics and of lineage."""

import polars as pl

from calibrant.tables.table import FLAG, INTEGER, NUMBER, SPLIT, TEXT, TIME, Column, Table

METRICS = Table(
    "metrics",
    "One row per method, split, slice and metric, with a 95% interval.",
    key=("method", "split", "slice", "metric"),
    own_columns=(
        Column("version", INTEGER, "The champion at the time, if there was one."),
        Column(
            "method",
            TEXT,
            "A method, `calibrated` or `published`; `beta_<signal>`, `scaled_<signal>` or `text_<strategy>`.",
            True,
        ),
        SPLIT,
        Column(
            "slice", TEXT, "Null for all rows, else such as `category=law`. `claims` and `field=total` count claims."
        ),
        Column("metric", TEXT, "Such as `auroc`, `auprc`, `ece` or `brier`.", True),
        Column("value", NUMBER, "The figure."),
        Column("low", NUMBER, "The lower end of its interval, by a bootstrap over groups."),
        Column("high", NUMBER, "The upper end of that interval."),
        Column("n", INTEGER, "The number of labelled, scored answers that it was measured on.", True),
        Column("higher_is_better", FLAG, "Whether a higher value is better.", True),
        Column("reason", TEXT, "Why the value is null."),
    ),
)

ACCURACY = Table(
    "accuracy",
    "One row per slice and per week, and one for all answers: how often the model is right, labelled or not.",
    key=("slice", "week"),
    own_columns=(
        Column(
            "slice", TEXT, "Null for all rows, else such as `category=law`, or `system=v2`, which outlasts its rows."
        ),
        Column("week", pl.Date(), "Null for all rows, else the Monday of the rows' `timestamp`."),
        Column("estimate", NUMBER, "The share that is right, from the random labels and every row's probability."),
        Column(
            "low",
            NUMBER,
            "The lower end of its 95% interval or, with no estimate, the share if every unclear answer is wrong.",
        ),
        Column("high", NUMBER, "The upper end, or the share if every unclear answer is right."),
        Column("rows", INTEGER, "The answers that it is about. Refusals and failed calls are none.", True),
        Column("labels", INTEGER, "How many of them have a label that is not held.", True),
        Column("random_labels", INTEGER, "How many of those count as drawn at random.", True),
        Column(
            "basis",
            TEXT,
            "Why they do: `all` rows have one, they are `audited` or `weighted`, or it is `assumed`.",
            True,
        ),
        Column("label_worth", NUMBER, "How many labels it would take without the probabilities, for each one used."),
        Column("labels_to_halve", INTEGER, "About how many more random labels would halve the interval."),
        Column("reason", TEXT, "Why there is no estimate."),
    ),
)

LINEAGE = Table(
    "lineage",
    "One row per write of a table for an experiment.",
    key=("sequence",),
    own_columns=(
        Column("sequence", INTEGER, "The order of the experiment's writes.", True),
        Column("table_name", TEXT, "The table written.", True),
        Column("run_id", TEXT, "The Dagster run that wrote it, or the command, such as `rollback`.", True),
        Column("fingerprint", TEXT, "The SHA-256 of the Parquet file.", True),
        Column("input_fingerprints", pl.Map(TEXT, TEXT), "The fingerprint of each table that it read.", True),
        Column(
            "settings",
            TEXT,
            "Everything else that the table depends on, as JSON: files, model, prompts, settings.",
            True,
        ),
        Column("rows", INTEGER, "Rows written.", True),
        Column("written_at", TIME, "When the table was written.", True),
        Column("note", TEXT, "What the step had to say, such as why a fit was skipped."),
    ),
)
