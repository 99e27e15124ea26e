"""From scores and similar questions to calibrated probabilities."""

import polars as pl

from calibrant.tables.answers import ANSWERS, EXAMPLES, GENERATIONS, SCORES
from calibrant.tables.table import (
    ANSWER_INDEX,
    ANSWER_KEY,
    EXAMPLE_ID,
    FLAG,
    INTEGER,
    NUMBER,
    NUMBERS,
    SPLIT,
    TEXT,
    TEXTS,
    TIME,
    VECTOR,
    Column,
    Table,
)

EMBEDDINGS = Table(
    "embeddings",
    "One row per example: its question and context as a vector.",
    inputs=(EXAMPLES,),
    key=("example_id",),
    own_columns=(EXAMPLE_ID, Column("vector", VECTOR, "The file's own, or else the encoder's, of unit length.", True)),
)

ARRIVALS = Table(
    "arrivals",
    "One row per answer that there is or was: when it and its label came, and whether the label is trusted.",
    inputs=(EXAMPLES, GENERATIONS, ANSWERS, SCORES, EMBEDDINGS),
    key=ANSWER_KEY,
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("change", TEXT, "What last happened to it: `new`, `changed` or `removed`.", True),
        Column("night", INTEGER, "When that was. Each run that finds a change is a night: 1, 2, 3 and so on.", True),
        Column("signature", INTEGER, "A hash of the question, the answer and all that was recorded with them.", True),
        Column("first_probability", NUMBER, "The champion's probability that night, if there was a champion."),
        Column("correct", FLAG, "Its label."),
        Column("label_night", INTEGER, "The night on which that label came or went."),
        Column("corrected", FLAG, "Whether it replaced another label of the same answer.", True),
        Column("label_probability", NUMBER, "The champion's probability on that night, before it had seen the label."),
        Column("rejudged_night", INTEGER, "The last night on which a change of judge altered its answer or label."),
        Column("held_since", INTEGER, "The night since which the label is kept out of fits. Null if it is trusted."),
        Column("reason", TEXT, "Why it is held."),
    ),
)

DRIFT = Table(
    "drift",
    "One row per night and signal: whether the new rows are unlike those before them.",
    inputs=(EXAMPLES, ANSWERS, SCORES, EMBEDDINGS, ARRIVALS),
    key=("night", "signal"),
    own_columns=(
        Column("night", INTEGER, "As in `arrivals`.", True),
        Column("checked_at", TIME, "When.", True),
        Column("signal", TEXT, "`questions`, `score_<method>`, `accuracy`, `calibration` or `labels`.", True),
        Column("statistic", NUMBER, "The size of the drift, where 0 is none. Null while there are too few rows."),
        Column("p_value", NUMBER, "The chance of one as large, had nothing changed."),
        Column("alarm", FLAG, "Whether it is both large and beyond chance.", True),
        Column("n", INTEGER, "The new rows behind it, one to a group.", True),
        Column("detail", TEXT, "The finding in words.", True),
    ),
)

NEIGHBOR_FEATURES = Table(
    "neighbor_features",
    "One row per example: how the model fared on the most similar reference questions.",
    inputs=(EXAMPLES, ANSWERS, EMBEDDINGS, ARRIVALS),
    key=("example_id",),
    own_columns=(
        EXAMPLE_ID,
        Column("is_reference", FLAG, "Whether it is itself in the reference set: a trusted training row.", True),
        Column("neighbor_ids", TEXTS, "The nearest reference examples outside its group, nearest first.", True),
        Column("labels", NUMBERS, "For each, the share of its answers that were right.", True),
        Column("similarities", NUMBERS, "For each, the cosine similarity.", True),
        Column("label_mean", NUMBER, "The mean of `labels`.", True),
        Column("label_std", NUMBER, "Their standard deviation.", True),
        Column("similarity_mean", NUMBER, "The mean of `similarities`.", True),
        Column("similarity_std", NUMBER, "Their standard deviation.", True),
    ),
)

