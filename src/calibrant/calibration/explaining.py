"""Explain a row's probability by the signals that moved it most and the training questions most similar to it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion, ProbabilityModel
from calibrant.calibration.classifiers import sigmoid
from calibrant.calibration.rows import Rows
from calibrant.datasets.layout import FEATURE_PREFIX, OPINION_PREFIX, SCORE_PREFIX
from calibrant.tables import ANSWER_KEY, FLAG, NUMBER, TEXT

MAX_SHOWN = 5  # signals, and similar questions
NO_GROUP = -1  # a group code that no reference question has
Given = Mapping[str, list[str | None]]  # the rows' cells by field, as the user wrote them
REASONS = {
    "signals": pl.List(pl.Struct({"signal": TEXT, "value": TEXT, "effect": NUMBER})),
    "similar": pl.List(
        pl.Struct({"example_id": TEXT, "question": TEXT, "answer": TEXT, "correct": FLAG, "similarity": NUMBER})
    ),
}


def explain(fitted: CalibratorVersion, rows: Rows, given: Given | None = None) -> pl.DataFrame:
    """Return each row's key, its most influential `signals` and its most `similar` training questions."""
    keys = rows.frame.select(ANSWER_KEY)
    if not len(rows):
        return keys.hstack(pl.DataFrame(schema=REASONS))
    signals = strongest_signals(fitted.probability_model, fitted.probability_model.prepare(rows), given)
    similar = _similar_questions(fitted, rows)
    return keys.hstack(pl.DataFrame({"signals": signals, "similar": similar}, REASONS))


def strongest_signals(model: ProbabilityModel, rows: Rows, given: Given | None = None) -> list[list[dict[str, Any]]]:
    """Return, for each row, the signals with the largest effects.

    A signal's effect is how much higher the probability is than it would be with that signal at its training mean.
    """
    features, column_signals, _ = model.read(rows)
    names = [*dict.fromkeys(column_signals), *model.optional_inputs]
    if not names:
        return [[] for _ in range(len(rows))]
    logits_at_mean = []
    for name in names:
        features_at_mean = np.where(np.equal(column_signals, name), model.typical, features)
        logits_at_mean.append(model.logits(features_at_mean, rows, ignored=name))
    effects = sigmoid(model.logits(features, rows)) - sigmoid(np.array(logits_at_mean))  # shape (n_signals, n_rows)
    values = [given[name] if given and name in given else _display_values(rows, name) for name in names]

    explanations = []
    for row, row_effects in enumerate(effects.T):
        strongest = np.argsort(-abs(row_effects))[:MAX_SHOWN]
        explanations.append(
            [{"signal": names[index], "value": values[index][row], "effect": row_effects[index]} for index in strongest]
        )
    return explanations


def _similar_questions(fitted: CalibratorVersion, rows: Rows) -> list[list[dict[str, Any]]]:
    """Return, for each row, the nearest training questions with their first answer and its label."""
    reference = fitted.probability_model.reference
    reference = reference.model_copy(update={"k": min(MAX_SHOWN, reference.k)})
    # The calibrator skips a row's own group, but a reader should see that the same question has come before.
    neighbors = reference.search(rows.vectors, np.full(len(rows), NO_GROUP))
    record = fitted.training_record
    first_answer_of: dict[str, int] = {}
    for index, example_id in enumerate(record.example_id):
        first_answer_of.setdefault(example_id, index)

    def describe(reference_index: int, similarity: float) -> dict[str, Any]:
        index = first_answer_of[reference.ids[reference_index]]
        return {
            "example_id": record.example_id[index],
            "question": record.question[index],
            "answer": record.answer[index],
            "correct": bool(record.correct[index]),
            "similarity": float(similarity),
        }

    return [
        # A question that has been forgotten has a blank id.
        [
            describe(index, similarity)
            for index, similarity in zip(indices, similarities, strict=True)
            if reference.ids[index]
        ]
        for indices, similarities in zip(neighbors.indices, neighbors.similarities, strict=True)
    ]


def _display_values(rows: Rows, name: str) -> list[str | None]:
    """Return each row's value of a signal as text, or None for a signal that is not one of the row's own columns."""
    if name.startswith(SCORE_PREFIX):
        return [None if np.isnan(value) else f"{value:.4g}" for value in rows.number(name)]
    if name.startswith(OPINION_PREFIX):
        return rows.frame[f"{name}:answer"].to_list() if name in rows.frame else [None] * len(rows)
    if name.startswith(FEATURE_PREFIX) or name in rows.frame:
        return rows.text(name).to_list()
    return [None] * len(rows)
