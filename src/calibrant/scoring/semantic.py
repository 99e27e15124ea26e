"""Confidence from what the samples mean, by natural language inference."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from calibrant.scoring import spectra
from calibrant.scoring.answering import SAMPLE
from calibrant.scoring.meanings import CONTRADICTION, ENTAILMENT, Meanings, Spread
from calibrant.scoring.method import Method, MethodInputs, Scored, Source, scored
from calibrant.scoring.samples import SAMPLES
from calibrant.scoring.tokens import WITH_LOGPROBS

Formula = Callable[[Meanings], list[Scored]]
EDGE_WEIGHTS = np.array([1, 0.5, 0])  # for entailment, neutral and contradiction
WITH_LIKELIHOODS = Source(
    "completion", "a completion column with several choices and logprobs", WITH_LOGPROBS.holds & SAMPLES.holds
)


def _non_contradiction(meanings: Meanings) -> list[Scored]:
    meanings.read_against_answers()
    clashes = (spread.among_members()[..., CONTRADICTION] for spread in meanings.spreads)
    return [(float(1 - (clash[0, 1:] + clash[1:, 0]).mean() / 2), None) for clash in clashes]


def _entropy(meanings: Meanings) -> list[Scored]:
    return [(-spectra.cluster_entropy(each, np.zeros(len(each))), None) for each in meanings.clusters.values()]


def _weighted_entropy(meanings: Meanings) -> list[Scored]:
    def score(spread: Spread) -> Scored:
        known = ~np.isnan(spread.likelihoods)
        if known.sum() < 2:
            return None, "the samples came without log-probabilities"
        return -spectra.cluster_entropy(meanings.clusters[spread][1:][known], spread.likelihoods[known]), None

    return [*map(score, meanings.spreads)]


def _count(meanings: Meanings) -> list[Scored]:
    return [(-len(set(clusters)), None) for clusters in meanings.clusters.values()]


def _of_similarity(uncertainty: Callable[[spectra.Floats], float], meanings: Meanings) -> list[Scored]:
    meanings.read_all()
    entailments = (spread.among_members()[..., ENTAILMENT] for spread in meanings.spreads)
    return [(-uncertainty((each + each.T) / 2), None) for each in entailments]


def _kernel_entropy(meanings: Meanings) -> list[Scored]:
    meanings.read_all()
    weights = (EDGE_WEIGHTS[spread.among_members().argmax(2)] for spread in meanings.spreads)
    return [(-spectra.kernel_entropy(each + each.T), None) for each in weights]


def _read(formula: Formula, evidence: MethodInputs) -> pl.DataFrame:
    meanings = evidence.once(Meanings)
    # Rounded, so that sets of one shape tie whatever their order.
    results = scored(meanings.rows, formula(meanings)).with_columns(pl.col("score").round(9) + 0.0)
    return pl.concat([results, meanings.unscored], how="diagonal")


def _method(name: str, description: str, formula: Formula, source: Source = SAMPLES) -> Method:
    suits = pl.col("kind") != "answer_set"
    read = partial(_read, formula)
    return Method(name, description, (SAMPLE,), read, False, source, suits, needs="questions with one answer")


METHODS = [
    _method("non_contradiction", "The mean chance that a sample does not contradict the answer.", _non_contradiction),
    _method("semantic_entropy", "The entropy of the meanings among the answer and samples, negated.", _entropy),
    _method(
        "semantic_entropy_weighted",
        "`semantic_entropy` of the samples, each weighted by its likelihood.",
        _weighted_entropy,
        WITH_LIKELIHOODS,
    ),
    _method("meaning_count", "The number of meanings, negated.", _count),
    _method("laplacian_eigv", "A smooth count of meanings (EigV), negated.", partial(_of_similarity, spectra.eigv)),
    _method("degree", "The mean dissimilarity of all pairs, negated.", partial(_of_similarity, spectra.degree)),
    _method(
        "eccentricity",
        "How far apart the answers lie in their graph's embedding, negated.",
        partial(_of_similarity, spectra.eccentricity),
    ),
    _method("kernel_entropy", "Kernel language entropy, negated.", _kernel_entropy),
]