CALIBRATORS = Table(
    "calibrators",
    "One row per fitted version of the calibrator.",
    inputs=(EXAMPLES, GENERATIONS, ANSWERS, SCORES, EMBEDDINGS, ARRIVALS, NEIGHBOR_FEATURES),
    key=("version",),
    own_columns=(
        Column("version", INTEGER, "1, 2, 3 and so on.", True),
        Column("fitted_at", TIME, "When it was fitted.", True),
        Column(
            "status", TEXT, "`champion`, `retired`, `rejected` by the gate, or `held` for a person to accept.", True
        ),
        Column("pinned", FLAG, "Whether `calibrant rollback` chose it, so that no challenger replaces it.", True),
        Column("reason", TEXT, "Why it has that status.", True),
        Column("candidate", TEXT, "The classifiers that it blends, weightiest first.", True),
        Column("weights", pl.Map(TEXT, NUMBER), "What each one's logit is multiplied by.", True),
        Column("cv_losses", pl.Map(TEXT, NUMBER), "Each candidate's out-of-fold log loss.", True),
        Column("cv_metrics", pl.Map(TEXT, NUMBER), "Its own out-of-fold AUROC, ECE and so on, when fitted.", True),
        Column("methods", TEXTS, "The scores that it reads.", True),
        Column("labelled_rows", INTEGER, "Training answers behind it.", True),
        Column("data_fingerprint", TEXT, "A hash of those rows and of the settings.", True),
        Column("path", TEXT, "Its folder, within the warehouse.", True),
        Column("night", INTEGER, "The night that it was fitted on, as in `arrivals`."),
        Column("new_labels", INTEGER, "Its training labels that the champion of the time had not seen."),
        Column("suspect_labels", INTEGER, "Those of them that looked inverted or random."),
        Column("loss_change", NUMBER, "Its log loss less the champion's, at the gate. Below 0 is better."),
        Column("loss_change_low", NUMBER, "The lower end of its paired 95% interval."),
        Column("loss_change_high", NUMBER, "The upper end."),
        Column("stale", TEXT, "Why it no longer fitted the model or prompt, when it was last the champion."),
        Column("settings_fingerprint", TEXT, "A hash of the settings alone."),
        Column("pruned", FLAG, "True once `calibrant prune` has removed its folder."),
    ),
)

# What it takes to apply the champion.
CHAMPION_INPUTS = (EXAMPLES, GENERATIONS, ANSWERS, SCORES, EMBEDDINGS, CALIBRATORS)

TRAINED_SCORES = Table(
    "trained_scores",
    "One row per answer and trained method, out of fold on training rows. The view `scores` has these too.",
    inputs=CHAMPION_INPUTS,
    key=SCORES.key,
    own_columns=SCORES.own_columns,
)

CONFIDENCES = Table(
    "confidences",
    "One row per answer: the calibrated probability that it is right.",
    inputs=(*CHAMPION_INPUTS, ARRIVALS),
    key=ANSWER_KEY,
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("version", INTEGER, "The champion that gave it.", True),
        SPLIT,
        Column("probability", NUMBER, "Out of fold on the rows that were fitted on. Null without an answer."),
        Column("decision", TEXT, "`answer` or `escalate`, by the certified threshold or else the costs.", True),
        Column("first_probability", NUMBER, "The champion's when the answer arrived, or else the first that it got."),
        Column("probability_partly_right", NUMBER, "Where labels have grades, the chance of being partly right."),
        Column("probability_wrong", NUMBER, "Likewise, of being wrong. The three sum to 1."),
        Column("unfamiliar", FLAG, "Whether the question is further from the reference set than 99% of its own are."),
        Column("missing_scores", TEXT, "The scores that the calibrator reads and this answer lacks."),
        Column("published_probability", NUMBER, "The published recipe's probability, for comparison."),
    ),
)

THRESHOLDS = Table(
    "thresholds",
    "One row per version and target error, if a target is set: the least probability that is certified to meet it.",
    inputs=(CALIBRATORS,),
    key=("version", "target_error"),
    own_columns=(
        Column("version", INTEGER, "The calibrator.", True),
        Column("target_error", NUMBER, "The largest share of automatic answers that may be wrong.", True),
        Column("confidence", NUMBER, "How sure the guarantee is, for this target taken alone.", True),
        Column("in_use", FLAG, "Whether it is the target that was set. The others are for comparison.", True),
        Column("threshold", NUMBER, "Answer from this probability. Null if none can be certified."),
        Column("coverage", NUMBER, "The share of the holdout rows that reach it.", True),
        Column("observed_error", NUMBER, "The share of those that are wrong."),
        Column("n", INTEGER, "The holdout rows, one to a group.", True),
        Column("labels_missing", INTEGER, "About how many more labels would certify one, if more would."),
        Column("reason", TEXT, "Why there is no threshold."),
    ),
)

ABLATIONS = Table(
    "ablations",
    "One row per costly call or recorded score: the out-of-fold figures without it, and what leaving it out saves.",
    inputs=(GENERATIONS, CALIBRATORS),
    key=("left_out",),
    own_columns=(
        Column("version", INTEGER, "The champion.", True),
        Column("left_out", TEXT, "A call's purpose or a recorded score; or `(nothing)`, to compare with.", True),
        Column("methods", TEXTS, "The methods that go with it.", True),
        Column("auroc", NUMBER, "AUROC without them."),
        Column("log_loss", NUMBER, "Log loss without them.", True),
        Column("loss_change", NUMBER, "How much higher that is than with them.", True),
        Column("loss_change_low", NUMBER, "The lower end of its paired 95% interval. Above 0, they help.", True),
        Column("loss_change_high", NUMBER, "The upper end.", True),
        Column("calls_saved", NUMBER, "Calls per question. Null where none were made here."),
        Column("tokens_saved", NUMBER, "Tokens read and written per question, likewise."),
    ),
)
