"""The tables from scores and similar questions to calibrated probabilities."""

import polars as pl

from calibrant.tables.answers import SCORES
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
    key=("example_id",),
    own_columns=(
        EXAMPLE_ID,
        Column("vector", VECTOR, "The file's `embedding`, or else the encoder's unit vector.", True),
    ),
    in_parts=True,
)

ARRIVALS = Table(
    "arrivals",
    "One row per answer, removed ones included: when it and its label arrived, and whether the label is trusted.",
    key=ANSWER_KEY,
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("change", TEXT, "What last happened to it: `new`, `changed` or `removed`.", True),
        Column("night", INTEGER, "The night of that change. Each run that finds a change is a night, from 1.", True),
        Column("signature", INTEGER, "A hash of the question, the answer and all that was recorded with them.", True),
        Column("first_probability", NUMBER, "The champion's probability that night, if there was a champion."),
        Column("first_decision", TEXT, "That champion's decision, before any fit could learn from the answer."),
        Column("target_error", NUMBER, "The target that the decision was made under, if any."),
        Column("slice", TEXT, "Its slice by `target_by`, or else its category's."),
        Column("correct", FLAG, "The answer's label."),
        Column("label_night", INTEGER, "The night on which the label was added, changed or removed."),
        Column("corrected", FLAG, "Whether the label replaced an earlier one of the same answer.", True),
        Column(
            "label_probability", NUMBER, "The champion's probability on the label's night, before it saw the label."
        ),
        Column("rejudged_night", INTEGER, "The last night on which a change of judge altered its answer or label."),
        Column("held_since", INTEGER, "The night since which the label is kept out of fits. Null if it is trusted."),
        Column("reason", TEXT, "Why the label is held."),
        Column(
            "measured", FLAG, "Whether the label counts in the figures. A held one does not, and nor does feedback."
        ),
    ),
)

DRIFT = Table(
    "drift",
    "One row per night and signal: whether the new rows are unlike those before them.",
    key=("night", "signal"),
    own_columns=(
        Column("night", INTEGER, "The night, numbered as in `arrivals`.", True),
        Column("checked_at", TIME, "When the check ran.", True),
        Column(
            "signal",
            TEXT,
            "`questions`, `score_<method>`, `missing_<input>`, `accuracy`, `calibration`, `labels` or `system`.",
            True,
        ),
        Column("statistic", NUMBER, "The size of the drift, where 0 is none. Null while there are too few rows."),
        Column("p_value", NUMBER, "The chance of a statistic this large if nothing had changed."),
        Column("alarm", FLAG, "Whether the drift is both large and statistically significant.", True),
        Column("n", INTEGER, "The number of new rows that were tested. Each group counts once.", True),
        Column("detail", TEXT, "The finding in words.", True),
    ),
)

SERVED_ERROR = Table(
    "served_error",
    "One row per night and slice: the error among all the answers let through so far, as decided on their arrival.",
    key=("night", "slice"),
    own_columns=(
        Column("night", INTEGER, "The night, as in `arrivals`. Only the labels that had come by then count.", True),
        Column("slice", TEXT, "Null for all answers, else such as `category=law`."),
        Column("answered", INTEGER, "The answers that were let through so far.", True),
        Column("n", INTEGER, "Their random labels. Each group counts once, and test rows not at all.", True),
        Column("estimate", NUMBER, "The share of those labels that say wrong."),
        Column("low", NUMBER, "The lower end of its 95% interval, which holds at all nights at once.", True),
        Column("high", NUMBER, "The upper end.", True),
        Column(
            "broken_since", INTEGER, "If that night's labels showed the target broken, the night on which it began."
        ),
        Column("found_at", TIME, "When that was found."),
    ),
)

