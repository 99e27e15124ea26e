"""Rows for a calibrator, without a project around them."""

import numpy as np
import polars as pl

from calibrant.calibration.fitting import fit_blend
from calibrant.calibration.folds import assign_folds
from calibrant.calibration.prior import rank_by_prior, shipped_prior
from calibrant.calibration.rows import Rows
from calibrant.tables import EXAMPLES


def make_rows(correct, scores, vectors=None, groups=None, **columns):
    ids = [f"{n:05}" for n in range(len(correct))]
    given = {"example_id": ids, "group_id": ids if groups is None else groups.astype(str), "split": "train"}
    given = pl.DataFrame({**given, "question": "Q?", "kind": "short_answer", "task": "t", **columns})
    frame = EXAMPLES.conform(given).with_columns(
        answer_index=0,
        predicted_label=pl.lit(None, pl.String),
        answer=pl.lit("a"),
        status=pl.lit("ok"),
        correct=correct,
        score_s=scores,
    )
    frame = frame.hstack(given.select(name for name in columns if name not in frame))
    vectors = np.random.default_rng(1).normal(size=(len(ids), 8)) if vectors is None else vectors
    return Rows(frame, (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32))


def blend(rows):
    return fit_with_design(rows)[0]


def fit_with_design(rows):
    return fit_blend(rows, assign_folds(rows, 5, 0), {}, 0, rank_by_prior(rows, rows.methods, shipped_prior("answers")))


def chances(fit, rows):
    return fit.probability_model.apply(rows)["probability"].to_numpy()
