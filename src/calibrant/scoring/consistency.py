"""Confidence from how far further samples agree with the answer, in their words or their embeddings."""

import polars as pl

from calibrant.scoring.answering import SAMPLE
from calibrant.scoring.method import Method, MethodInputs
from calibrant.scoring.samples import FEWEST_SAMPLES, SAMPLES, TOO_FEW, samples_of
from calibrant.tables import ANSWER_KEY

OWN, OTHER = pl.col("own"), pl.col("other")
SAME = ((OWN == OTHER) & (OWN != "")).cast(pl.Float64)
PAIRS_AT_ONCE = 20_000


def _mean_agreement(rows: pl.DataFrame) -> pl.DataFrame:
    """A sample that lists several answers agrees as far as its closest does."""
    samples = rows.group_by(*ANSWER_KEY, "sample", maintain_order=True).agg(pl.col("agreement").max())
    return samples.group_by(ANSWER_KEY).agg(
        score=pl.when(pl.len() >= FEWEST_SAMPLES).then(pl.col("agreement").mean()),
        reason=pl.when(pl.len() < FEWEST_SAMPLES).then(pl.lit(TOO_FEW)),
    )


def _by_words(evidence: MethodInputs) -> pl.DataFrame:
    return _mean_agreement(evidence.once(samples_of).with_columns(agreement=SAME))


def _by_embeddings(evidence: MethodInputs) -> pl.DataFrame:
    rows = evidence.once(samples_of).with_columns(agreement=SAME)
    # Labels are the same or not, however alike their spellings are.
    is_open = pl.col("labels").is_null() & (OWN != "") & (OTHER != "") & (OWN != OTHER)
    parts = [rows.remove(is_open)]
    for pairs in rows.filter(is_open).iter_slices(PAIRS_AT_ONCE):
        vectors = evidence.encoder.encode([*pairs["answer"], *pairs["sampled"]]).reshape(2, pairs.height, -1)
        parts.append(pairs.with_columns(agreement=vectors.astype(float).prod(0).sum(1).clip(0, 1)))
    return _mean_agreement(pl.concat(parts))


METHODS = [
    Method("self_consistency", "The share of samples that give the same answer.", (SAMPLE,), _by_words, source=SAMPLES),
    Method(
        "embedding_agreement",
        "The mean cosine similarity of the samples to the answer.",
        (SAMPLE,),
        _by_embeddings,
        is_probability=False,
        source=SAMPLES,
    ),
]
