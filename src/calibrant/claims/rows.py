"""Claims as rows of their own, so that the calibrator fits and scores them as it does answers."""

import numpy as np
import polars as pl

from calibrant.calibration.classifiers import Floats
from calibrant.calibration.rows import CLAIM_SCORES, Rows
from calibrant.claims.usual_fields import IS_RECORD, UsualFields, lacked_fields
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.grounding.conflicts import CONFLICTS
from calibrant.judging.records import LIST_INDEX

# What puts a ceiling on the answer's probability where it is 0.
NO_CONFLICT, HAS_USUAL_FIELDS = SCORE_PREFIX + "no_conflicting_claim", SCORE_PREFIX + "has_usual_fields"
MAX_IN_CONFLICT = 0.45  # what conflicts with its evidence is never called more likely right than wrong
# The columns that are 0 in a flawed claim or answer, and the most that their ceilings may be.
FLAWS = {SCORE_PREFIX + name: MAX_IN_CONFLICT for name in (*CONFLICTS, "fits_schema")} | {
    NO_CONFLICT: MAX_IN_CONFLICT,
    HAS_USUAL_FIELDS: 1,
}
ANSWER_PREFIX = "answer_"  # a claim's row has its answer's scores under this prefix
MAX_QUESTION_CHARS = 300
# A claim's signals have said all there is to say about these, and a copy for each claim would be large.
NOT_INHERITED = (
    "context", "gold", "hidden", "recorded_answer", "recorded_reply", "recorded_samples", "recorded_completion",
    "recorded_grade", "recorded_claims", "recorded_spans", "claim_labels", "tools",
)  # fmt: skip
FIELD_NAME = pl.col("field").str.replace_all(LIST_INDEX.pattern, "[]")
ANSWER_CORRECT = pl.col("answer_correct")


def claim_rows(rows: Rows) -> Rows:
    """Return a row for each claim of these answers. Its `answer` is the claim, and its `answer_index` the claim's.

    `parent` is the position of its answer among `rows`, and `answer_correct` is that answer's label.
    """
    scores = {name: name.replace(SCORE_PREFIX, SCORE_PREFIX + ANSWER_PREFIX, 1) for name in rows.score_columns}
    frame = (
        rows.frame.rename({"correct": "answer_correct", **scores})
        .drop("answer", "answer_index")
        .with_columns(
            *(pl.lit(None, rows.frame.schema[name]).alias(name) for name in NOT_INHERITED),
            pl.col("question").str.tail(MAX_QUESTION_CHARS),
            parent=pl.int_range(pl.len()),
        )
        .drop_nulls("claims")
        .explode("claims")
        .unnest("claims")
    )
    names = frame["signals"].map.keys().explode().drop_nulls().unique().sort()
    frame = frame.with_columns(
        *(pl.col("signals").map.get(name).alias(SCORE_PREFIX + name) for name in names),
        answer=pl.concat_str(FIELD_NAME, "text", separator=": ", ignore_nulls=True),
        field=FIELD_NAME,
    )
    frame = frame.drop("signals", "text").rename({"claim_index": "answer_index"})
    return Rows(frame, rows.vectors[frame["parent"].to_numpy()])


def with_claim_scores(rows: Rows, claims: Rows, probabilities: Floats) -> Rows:
    """Return the answers with two more scores: the product of their claims' probabilities, and the least of them."""
    parents = claims.frame["parent"].to_numpy()
    product, least = np.ones(len(rows)), np.ones(len(rows))
    np.multiply.at(product, parents, probabilities)
    np.minimum.at(least, parents, probabilities)
    has_any = np.bincount(parents, minlength=len(rows)) > 0
    columns = [
        pl.Series(name, np.where(has_any, values, np.nan), nan_to_null=True)
        for name, values in zip(CLAIM_SCORES, (product, least), strict=True)
    ]
    return Rows(rows.frame.with_columns(columns), rows.vectors)


def with_flaws(rows: Rows, claims: Rows, usual: UsualFields) -> Rows:
    """Return the answers with the columns NO_CONFLICT and HAS_USUAL_FIELDS, each where it applies."""
    columns = {}
    if names := [SCORE_PREFIX + name for name in CONFLICTS if name in claims.methods]:
        conflicting = claims.frame.filter(pl.min_horizontal(names) == 0)["parent"].to_numpy()
        columns[NO_CONFLICT] = np.isin(np.arange(len(rows)), conflicting, invert=True).astype(float)
    if usual:
        records = rows.frame.select(pl.when(IS_RECORD).then("answer")).to_series()
        columns[HAS_USUAL_FIELDS] = np.array([not (each and lacked_fields(each, usual)) for each in records], float)
    return Rows(rows.frame.with_columns(**columns), rows.vectors)


def marked_share(claims: pl.DataFrame) -> float:
    """Return the share of the wrong answers in which some claim has a label. It is 1 if no answer is wrong."""
    wrong = claims.filter(~ANSWER_CORRECT).group_by("example_id").agg(is_marked=pl.col("correct").count() > 0)
    return int(wrong["is_marked"].sum()) / wrong.height if wrong.height else 1


def labelled_claims(claims: pl.DataFrame) -> pl.DataFrame:
    """Return the claims that have a label, weighted so that they stand for all the claims of labelled answers.

    A right answer labels all its claims, and a wrong one none until somebody marks it. So the right ones count only as
    much as the wrong ones are marked, or the claims would seem better than they are.
    """
    share = marked_share(claims)
    weight = pl.col("weight").fill_null(1) * pl.when(ANSWER_CORRECT).then(share).otherwise(1)
    return claims.drop_nulls("correct").with_columns(weight=weight).filter(pl.col("weight") > 0)
