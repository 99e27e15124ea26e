"""RALC: the lexicon, confidences as distributions, and their wording."""

from calibrant.tables.answers import ANSWERS, EXAMPLES, GENERATIONS, SCORES
from calibrant.tables.calibration import ARRIVALS, CONFIDENCES, TRAINED_SCORES
from calibrant.tables.table import ANSWER_INDEX, ANSWER_KEY, EXAMPLE_ID, INTEGER, NUMBER, TEXT, TEXTS, Column, Table
from calibrant.tables.training import DOUBT_SCORES

HEDGE = Column("hedge", TEXT, "A word or phrase that says how sure one is.", True)

HEDGE_RATINGS = Table(
    "hedge_ratings",
    "One row per rating of a hedge, by a rater model or by one of your readers.",
    inputs=(),
    shared=True,
    key=("hedge", "rater", "sentence", "sample"),
    own_columns=(
        HEDGE,
        Column("rater", TEXT, "A model, or `your readers`.", True),
        Column("sentence", TEXT, "The text that a model was shown."),
        Column("sample", INTEGER, "Which of the rater's ratings of it.", True),
        Column("rating", NUMBER, "How sure it sounds, from 0 to 1."),
        Column("reason", TEXT, "Why there is no rating."),
        Column("people_mean", NUMBER, "The survey's mean reading, where the hedge was surveyed."),
    ),
)

HEDGE_LEXICON = Table(
    "hedge_lexicon",
    "One row per hedge: how its readers take it, as a Beta distribution.",
    inputs=(HEDGE_RATINGS,),
    shared=True,
    key=("hedge",),
    own_columns=(
        HEDGE,
        Column("alpha", NUMBER, "The Beta's first parameter.", True),
        Column("beta", NUMBER, "Its second.", True),
        Column("mean", NUMBER, "Its mean.", True),
        Column("source", TEXT, "`people`, of the CAPphrase survey or your own; or `model-labelled`.", True),
        Column("ratings", INTEGER, "The ratings that it was fitted to. Null for a shipped estimate."),
        Column("frame", TEXT, "A sentence with the hedge, in which `{claim}` stands for a clause.", True),
    ),
)

BETAS = Table(
    "betas",
    "One row per answer and signal: its confidence as a Beta distribution, before and after Platt scaling.",
    inputs=(EXAMPLES, GENERATIONS, ANSWERS, SCORES, TRAINED_SCORES, DOUBT_SCORES, ARRIVALS, CONFIDENCES),
    key=(*ANSWER_KEY, "signal"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("signal", TEXT, "Where the confidence comes from.", True),
        Column("answer", TEXT, "The answer as it then was."),
        Column("alpha", NUMBER, "The Beta's first parameter."),
        Column("beta", NUMBER, "Its second."),
        Column("reason", TEXT, "Why there is none."),
        Column("scaled_alpha", NUMBER, "With the mean calibrated, and the concentration kept."),
        Column("scaled_beta", NUMBER, "Likewise."),
        Column("slope", NUMBER, "The scaled mean's logit is this times the mean, plus `intercept`. Null if unscaled."),
        Column("intercept", NUMBER, "See `slope`."),
        Column("scaled_by", TEXT, "The experiment on whose training rows those were fitted."),
    ),
)

REWRITES = Table(
    "rewrites",
    "One row per answer and strategy: the answer in words as sure as it deserves, and how they read.",
    inputs=(EXAMPLES, ANSWERS, BETAS, HEDGE_LEXICON),
    key=(*ANSWER_KEY, "strategy"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("strategy", TEXT, "`ralc`, `template`, `retrieval`, `direct` or `hedged_qa`.", True),
        Column("original", TEXT, "The answer."),
        Column("rewritten", TEXT, "The final text. It gives the same answer."),
        Column("hedges", TEXTS, "Those that were retrieved, the nearest first."),
        Column("path", TEXT, "Who wrote it: `editor`, `retry`, `template`, or for a failed baseline `unchanged`."),
        Column("attempts", INTEGER, "The editor's tries.", True),
        Column("reason", TEXT, "What was wrong with its last one, or why there is no text."),
        Column("signal", TEXT, "Where the target comes from.", True),
        Column("target_alpha", NUMBER, "The Beta that the text should convey."),
        Column("target_beta", NUMBER, "Likewise."),
        Column("reader", TEXT, "What read it back: `raters` or `lexicon`.", True),
        Column("read_alpha", NUMBER, "The Beta of the final text, as read back. Null if no rater gave a number."),
        Column("read_beta", NUMBER, "Likewise."),
    ),
)
