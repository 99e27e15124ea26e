"""The further answers to each question, drawn here or recorded."""

from collections.abc import Iterable

import polars as pl

from calibrant.judging.extraction import ParsedReply, canonical_labels, read_replies, read_reply
from calibrant.scoring.answering import SAMPLE
from calibrant.scoring.method import MethodInputs, Source
from calibrant.tables import ANSWER_KEY, NUMBER, TEXTS

SAMPLES = Source.column("samples")
FEWEST_SAMPLES = 2
TOO_FEW = f"there are fewer than {FEWEST_SAMPLES} samples"
KEPT = [*ANSWER_KEY, "kind", "question", "answer", "labels", "options"]


def samples_of(evidence: MethodInputs) -> pl.DataFrame:
    """Each answer beside its question's samples.

    `sample` numbers them, `sampled` is what one answered, and `likelihood` its mean log-probability. `own` and
    `other` are the answer and the sample in a form that compares. A sample that gave no answer is blank there,
    and agrees with nothing. A call that failed is no sample.
    """
    drawn = evidence.replies(SAMPLE).drop_nulls("text")
    drawn = drawn.select(
        *KEPT, "sample", sampled=_answers_in(read_replies(drawn)), likelihood=pl.col("logprobs").list.mean()
    ).explode("sampled", empty_as_null=True)
    recorded = evidence.answers.join(drawn, on=ANSWER_KEY, how="anti").select(*KEPT, "recorded_samples")
    recorded = recorded.drop_nulls("recorded_samples").explode("recorded_samples")
    readings = (read_reply(row, row["recorded_samples"], is_recorded=True) for row in recorded.iter_rows(named=True))
    recorded = recorded.select(
        *KEPT,
        sample=pl.int_range(pl.len()).over(ANSWER_KEY),
        sampled=_answers_in(readings),
        likelihood=pl.lit(None, NUMBER),
    ).explode("sampled", empty_as_null=True)
    rows = drawn.vstack(recorded).with_columns(pl.col("sampled").fill_null("")).sort(*ANSWER_KEY, "sample")
    return rows.with_columns(
        own=canonical_labels(rows, "answer").fill_null(""), other=canonical_labels(rows, "sampled").fill_null("")
    )


def _answers_in(readings: Iterable[ParsedReply]) -> pl.Series:
    return pl.Series([reading.answers for reading in readings], dtype=TEXTS)
