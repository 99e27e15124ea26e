"""Every table, declared once. The check on each write, the SQL views and the docs are derived from here."""

from calibrant.tables.answers import ANSWERS, EXAMPLES, GENERATIONS, LABEL_SCORES, LATE_LABELS, REJECTED_ROWS, SCORES
from calibrant.tables.calibration import (
    ABLATIONS,
    ARRIVALS,
    CALIBRATORS,
    CONFIDENCES,
    DRIFT,
    EMBEDDINGS,
    NEIGHBOR_FEATURES,
    THRESHOLDS,
    TRAINED_SCORES,
)
from calibrant.tables.claims import CLAIM_KEY, CLAIM_SIGNALS, CLAIMS
from calibrant.tables.hedging import BETAS, HEDGE_LEXICON, HEDGE_RATINGS, REWRITES
from calibrant.tables.metrics import ACCURACY, LINEAGE, METRICS
from calibrant.tables.opinions import CASCADE_VERSIONS, CASCADES, OPINIONS
from calibrant.tables.table import ANSWER_KEY, FLAG, INTEGER, NUMBER, NUMBERS, TABLES, TEXT, TEXTS, TIME, VECTOR, Table
from calibrant.tables.training import DOUBT_SCORES, PPO_RUNS, PPO_STEPS

__all__ = [
    "ABLATIONS", "ACCURACY", "ANSWERS", "ANSWER_KEY", "ARRIVALS", "BETAS", "CALIBRATORS", "CASCADES",
    "CASCADE_VERSIONS", "CLAIMS", "CLAIM_KEY", "CLAIM_SIGNALS", "CONFIDENCES", "DOUBT_SCORES", "DRIFT", "EMBEDDINGS",
    "EXAMPLES", "FLAG", "GENERATIONS", "HEDGE_LEXICON", "HEDGE_RATINGS", "INTEGER", "LABEL_SCORES", "LATE_LABELS",
    "LINEAGE", "METRICS", "NEIGHBOR_FEATURES", "NUMBER", "NUMBERS", "OPINIONS", "PPO_RUNS", "PPO_STEPS",
    "REJECTED_ROWS", "REWRITES", "SCORES", "TABLES", "TEXT", "TEXTS", "THRESHOLDS", "TIME", "TRAINED_SCORES", "VECTOR",
    "Table",
]  # fmt: skip
