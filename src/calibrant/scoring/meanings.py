"""Finds which of a question's answers mean the same, by natural language inference (NLI).

The NLI model is slow, so it is run only on the pairs of texts that some method needs, and on each of them once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from calibrant.answers.kind import Row
from calibrant.answers.kinds import HAS_CLAIMS, IS_LIST
from calibrant.engines.nli import say_expected_time
from calibrant.scoring.method import MethodInputs
from calibrant.scoring.samples import MIN_SAMPLES, TOO_FEW_SAMPLES, read_samples
from calibrant.tables import ANSWER_KEY
from calibrant.values.code import is_code
from calibrant.values.texts import differ

ENTAILMENT, NEUTRAL, CONTRADICTION = range(3)  # the order of the NLI model's three probabilities
ONE_HOT = np.eye(3)  # by relation, the probabilities of a pair that certainly has it
HAS_ONE_SHORT_ANSWER = ~IS_LIST & ~HAS_CLAIMS
QUICKER_METHODS = (
    "To shorten that, set the dataset's methods to [self_consistency, semantic_entropy], or to self_consistency alone."
)
MAX_SAMPLES = 100  # the number of pairs grows with the square of this
TOO_MANY_SAMPLES = f"there are more than the limit of {MAX_SAMPLES} samples"


@dataclass(eq=False)
class SampleSet:
    """An answer and its question's samples, with the NLI results for them.

    The set's members are the answer, which comes first, and then the samples. Members that differ only in spelling
    share one text.
    """

    texts: list[str]  # the distinct texts, each prefixed with the question
    text_indices: NDArray[np.int64]  # for each member, the index of its text
    mean_logprobs: NDArray[np.float64]  # for each sample, over its tokens; NaN where that is not known
    relations: NDArray[np.float64]  # shape (premise text, hypothesis text, relation); NaN until a pair is classified

    @classmethod
    def from_row(cls, row: Row) -> "SampleSet":
        """Return the set for a row of `Meanings.rows`, with the relations that need no model filled in."""
        if row["canonical_answer"]:
            canonical_forms = [row["canonical_answer"], *row["canonical_sample"]]
        else:
            # If the answer is blank, agreement among the samples says nothing for it, so they all count as blank.
            canonical_forms = [""] * (1 + len(row["canonical_sample"]))
        # A blank is keyed by its position, so that it shares a text with no other member.
        member_keys: list[str | int] = [form or position for position, form in enumerate(canonical_forms)]
        first_spellings: dict[str | int, str] = {}
        for key, spelling in zip(member_keys, [row["answer"], *row["sample_answer"]], strict=True):
            first_spellings.setdefault(key, spelling)
        index_of_key = {key: index for index, key in enumerate(first_spellings)}

        text_count = len(first_spellings)
        relations = np.full((text_count, text_count, 3), np.nan)
        # A label or a blank contradicts every other text, and every text entails itself.
        is_label_or_blank = np.array([bool(row["labels"]) or isinstance(key, int) for key in first_spellings])
        relations[is_label_or_blank, :] = ONE_HOT[CONTRADICTION]
        relations[:, is_label_or_blank] = ONE_HOT[CONTRADICTION]
        # The NLI model is often blind to an operator or a unit, and cannot read code.
        spellings = list(first_spellings.values())
        for one, other in combinations(np.flatnonzero(~is_label_or_blank), 2):
            if differ(spellings[one], spellings[other]):
                relations[one, other] = relations[other, one] = ONE_HOT[CONTRADICTION]
            elif is_code(spellings[one]) or is_code(spellings[other]):
                relations[one, other] = relations[other, one] = ONE_HOT[NEUTRAL]
        relations[np.diag_indices(text_count)] = ONE_HOT[ENTAILMENT]
        return cls(
            texts=[f"{row['question']} {spelling}" for spelling in spellings],
            text_indices=np.array([index_of_key[key] for key in member_keys]),
            mean_logprobs=np.array(row["mean_logprob"], float),
            relations=relations,
        )

    def member_relations(self) -> NDArray[np.float64]:
        """Return the NLI probabilities in the shape (premise member, hypothesis member, relation)."""
        return self.relations[np.ix_(self.text_indices, self.text_indices)]

    def entails(self, premise: int, hypothesis: int) -> bool:
        """Return whether entailment is the likeliest relation between the texts with these indices."""
        return bool(self.relations[premise, hypothesis].argmax() == ENTAILMENT)


TextPair = tuple[SampleSet, int, int]  # a set, and the indices of a premise and a hypothesis among its texts


class Meanings:
    """The sample sets of all answers. Each step sends the pairs of all questions to the NLI model as one batch.

    Attributes:
        rows: One row for each answer that has a usable number of samples.
        sample_sets: The set of each of those rows, in the same order.
        unscored: The key of each answer with too few or too many samples, and the `reason`.
    """

    def __init__(self, inputs: MethodInputs) -> None:
        self._nli_model = inputs.nli_model
        rows = (
            inputs.cached(read_samples)
            .filter(HAS_ONE_SHORT_ANSWER)
            .group_by(ANSWER_KEY, maintain_order=True)
            .agg(
                pl.col("question", "answer", "canonical_answer", "labels").first(),
                pl.col("sample_answer", "canonical_sample", "mean_logprob"),
            )
        )
        sample_count = pl.col("sample_answer").list.len()
        reason = (
            pl.when(sample_count < MIN_SAMPLES)
            .then(pl.lit(TOO_FEW_SAMPLES))
            .when(sample_count > MAX_SAMPLES)
            .then(pl.lit(TOO_MANY_SAMPLES))
        )
        self.unscored = rows.select(*ANSWER_KEY, reason=reason).drop_nulls("reason")
        self.rows = rows.filter(reason.is_null())
        self.sample_sets = [SampleSet.from_row(row) for row in self.rows.iter_rows(named=True)]
        # The methods between them read about half of all pairs.
        count = sum(int(np.isnan(each.relations[..., ENTAILMENT]).sum()) for each in self.sample_sets) // 2
        firsts = [(each.texts[0], each.texts[1]) for each in self.sample_sets if np.isnan(each.relations[0, 1:2]).any()]
        say_expected_time(self._nli_model, firsts, QUICKER_METHODS, count)

    def classify_all_pairs(self) -> None:
        """Fill in the relations between all texts of each set, while reading few of the pairs.

        A contradiction is taken to hold both ways. Otherwise two texts are related as the first texts of their
        meanings are. The pairs with the answer are always read, so no score depends on which others are asked for.
        """
        self.classify_pairs_with_answer()
        firsts = {sample_set: np.unique(clusters) for sample_set, clusters in self.clusters.items()}
        pairs = [(sample_set, *pair) for sample_set, texts in firsts.items() for pair in combinations(texts, 2)]
        contradictions = {pair for pair in pairs if pair[0].relations[pair[1:]].argmax() == CONTRADICTION}
        self._classify(
            (sample_set, other, one)
            for sample_set, one, other in pairs
            if (sample_set, one, other) not in contradictions
        )
        for sample_set, one, other in contradictions:
            if np.isnan(sample_set.relations[other, one, ENTAILMENT]):
                sample_set.relations[other, one] = sample_set.relations[one, other]
        for sample_set, clusters in self.clusters.items():
            first_of_text = clusters[np.unique(sample_set.text_indices, return_index=True)[1]]
            by_meaning = sample_set.relations[np.ix_(first_of_text, first_of_text)]
            sample_set.relations = np.where(np.isnan(sample_set.relations), by_meaning, sample_set.relations)

    def classify_pairs_with_answer(self) -> None:
        """Fill in the relations, in both directions, between each set's answer and its other texts."""
        pairs: list[TextPair] = []
        for sample_set in self.sample_sets:
            for text in range(len(sample_set.texts)):
                pairs += [(sample_set, 0, text), (sample_set, text, 0)]
        self._classify(pairs)

    @cached_property
    def clusters(self) -> dict[SampleSet, NDArray[np.int64]]:
        """Return the semantic cluster of each member of each set. A cluster is numbered by its first text.

        In each round, a set's first unassigned text starts a cluster. It is joined by every other unassigned text that
        entails it and that it entails.
        """
        cluster_of_text = {sample_set: np.arange(len(sample_set.texts)) for sample_set in self.sample_sets}
        unassigned = {sample_set: list(range(len(sample_set.texts))) for sample_set in self.sample_sets}
        while any(len(texts) > 1 for texts in unassigned.values()):
            pairs = [(sample_set, texts[0], other) for sample_set, texts in unassigned.items() for other in texts[1:]]
            for sample_set, first, other in self._mutually_entailed(pairs):
                cluster_of_text[sample_set][other] = first
                unassigned[sample_set].remove(other)
            unassigned = {sample_set: texts[1:] for sample_set, texts in unassigned.items() if len(texts) > 1}
        return {sample_set: clusters[sample_set.text_indices] for sample_set, clusters in cluster_of_text.items()}

    def _mutually_entailed(self, pairs: list[TextPair]) -> list[TextPair]:
        """Return the pairs whose texts entail each other. The reverse is classified only where the first way holds."""
        self._classify(pairs)
        one_way = [(sample_set, one, other) for sample_set, one, other in pairs if sample_set.entails(one, other)]
        self._classify((sample_set, other, one) for sample_set, one, other in one_way)
        return [(sample_set, one, other) for sample_set, one, other in one_way if sample_set.entails(other, one)]

    def _classify(self, pairs: Iterable[TextPair]) -> None:
        """Run the NLI model on those of the pairs whose relation is not known yet, and store its results."""
        unknown = [
            (sample_set, premise, hypothesis)
            for sample_set, premise, hypothesis in pairs
            if np.isnan(sample_set.relations[premise, hypothesis, ENTAILMENT])
        ]
        texts = [
            (sample_set.texts[premise], sample_set.texts[hypothesis]) for sample_set, premise, hypothesis in unknown
        ]
        results = self._nli_model.relate(texts)
        for (sample_set, premise, hypothesis), probabilities in zip(unknown, results, strict=True):
            sample_set.relations[premise, hypothesis] = probabilities
