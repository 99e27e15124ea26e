"""Why a row got its probability: the signals that moved it most, and the past questions most like it."""

from typing import Any

import numpy as np
import polars as pl

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.classifiers import sigmoid
from calibrant.calibration.rows import Rows
from calibrant.datasets.layout import FEATURE_PREFIX, SCORE_PREFIX
from calibrant.tables import ANSWER_KEY, FLAG, NUMBER, TEXT

SHOWN = 5
REASONS = {
    "signals": pl.List(pl.Struct({"signal": TEXT, "value": TEXT, "effect": NUMBER})),
    "similar": pl.List(
        pl.Struct({"example_id": TEXT, "question": TEXT, "answer": TEXT, "correct": FLAG, "similarity": NUMBER})
    ),
}


def explain(fitted: CalibratorVersion, rows: Rows) -> pl.DataFrame:
    """A signal's effect is how much higher the probability is than it would be if that signal were typical."""
    keys = rows.frame.select(ANSWER_KEY)
    if not len(rows):
        return keys.hstack(pl.DataFrame(schema=REASONS))
    predictor, past = fitted.probability_model, fitted.training_record
    features, owners, _ = predictor.read(rows)
    names = list(dict.fromkeys(owners))
    usual = [predictor.blend.logits(np.where(np.equal(owners, name), predictor.typical, features)) for name in names]
    effects = (sigmoid(predictor.blend.logits(features)) - sigmoid(np.array(usual))).T
    values = [_values(rows, name) for name in names]
    signals = [
        [{"signal": names[at], "value": values[at][row], "effect": each[at]} for at in np.argsort(-abs(each))[:SHOWN]]
        for row, each in enumerate(effects)
    ]
    # Unlike the calibrator, a reader is shown the same question if it has come before.
    reference = predictor.reference.model_copy(update={"k": min(SHOWN, predictor.reference.k)})
    found = reference.search(rows.vectors, np.full(len(rows), -1))
    first = {example_id: at for at, example_id in reversed(list(enumerate(past.example_id)))}

    def recalled(place: int, similarity: float) -> dict[str, Any]:
        at = first[reference.ids[place]]
        shown = {"example_id": past.example_id[at], "question": past.question[at], "answer": past.answer[at]}
        return {**shown, "correct": bool(past.correct[at]), "similarity": float(similarity)}

    similar = [[*map(recalled, *row)] for row in zip(found.places, found.similarities, strict=True)]
    return keys.hstack(pl.DataFrame({"signals": signals, "similar": similar}, REASONS))


def _values(rows: Rows, name: str) -> list[str | None]:
    """As the row gave it, for a signal that is one of its columns."""
    if name.startswith(SCORE_PREFIX):
        return [None if np.isnan(value) else f"{value:.4g}" for value in rows.number(name)]
    is_column = name.startswith(FEATURE_PREFIX) or name in rows.frame
    return rows.text(name).to_list() if is_column else [None] * len(rows)
