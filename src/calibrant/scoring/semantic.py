"""Confidence methods that compare what the samples mean, by natural language inference (NLI).

Most of them measure uncertainty, so their scores are negated to make higher mean surer.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from calibrant.scoring import spectra
from calibrant.scoring.answering import SAMPLE
from calibrant.scoring.meanings import CONTRADICTION, ENTAILMENT, HAS_ONE_SHORT_ANSWER, Meanings
from calibrant.scoring.method import Method, MethodInputs, ScoreOrReason, Source, score_frame
from calibrant.scoring.samples import MIN_SAMPLES, RECORDED_SAMPLES
from calibrant.scoring.tokens import WITH_LOGPROBS

Formula = Callable[[Meanings], list[ScoreOrReason]]  # returns one result for each sample set
KERNEL_EDGE_WEIGHTS = np.array([1, 0.5, 0])  # for entailment, neutral and contradiction
SAMPLES_WITH_LOGPROBS = Source(
    "completion",
    "a completion column with several choices and logprobs",
    WITH_LOGPROBS.is_present & RECORDED_SAMPLES.is_present,
)


def _non_contradiction(meanings: Meanings) -> list[ScoreOrReason]:
    """Return one minus the probability that the answer and a sample contradict, averaged over both directions."""
    meanings.classify_pairs_with_answer()
    results: list[ScoreOrReason] = []
    for sample_set in meanings.sample_sets:
        contradiction = sample_set.member_relations()[..., CONTRADICTION]
        both_directions = contradiction[0, 1:] + contradiction[1:, 0]  # member 0 is the answer
        results.append((float(1 - both_directions.mean() / 2), None))
    return results


def _discrete_entropy(meanings: Meanings) -> list[ScoreOrReason]:
    """Return the negated semantic entropy, where the answer and every sample have the same weight."""
    return [
        (-spectra.cluster_entropy(clusters, log_weights=np.zeros(len(clusters))), None)
        for clusters in meanings.clusters.values()
    ]


def _weighted_entropy(meanings: Meanings) -> list[ScoreOrReason]:
    """Return the negated semantic entropy of the samples alone, each weighted by its length-normalised likelihood."""
    results: list[ScoreOrReason] = []
    for sample_set in meanings.sample_sets:
        has_logprobs = ~np.isnan(sample_set.mean_logprobs)
        if has_logprobs.sum() < MIN_SAMPLES:
            results.append((None, "the samples came without log-probabilities"))
            continue
        sample_clusters = meanings.clusters[sample_set][1:]  # member 0 is the answer
        entropy = spectra.cluster_entropy(sample_clusters[has_logprobs], sample_set.mean_logprobs[has_logprobs])
        results.append((-entropy, None))
    return results


def _cluster_count(meanings: Meanings) -> list[ScoreOrReason]:
    return [(-len(set(clusters)), None) for clusters in meanings.clusters.values()]


def _graph_measure(uncertainty: Callable[[spectra.Floats], float], meanings: Meanings) -> list[ScoreOrReason]:
    """Return a negated measure of the graph whose similarities are the mean entailment of both directions."""
    meanings.classify_all_pairs()
    results: list[ScoreOrReason] = []
    for sample_set in meanings.sample_sets:
        entailment = sample_set.member_relations()[..., ENTAILMENT]
        similarity = (entailment + entailment.T) / 2
        results.append((-uncertainty(similarity), None))
    return results


def _kernel_entropy(meanings: Meanings) -> list[ScoreOrReason]:
    """Return the negated kernel language entropy. An edge weighs the sum of its two directions' weights."""
    meanings.classify_all_pairs()
    results: list[ScoreOrReason] = []
    for sample_set in meanings.sample_sets:
        likeliest_relations = sample_set.member_relations().argmax(axis=2)
        weights = KERNEL_EDGE_WEIGHTS[likeliest_relations]
        results.append((-spectra.kernel_entropy(weights + weights.T), None))
    return results


def _read(formula: Formula, inputs: MethodInputs) -> pl.DataFrame:
    meanings = inputs.cached(Meanings)
    # Rounding makes sets with the same structure tie, whatever the order of their samples. Adding 0.0 turns -0.0 to 0.
    results = score_frame(meanings.rows, formula(meanings)).with_columns(pl.col("score").round(9) + 0.0)
    return pl.concat([results, meanings.unscored], how="diagonal")


def _method(name: str, description: str, formula: Formula, source: Source = RECORDED_SAMPLES) -> Method:
    return Method(
        name,
        description,
        calls=(SAMPLE,),
        read=partial(_read, formula),
        is_probability=False,
        source=source,
        applies_to=HAS_ONE_SHORT_ANSWER,
        needs="questions with one short answer",
    )


METHODS = [
    _method(
        "non_contradiction", "The mean probability that a sample does not contradict the answer.", _non_contradiction
    ),
    _method(
        "semantic_entropy", "The entropy of the meanings among the answer and samples, negated.", _discrete_entropy
    ),
    _method(
        "semantic_entropy_weighted",
        "`semantic_entropy` of the samples, each weighted by its likelihood.",
        _weighted_entropy,
        SAMPLES_WITH_LOGPROBS,
    ),
    _method("meaning_count", "The number of distinct meanings among the answer and samples, negated.", _cluster_count),
    _method(
        "laplacian_eigv",
        "A continuous count of the meanings among the answer and samples (EigV), negated.",
        partial(_graph_measure, spectra.eigv),
    ),
    _method(
        "degree",
        "The mean dissimilarity of all pairs among the answer and samples, negated.",
        partial(_graph_measure, spectra.degree),
    ),
    _method(
        "eccentricity",
        "How far apart the answer and samples lie in an embedding of their similarity graph, negated.",
        partial(_graph_measure, spectra.eccentricity),
    ),
    _method("kernel_entropy", "The kernel language entropy of the answer and samples, negated.", _kernel_entropy),
]
