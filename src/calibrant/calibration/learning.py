"""Choose and fit the signals of Calibrant's own calibrator, according to the columns that the training rows have."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from calibrant.calibration.classifiers import Floats
from calibrant.calibration.folds import FittedSignal, Folds, held_out_pairs, nest, same_for_all_folds
from calibrant.calibration.neighbors import Reference
from calibrant.calibration.prior import Ranking
from calibrant.calibration.ridge import fit_ridges
from calibrant.calibration.rows import KINDS_BY_TEXT, Mask, Rows
from calibrant.calibration.signals import LinearProbe, Neighborhoods, NumericSignal, ScoreByLabel, ShapeSignal
from calibrant.calibration.terms import HashedTfidf, Tokenization
from calibrant.datasets.layout import SCORE_PREFIX
from calibrant.tables.frames import commonest
from calibrant.values.columns import detect_thousands_mark, parse_numbers

NEIGHBORHOOD_SIZES = (5, 20, 100)
MAX_NEIGHBORHOOD_DIVISOR = 5  # apart from the smallest, a neighbourhood spans at most a fifth of the groups
RIDGE_ALPHA = 3.0
MAX_LABELS_FOR_INTERACTIONS = 5  # with more, each label is chosen too rarely to learn which words go with it
MAX_LABELS_WITH_SLOPES, MIN_ROWS_PER_LABEL, MAX_SCORES_BY_LABEL = 8, 15, 2
MIN_NUMERIC_SHARE = 0.9  # of a feature's filled cells. Below it, the feature is a category


def fit_signals(rows: Rows, folds: Folds, reference: Reference) -> Iterator[FittedSignal]:
    """Yield every signal that these rows have the inputs for. `reference` is that of these rows."""
    scores = [SCORE_PREFIX + method for method in rows.methods]
    numeric_features = [name for name in rows.features if _is_numeric(rows, name)]
    categorical_features = [name for name in rows.features if name not in numeric_features]
    text_fields = ["question", "answer"] + [name for name in ("context", "reply") if rows.text(name).count()]

    # These signals do not depend on the labels.
    unsupervised: list[NumericSignal | ShapeSignal] = []
    unsupervised += [NumericSignal.fit(rows, name) for name in scores + numeric_features]
    unsupervised += [ShapeSignal(name=f"the {field}'s form", part=field) for field in text_fields]
    unsupervised.append(ShapeSignal(name="the answer's form", part="echo"))
    if rows.frame["labels"].count():
        unsupervised.append(ShapeSignal(name="the chosen option", part="choice"))
    for signal in unsupervised:
        yield FittedSignal(signal, same_for_all_folds(signal.of(rows), folds))

    # The rest are learnt from the labels, and so are cross-fitted.
    yield _fit_neighborhoods(rows, folds, reference)
    yield fit_linear_probe(rows, folds, "the question's topic", text=None, embedding=True)
    # Each text probe is given by its name, the field that it reads, and how that is split into terms.
    probes: list[tuple[str, str, Tokenization]] = [(f"the {field}'s words", field, "words") for field in text_fields]
    if rows.frame.select(pl.col("labels").list.len().max() <= MAX_LABELS_FOR_INTERACTIONS).item():
        probes.append(("the question's words", "question", "words_by_label"))
    of_claims = "lacking_words" in rows.frame
    if not of_claims:
        probes += [(name, name, "words") for name, kind in KINDS_BY_TEXT.items() if kind in rows.frame["kind"]]
    if rows.frame["predicted_label"].drop_nulls().n_unique() > 1:
        probes.append(("the predicted class", "predicted_label", "whole"))
    if of_claims and rows.text("lacking_words").count():
        probes.append(("the words that the context lacks", "lacking_words", "words"))
    for field in ["category", "task", *categorical_features, *(["field"] if of_claims else [])]:
        if rows.text(field).n_unique() > 1:
            probes.append((field, field, "whole"))
    for name, field, tokenization in probes:
        tfidf, matrix = HashedTfidf.fit_transform(rows, field, tokenization)
        if matrix.shape[1]:
            yield fit_linear_probe(rows, folds, name, (tfidf, matrix))


def fit_scores_by_label(rows: Rows, folds: Folds, ranking: Ranking) -> Iterator[FittedSignal]:
    """Yield the weightiest scores once more for each common class, since a score may mean little for one of them."""
    counts = commonest(rows.frame["predicted_label"])
    labels = counts.filter(pl.col("count") >= MIN_ROWS_PER_LABEL)["value"].head(MAX_LABELS_WITH_SLOPES)
    for index in np.argsort(-ranking.weights, stable=True)[:MAX_SCORES_BY_LABEL] if len(labels) > 1 else ():
        signal = ScoreByLabel(name=ranking.scores[index].name, score=ranking.scores[index], labels=labels.to_list())
        yield FittedSignal(signal, same_for_all_folds(signal.of(rows), folds))


def fit_linear_probe(
    rows: Rows,
    folds: Folds,
    name: str,
    text: tuple[HashedTfidf, Any] | None,
    embedding: bool = False,
    targets: Callable[[Mask], Floats] | None = None,
) -> FittedSignal:
    """Fit a ridge regression that predicts correctness from a text's TF-IDF, the question's embedding, or both.

    `text` is the result of `HashedTfidf.fit_transform`. `targets(train)` may give other targets than the labels for
    the rows in `train`, and must compute them from the labels of those rows alone.
    """
    if text is None:
        tfidf, inputs = None, rows.vectors
        n_terms = 0
    else:
        tfidf, inputs = text
        n_terms = inputs.shape[1]
        if embedding:
            inputs = sparse.hstack([inputs, sparse.csr_array(rows.vectors)], "csr")
    # The fit on all rows comes first, and then one without each pair of folds.
    trains = [np.ones(len(rows), bool), *(~held_out for held_out in held_out_pairs(folds))]
    weights = np.column_stack(trains) * rows.repeat_discounts[:, None]
    labels = np.zeros(weights.shape, np.float32)
    for column, train in enumerate(trains):
        labels[train, column] = targets(train) if targets else rows.correct[train]
    coefficients, intercepts = fit_ridges(inputs, labels, weights, RIDGE_ALPHA)
    predictions = (inputs @ coefficients[:, 1:] + intercepts[1:]).clip(0, 1).T
    probe = LinearProbe(
        name=name,
        terms=tfidf,
        term_weights=coefficients[:n_terms, 0].copy(),
        vector_weights=coefficients[n_terms:, 0].copy(),
        intercept=float(intercepts[0]),
    )
    return FittedSignal(probe, nest(predictions, folds))


def neighborhood_sizes(rows: Rows) -> list[int]:
    max_size = max(rows.frame["group_id"].n_unique() / MAX_NEIGHBORHOOD_DIVISOR, NEIGHBORHOOD_SIZES[0])
    return [size for size in NEIGHBORHOOD_SIZES if size <= max_size]


def _fit_neighborhoods(rows: Rows, folds: Folds, reference: Reference) -> FittedSignal:
    """Cross-fit the nearest-neighbour signal with a single search.

    The search skips each row's own fold and returns twice the neighbours that are needed, so that enough remain when
    those in any second fold are removed.
    """
    signal = Neighborhoods(name="similar questions", sizes=neighborhood_sizes(rows))
    by_fold = Reference.of(rows, 2 * max(signal.sizes), groups=folds).model_copy(update={"index": reference.index})
    neighbors = by_fold.search(rows.vectors, folds, exact=False)
    neighbor_folds = by_fold.groups.astype(np.int8)[neighbors.indices]
    nested = [signal.of(rows, neighbors, allowed=neighbor_folds != fold) for fold in range(folds.max() + 1)]
    return FittedSignal(signal, np.stack(nested))


def _is_numeric(rows: Rows, name: str) -> bool:
    """Return whether enough of a feature's filled cells are numbers for it to be treated as numeric."""
    cells = rows.text(name)
    n_numbers = np.isfinite(parse_numbers(cells, detect_thousands_mark(cells))).sum()
    return bool(n_numbers > 0 and n_numbers >= MIN_NUMERIC_SHARE * cells.count())