NEIGHBOR_FEATURES = Table(
    "neighbor_features",
    "One row per example: how the model fared on the most similar reference questions.",
    key=("example_id",),
    own_columns=(
        EXAMPLE_ID,
        Column("is_reference", FLAG, "Whether it is itself in the reference set: a trusted training row.", True),
        Column("neighbor_ids", TEXTS, "The nearest reference examples outside its group, nearest first.", True),
        Column("labels", NUMBERS, "For each neighbour, the share of its answers that were right.", True),
        Column("similarities", NUMBERS, "For each neighbour, the cosine similarity.", True),
        Column("label_mean", NUMBER, "The mean of `labels`.", True),
        Column("label_std", NUMBER, "The standard deviation of `labels`.", True),
        Column("similarity_mean", NUMBER, "The mean of `similarities`.", True),
        Column("similarity_std", NUMBER, "The standard deviation of `similarities`.", True),
    ),
    in_parts=True,
)

CALIBRATORS = Table(
    "calibrators",
    "One row per fitted version of the calibrator.",
    key=("version",),
    own_columns=(
        Column("version", INTEGER, "The version's number, from 1.", True),
        Column("fitted_at", TIME, "When it was fitted.", True),
        Column(
            "status", TEXT, "`champion`, `retired`, `rejected` by the gate, or `held` for a person to accept.", True
        ),
        Column("pinned", FLAG, "Whether `calibrant rollback` chose it, so that no challenger replaces it.", True),
        Column("reason", TEXT, "Why it has that status.", True),
        Column("candidate", TEXT, "The classifiers that it blends, largest weight first.", True),
        Column("weights", pl.Map(TEXT, NUMBER), "The weight of each classifier's logit in the blend.", True),
        Column("cv_losses", pl.Map(TEXT, NUMBER), "Each candidate's out-of-fold log loss.", True),
        Column("cv_metrics", pl.Map(TEXT, NUMBER), "Its own out-of-fold AUROC, ECE and so on, when fitted.", True),
        Column("methods", TEXTS, "The scores that it reads.", True),
        Column("labelled_rows", INTEGER, "The number of labelled answers that it was fitted on.", True),
        Column("data_fingerprint", TEXT, "A hash of those rows and of the settings.", True),
        Column("path", TEXT, "Its folder, within the warehouse.", True),
        Column("night", INTEGER, "The night that it was fitted on, as in `arrivals`."),
        Column("new_labels", INTEGER, "How many of its labels the previous champion had not seen."),
        Column("suspect_labels", INTEGER, "How many of the new labels looked inverted or random."),
        Column("loss_change", NUMBER, "Its log loss minus the champion's, at the gate. Below 0 is better."),
        Column("loss_change_low", NUMBER, "The lower end of its paired 95% interval."),
        Column("loss_change_high", NUMBER, "The upper end of that interval."),
        Column("stale", TEXT, "What had changed since its fit, such as the model, while it was the champion."),
        Column("stale_at", TIME, "When that was first found."),
        Column("settings_fingerprint", TEXT, "A hash of the settings alone."),
        Column("suspect_signals", TEXTS, "Signals that predict the label almost perfectly, and may give it away."),
        Column("pruned", FLAG, "True once `calibrant prune` has removed its folder."),
    ),
)

TRAINED_SCORES = Table(
    "trained_scores",
    "One row per answer and trained method, such as `probe`. A training row's score comes from a fit that left it out. "
    "The view `scores` has these rows too.",
    key=SCORES.key,
    own_columns=SCORES.own_columns,
    in_parts=True,
)

