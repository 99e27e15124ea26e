"""The tables of hedging (RALC): the lexicon, confidences as Beta distributions, and the reworded answers."""

from calibrant.tables.table import ANSWER_INDEX, ANSWER_KEY, EXAMPLE_ID, INTEGER, NUMBER, TEXT, TEXTS, Column, Table

HEDGE = Column("hedge", TEXT, "A word or phrase that says how sure one is.", True)

HEDGE_RATINGS = Table(
    "hedge_ratings",
    "One row per rating of a hedge, by a rater model or by one of your readers.",
    shared=True,
    key=("hedge", "rater", "sentence", "sample"),
    own_columns=(
        HEDGE,
        Column("rater", TEXT, "A model, or `your readers`.", True),
        Column("sentence", TEXT, "The text that a model was shown."),
        Column("sample", INTEGER, "The rating's number, from 0, since a rater is asked several times.", True),
        Column("rating", NUMBER, "How sure it sounds, from 0 to 1."),
        Column("reason", TEXT, "Why there is no rating."),
        Column("people_mean", NUMBER, "The survey's mean reading, where the hedge was surveyed."),
    ),
)

HEDGE_LEXICON = Table(
    "hedge_lexicon",
    "One row per hedge: how its readers take it, as a Beta distribution.",
    shared=True,
    key=("hedge",),
    own_columns=(
        HEDGE,
        Column("alpha", NUMBER, "The Beta's first parameter.", True),
        Column("beta", NUMBER, "The Beta's second parameter.", True),
        Column("mean", NUMBER, "The Beta's mean.", True),
        Column("source", TEXT, "`people`, of the CAPphrase survey or your own; or `model-labelled`.", True),
        Column("ratings", INTEGER, "The ratings that it was fitted to. Null for a shipped estimate."),
        Column("frame", TEXT, "A sentence with the hedge, in which `{claim}` stands for a clause.", True),
    ),
)

BETAS = Table(
    "betas",
    "One row per answer and signal: its confidence as a Beta distribution, before and after Platt scaling.",
    key=(*ANSWER_KEY, "signal"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("signal", TEXT, "Where the confidence comes from.", True),
        Column("answer", TEXT, "The answer at the time of hedging."),
        Column("alpha", NUMBER, "The Beta's first parameter."),
        Column("beta", NUMBER, "The Beta's second parameter."),
        Column("reason", TEXT, "Why there is no distribution."),
        Column(
            "scaled_alpha",
            NUMBER,
            "`alpha` after Platt scaling, which calibrates the mean and keeps the concentration.",
        ),
        Column("scaled_beta", NUMBER, "`beta` after Platt scaling."),
        Column("slope", NUMBER, "The scaled mean's logit is this times the mean, plus `intercept`. Null if unscaled."),
        Column("intercept", NUMBER, "The intercept of the Platt scaling."),
        Column("scaled_by", TEXT, "The experiment on whose training rows the Platt scaling was fitted."),
    ),
)

REWRITES = Table(
    "rewrites",
    "One row per answer and strategy: the answer reworded to match its confidence, and how confident that sounds.",
    key=(*ANSWER_KEY, "strategy"),
    own_columns=(
        EXAMPLE_ID,
        ANSWER_INDEX,
        Column("strategy", TEXT, "`ralc`, `template`, `retrieval`, `direct` or `hedged_qa`.", True),
        Column("original", TEXT, "The answer."),
        Column("rewritten", TEXT, "The final text. It gives the same answer."),
        Column("hedges", TEXTS, "The hedges retrieved from the lexicon, closest to the target first."),
        Column(
            "path",
            TEXT,
            "Who wrote it: `editor`, `retry` or `template`; `by_sentence` for a long answer; or `unchanged`.",
        ),
        Column("attempts", INTEGER, "How many times the editor was asked.", True),
        Column("reason", TEXT, "What was wrong with the editor's last text, or why there is no text."),
        Column("signal", TEXT, "Where the target comes from.", True),
        Column("target_alpha", NUMBER, "The first parameter of the Beta that the text should convey."),
        Column("target_beta", NUMBER, "The second parameter of that Beta."),
        Column("reader", TEXT, "What rated the final text: `raters` or `lexicon`.", True),
        Column(
            "read_alpha", NUMBER, "The first parameter of the Beta that the text conveys. Null if it was not rated."
        ),
        Column("read_beta", NUMBER, "The second parameter of that Beta."),
    ),
)

HEDGED_SCHEMA = {"hedged": TEXT, "hedged_by": TEXT}  # the columns that `hedge_predictions` adds
