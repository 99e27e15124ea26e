"""TF-IDF features of a text field. Terms are hashed, so that no vocabulary of the user's words has to be saved."""

import re
from array import array
from itertools import pairwise
from typing import Any, Literal

import mmh3
import numpy as np
import polars as pl

from calibrant.calibration.rows import KINDS_BY_TEXT, Rows
from calibrant.calibration.saved import Array, Saved

WORD_OR_MARK = re.compile(r"\w+|[^\w\s]")
N_BUCKETS = 2**22
MAX_TEXT_CHARS = 2000
MAX_TERMS = 200_000
LABEL_STRIDE = 7919  # any prime that shifts each label's terms to buckets of their own

# How a text is split into terms:
# - `words`: words and pairs of adjacent words
# - `words_by_label`: the same, but a term counts as a different one for each label that the answer may choose
# - `whole`: the whole cell is one term, which one-hot encodes a category
Tokenization = Literal["words", "words_by_label", "whole"]


class HashedTfidf(Saved):
    """A fitted TF-IDF vectorizer for one field, with sublinear term frequency, smoothed IDF and L2 normalisation."""

    field: str
    tokenization: Tokenization
    buckets: Array  # the sorted hashes of the terms that occur in more than one training row
    idf: Array

    @classmethod
    def fit_transform(cls, rows: Rows, field: str, tokenization: Tokenization) -> tuple["HashedTfidf", Any]:
        """Learn the terms and their IDF from the rows, and return the vectorizer with the rows' sparse matrix."""
        counts = _count_terms(rows, field, tokenization)
        buckets, document_frequency = np.unique_counts(counts.indices)
        n_terms = min((document_frequency > 1).sum(), MAX_TERMS)
        most_frequent = np.sort(np.argsort(-document_frequency, stable=True)[:n_terms])
        idf = 1 + np.log((1 + len(rows)) / (1 + document_frequency[most_frequent]))
        tfidf = cls(field=field, tokenization=tokenization, buckets=buckets[most_frequent], idf=idf.astype(np.float32))
        return tfidf, tfidf._weight(counts)

    def transform(self, rows: Rows) -> Any:
        """Return the rows' sparse TF-IDF matrix, of shape (n_rows, n_terms)."""
        return self._weight(_count_terms(rows, self.field, self.tokenization))

    def _weight(self, counts: Any) -> Any:
        """Turn a CSR matrix of counts by hash bucket into TF-IDF by term. Terms that were not learnt are dropped."""
        from scipy.sparse import csr_array

        # Each of these arrays has one entry for each nonzero count.
        n_rows = counts.shape[0]
        row_indices = np.repeat(np.arange(n_rows), np.diff(counts.indptr))
        term_indices = np.searchsorted(self.buckets, counts.indices)
        in_range = term_indices < len(self.buckets)
        is_known = np.zeros_like(in_range)
        is_known[in_range] = self.buckets[term_indices[in_range]] == counts.indices[in_range]

        row_indices = row_indices[is_known]
        term_indices = term_indices[is_known]
        values = (1 + np.log(counts.data[is_known])) * self.idf[term_indices]
        row_norms = np.sqrt(np.bincount(row_indices, values**2))
        values /= row_norms[row_indices]
        return csr_array((values, (row_indices, term_indices)), shape=(n_rows, len(self.buckets)))


def _count_terms(rows: Rows, field: str, tokenization: Tokenization) -> Any:
    """Return a CSR matrix of term counts, of shape (n_rows, N_BUCKETS)."""
    most = None if field in KINDS_BY_TEXT else MAX_TEXT_CHARS  # a kind's own text has a limit of its own
    texts = [(text or "")[:most] for text in rows.text(field)]
    if tokenization != "words_by_label":
        return hash_terms(texts, whole=tokenization == "whole")
    counts = hash_terms(texts, whole=False)
    row_labels = rows.chosen_index.fill_null(-1).cast(pl.Int32).to_numpy()
    term_labels = np.repeat(row_labels, np.diff(counts.indptr))
    counts.indices = (counts.indices + LABEL_STRIDE * (term_labels + 1)) % N_BUCKETS
    return counts


def hash_terms(texts: list[str], whole: bool) -> Any:
    """Return a CSR matrix that counts each text's words and pairs of words, or with `whole` the text as one term.

    The result is that of scikit-learn's `HashingVectorizer`, which a service would take a second to import.
    """
    from scipy.sparse import csr_array

    buckets = array("i")  # a list would take ten times the memory, which long runs make felt
    row_ends = [0]
    for text in map(str.lower, texts):
        if whole:
            terms = [text] if text else []
        else:
            words = WORD_OR_MARK.findall(text)
            terms = [*words, *map(" ".join, pairwise(words))]
        buckets.extend([abs(mmh3.hash(term)) % N_BUCKETS for term in terms])
        row_ends.append(len(buckets))
    layout = (np.ones(len(buckets)), np.array(buckets, np.int32), np.array(row_ends, np.int32))
    counts = csr_array(layout, shape=(len(texts), N_BUCKETS))
    counts.sum_duplicates()
    return counts