CONFIDENCES = Table(
    "confidences",
    "One row per answer: the calibrated probability that it is right.",
    key=ANSWER_KEY,
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("version", INTEGER, "The champion that gave it.", True),
        SPLIT,
        Column(
            "probability",
            NUMBER,
            "The calibrated chance that the answer is right. For a training row, it comes from a fit that left "
            "that row out. Null without an answer, without an input that the calibrator needs, or under ten labels.",
        ),
        Column(
            "percentile",
            NUMBER,
            "From 0 to 1, the share of the experiment's traffic that looks less trustworthy. It needs no labels.",
        ),
        Column(
            "decision", TEXT, "`answer` or `escalate`, by `review_share`, the certified threshold or the costs.", True
        ),
        Column("decision_reason", TEXT, "Why it is escalated whatever its probability, or has none."),
        Column(
            "target_slice", TEXT, "Its slice by `target_by`, or one that it is escalated with for breaking the target."
        ),
        Column(
            "first_probability", NUMBER, "The first probability that the answer was given. Later fits leave it alone."
        ),
        Column("probability_partly_right", NUMBER, "Where labels have grades, the chance of being partly right."),
        Column("probability_wrong", NUMBER, "Where labels have grades, the chance of being wrong. The three sum to 1."),
        Column(
            "unfamiliar",
            FLAG,
            "Whether its system is new, or 99% of the training questions have a closer neighbour.",
        ),
        Column("missing_scores", TEXT, "The calibrator's scores and required features that this answer lacks."),
        Column("published_probability", NUMBER, "The published recipe's probability, for comparison."),
        Column("probability_alone", NUMBER, "If the calibrator reads second opinions, the probability without them."),
        Column("missing_opinions", TEXT, "The second opinions that the calibrator reads and this answer lacks."),
    ),
    in_parts=True,
)

THRESHOLDS = Table(
    "thresholds",
    "One row per version, slice and target error, if one is set: the lowest probability that is certified to meet it.",
    key=("version", "slice", "target_error"),
    own_columns=(
        Column("version", INTEGER, "The calibrator.", True),
        Column("target_error", NUMBER, "The largest share of automatic answers that may be wrong.", True),
        Column("confidence", NUMBER, "How sure the guarantee is, for this target taken alone.", True),
        Column("in_use", FLAG, "Whether it is the target that was set. The others are for comparison.", True),
        Column(
            "threshold", NUMBER, "Answers with at least this probability are accepted. Null if none can be certified."
        ),
        Column("coverage", NUMBER, "The share of the certifying rows that reach the threshold.", True),
        Column("observed_error", NUMBER, "The share of those rows that are wrong."),
        Column("n", INTEGER, "The number of labelled rows that it was certified on. Each group counts once.", True),
        Column("labels_missing", INTEGER, "About how many more labels would certify one, if more would."),
        Column("reason", TEXT, "Why there is no threshold."),
        Column(
            "target_by", TEXT, "The column of the slice. With no slice, the row sums up that column's certificates."
        ),
        Column("lost_at", TIME, "When the champion's threshold was lost, so that every answer came to be escalated."),
        Column(
            "slice",
            TEXT,
            "Null for all answers, such as `category=law` for some, and `without_opinions` for those that lack one. "
            "`claims` for the "
            "[filter](claims.md#the-filter), or such as `field=total`: "
            "`coverage` is then the share of claims kept, and `observed_error` is of the remaining answers.",
        ),
    ),
)

ABLATIONS = Table(
    "ablations",
    "One row per costly call or recorded score: the out-of-fold figures without it, and what leaving it out saves.",
    key=("left_out",),
    own_columns=(
        Column("version", INTEGER, "The champion.", True),
        Column("left_out", TEXT, "A call's purpose, a recorded score or `opinion_<name>`; or `(nothing)`.", True),
        Column("methods", TEXTS, "The methods that are left out with it.", True),
        Column("auroc", NUMBER, "Out-of-fold AUROC without those methods."),
        Column("log_loss", NUMBER, "Out-of-fold log loss without those methods.", True),
        Column("loss_change", NUMBER, "How much higher that is than with them.", True),
        Column("loss_change_low", NUMBER, "The lower end of its paired 95% interval. Above 0, they help.", True),
        Column("loss_change_high", NUMBER, "The upper end of that interval.", True),
        Column("calls_saved", NUMBER, "Model calls saved per question. Null for a recorded score."),
        Column("tokens_saved", NUMBER, "Prompt and reply tokens saved per question. Null for a recorded score."),
        Column("cost_saved", NUMBER, "For a second opinion, the money saved per question that has it."),
    ),
)
