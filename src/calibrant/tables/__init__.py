"""The tables of the core, each declared once. `listing.py` has them all, with those of the features."""

from calibrant.tables.answers import ANSWERS, EXAMPLES, GENERATIONS, LABEL_SCORES, LATE_LABELS, REJECTED_ROWS, SCORES
from calibrant.tables.calibration import (
    ABLATIONS,
    ARRIVALS,
    CALIBRATORS,
    CONFIDENCES,
    DRIFT,
    EMBEDDINGS,
    NEIGHBOR_FEATURES,
    SERVED_ERROR,
    THRESHOLDS,
    TRAINED_SCORES,
)
from calibrant.tables.metrics import ACCURACY, LINEAGE, METRICS
from calibrant.tables.table import ANSWER_KEY, FLAG, INTEGER, NUMBER, NUMBERS, TEXT, TEXTS, TIME, VECTOR, Table

__all__ = [
    "ABLATIONS", "ACCURACY", "ANSWERS", "ANSWER_KEY", "ARRIVALS", "CALIBRATORS", "CONFIDENCES", "DRIFT", "EMBEDDINGS",
    "EXAMPLES", "FLAG", "GENERATIONS", "INTEGER", "LABEL_SCORES", "LATE_LABELS", "LINEAGE", "METRICS",
    "NEIGHBOR_FEATURES", "NUMBER", "NUMBERS", "REJECTED_ROWS", "SCORES", "SERVED_ERROR", "TEXT", "TEXTS", "THRESHOLDS",
    "TIME", "TRAINED_SCORES", "VECTOR", "Table",
]  # fmt: skip
