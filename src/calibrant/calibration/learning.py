"""The signals of our calibrator, learnt from whatever the training rows have."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.linear_model import Ridge

from calibrant.calibration.classifiers import Floats
from calibrant.calibration.folds import Folds, Learnt, cross_fit, unlearnt
from calibrant.calibration.neighbors import Reference
from calibrant.calibration.rows import Mask, Rows
from calibrant.calibration.signals import Measure, Neighborhoods, Probe, Shape
from calibrant.calibration.terms import Reading, Terms
from calibrant.datasets.layout import SCORE_PREFIX

SIZES = (5, 20, 100)
RIDGE = 3.0
FEW_LABELS = 5  # with no more, each is chosen often enough to learn what it goes with
NUMERIC_SHARE = 0.9  # of a feature's filled cells. Below it, the feature is a category


def learn_signals(rows: Rows, folds: Folds) -> Iterator[Learnt]:
    frame = rows.frame
    numeric = [name for name in rows.features if _is_numeric(rows, name)]
    texts = ["question", "answer", *(name for name in ("context", "reply") if rows.text(name).count())]
    plain: list[Measure | Shape] = [
        *(Measure.learn(rows, name) for name in (*(SCORE_PREFIX + method for method in rows.methods), *numeric)),
        *(Shape(name=f"the {field}'s form", part=field) for field in texts),
        Shape(name="the answer's form", part="echo"),
        *([Shape(name="the chosen option", part="choice")] if frame["labels"].count() else []),
    ]
    yield from (Learnt(signal, unlearnt(signal.of(rows), folds)) for signal in plain)
    yield _neighborhoods(rows, folds)
    yield learn_probe(rows, folds, "the question's topic", None, embedding=True)
    readings: list[tuple[str, str, Reading]] = [(f"the {field}'s words", field, "words") for field in texts]
    if frame.select(pl.col("labels").list.len().max() <= FEW_LABELS).item():
        readings.append(("the question's words", "question", "words_by_label"))
    categories = ["category", "task", *(name for name in rows.features if name not in numeric)]
    readings += [(name, name, "whole") for name in categories if rows.text(name).n_unique() > 1]
    for name, field, reading in readings:
        terms, matrix = Terms.learn(rows, field, reading)
        if matrix.shape[1]:
            yield learn_probe(rows, folds, name, (terms, matrix))


def learn_probe(
    rows: Rows,
    folds: Folds,
    name: str,
    text: tuple[Terms, Any] | None,
    embedding: bool = False,
    targets: Callable[[Mask], Floats] | None = None,
) -> Learnt:
    """`targets` gives what to learn for some rows, from their labels alone. By default it is the labels."""
    terms, matrix = text or (None, rows.vectors)
    width = matrix.shape[1] if terms else 0
    if terms and embedding:
        matrix = sparse.hstack([matrix, sparse.csr_array(rows.vectors)], "csr")
    correct = rows.correct.astype(matrix.dtype)

    def fit(train: Mask) -> Any:
        return Ridge(RIDGE, tol=1e-3).fit(matrix[train], targets(train) if targets else correct[train])

    whole = fit(np.ones(len(rows), bool))
    probe = Probe(
        name=name,
        terms=terms,
        term_weights=whole.coef_[:width],
        vector_weights=whole.coef_[width:],
        intercept=float(whole.intercept_),
    )
    return Learnt(probe, cross_fit(lambda train, held: fit(train).predict(matrix[held]).clip(0, 1), folds))


def _neighborhoods(rows: Rows, folds: Folds) -> Learnt:
    """One search outside each row's own fold, deep enough that a second fold can be struck from it."""
    groups = rows.frame["group_id"].n_unique()
    signal = Neighborhoods(
        name="similar questions", sizes=[size for size in SIZES if size <= max(groups / 5, SIZES[0])]
    )
    reference = Reference.of(rows, 2 * max(signal.sizes), folds)
    found = reference.search(rows.vectors, folds, exact=False)
    fold_of = reference.groups.astype(np.int8)[found.places]
    return Learnt(signal, np.stack([signal.of(rows, found, fold_of != fold) for fold in range(folds.max() + 1)]))


def _is_numeric(rows: Rows, name: str) -> bool:
    numbers = np.isfinite(rows.number(name)).sum()
    return bool(numbers and numbers >= NUMERIC_SHARE * rows.text(name).count())
