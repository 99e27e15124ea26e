"""Collects the samples of each question: further answers that were drawn from the model, or recorded in the file."""

from collections.abc import Iterable

import polars as pl

from calibrant.answers.extraction import canonical_labels, read_replies, read_reply
from calibrant.answers.kind import ParsedReply
from calibrant.scoring.answering import SAMPLE
from calibrant.scoring.method import MethodInputs, Source
from calibrant.tables import ANSWER_KEY, NUMBER, TEXTS

RECORDED_SAMPLES = Source.column("samples")
MIN_SAMPLES = 2
TOO_FEW_SAMPLES = f"there are fewer than {MIN_SAMPLES} samples"
ANSWER_COLUMNS = [*ANSWER_KEY, "kind", "question", "answer", "labels", "options"]


def read_samples(inputs: MethodInputs) -> pl.DataFrame:
    """Return the answers joined with the samples of their questions. A sample that lists answers has a row for each.

    Beside `ANSWER_COLUMNS`, the result has:

    - `sample`: the sample's number.
    - `sample_answer`: what it answered. This is blank if it gave no answer, and a blank agrees with nothing.
    - `mean_logprob`: the mean log-probability of its tokens, where that is known.
    - `canonical_answer` and `canonical_sample`: the two answers in a form that can be compared for equality.

    A call that failed does not count as a sample.
    """
    generated = _generated_samples(inputs)
    recorded = _recorded_samples(inputs.answers.join(generated, on=ANSWER_KEY, how="anti"))
    rows = generated.vstack(recorded).with_columns(pl.col("sample_answer").fill_null("")).sort(*ANSWER_KEY, "sample")
    return rows.with_columns(
        canonical_answer=canonical_labels(rows, "answer").fill_null(""),
        canonical_sample=canonical_labels(rows, "sample_answer").fill_null(""),
    )


def _generated_samples(inputs: MethodInputs) -> pl.DataFrame:
    """Return the samples in the table `generations`."""
    replies = inputs.replies(SAMPLE).drop_nulls("text")
    return replies.select(
        *ANSWER_COLUMNS,
        "sample",
        sample_answer=_answer_lists(read_replies(replies)),
        mean_logprob=pl.col("logprobs").list.mean(),
    ).explode("sample_answer", empty_as_null=True)


def _recorded_samples(answers: pl.DataFrame) -> pl.DataFrame:
    """Return the samples in the file's `samples` column."""
    rows = (
        answers.select(*ANSWER_COLUMNS, "recorded_samples").drop_nulls("recorded_samples").explode("recorded_samples")
    )
    parsed = (read_reply(row, row["recorded_samples"], is_recorded=True) for row in rows.iter_rows(named=True))
    return rows.select(
        *ANSWER_COLUMNS,
        sample=pl.int_range(pl.len()).over(ANSWER_KEY),
        sample_answer=_answer_lists(parsed),
        mean_logprob=pl.lit(None, NUMBER),
    ).explode("sample_answer", empty_as_null=True)


def _answer_lists(replies: Iterable[ParsedReply]) -> pl.Series:
    return pl.Series([reply.answers for reply in replies], dtype=TEXTS)
