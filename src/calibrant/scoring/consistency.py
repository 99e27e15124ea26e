"""Confidence methods that measure how far the samples agree with the answer, in their words or their embeddings."""

import polars as pl

from calibrant.answers.kinds import HAS_CLAIMS, IS_ACTION
from calibrant.scoring.answering import SAMPLE
from calibrant.scoring.method import Method, MethodInputs
from calibrant.scoring.samples import MIN_SAMPLES, RECORDED_SAMPLES, TOO_FEW_SAMPLES, read_samples
from calibrant.tables import ANSWER_KEY
from calibrant.values.texts import differ

CANONICAL_ANSWER = pl.col("canonical_answer")
CANONICAL_SAMPLE = pl.col("canonical_sample")
EXACT_AGREEMENT = ((CANONICAL_ANSWER == CANONICAL_SAMPLE) & (CANONICAL_ANSWER != "")).cast(pl.Float64)
PAIRS_PER_BATCH = 20_000  # limits the memory that the embeddings take


def _mean_agreement(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each answer's mean `agreement` with its samples. A sample that lists answers counts by its closest."""
    samples = rows.group_by(*ANSWER_KEY, "sample", maintain_order=True).agg(pl.col("agreement").max())
    return samples.group_by(ANSWER_KEY).agg(
        score=pl.when(pl.len() >= MIN_SAMPLES).then(pl.col("agreement").mean()),
        reason=pl.when(pl.len() < MIN_SAMPLES).then(pl.lit(TOO_FEW_SAMPLES)),
    )


def _self_consistency(inputs: MethodInputs) -> pl.DataFrame:
    return _mean_agreement(inputs.cached(read_samples).with_columns(agreement=EXACT_AGREEMENT))


def _embedding_agreement(inputs: MethodInputs) -> pl.DataFrame:
    """Score each answer by its mean cosine similarity to the samples. Only free texts that differ are embedded."""
    rows = inputs.cached(read_samples).with_columns(agreement=EXACT_AGREEMENT)
    # Two labels are either the same or different, however alike their spellings are.
    is_free_text = pl.col("labels").is_null()
    neither_is_blank = (CANONICAL_ANSWER != "") & (CANONICAL_SAMPLE != "")
    needs_embedding = is_free_text & neither_is_blank & (CANONICAL_ANSWER != CANONICAL_SAMPLE)
    parts = [rows.remove(needs_embedding)]
    for pairs in rows.filter(needs_embedding).iter_slices(PAIRS_PER_BATCH):
        vectors = inputs.encoder.encode([*pairs["answer"], *pairs["sample_answer"]]).astype(float)
        answer_vectors, sample_vectors = vectors[: pairs.height], vectors[pairs.height :]
        cosines = (answer_vectors * sample_vectors).sum(axis=1)  # the encoder's vectors have unit length
        # An encoder hardly tells "age > 30" from "age < 30", or 50 mg from 50 g.
        cosines[list(map(differ, pairs["sample_answer"], pairs["answer"]))] = 0
        parts.append(pairs.with_columns(agreement=cosines.clip(0, 1)))
    return _mean_agreement(pl.concat(parts))


METHODS = [
    Method(
        "self_consistency",
        "The share of samples that give the same answer.",
        calls=(SAMPLE,),
        read=_self_consistency,
        source=RECORDED_SAMPLES,
        applies_to=~HAS_CLAIMS | IS_ACTION,
        needs="short answers",
    ),
    Method(
        "embedding_agreement",
        "The mean cosine similarity of the samples to the answer.",
        calls=(SAMPLE,),
        read=_embedding_agreement,
        is_probability=False,
        source=RECORDED_SAMPLES,
        applies_to=~HAS_CLAIMS,
        needs="short answers",
    ),
]
