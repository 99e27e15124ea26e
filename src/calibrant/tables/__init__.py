"""Every table, declared once. The write check, the views, Dagster's graph and the docs come from here."""

from calibrant.tables.answers import ANSWERS, EXAMPLES, GENERATIONS, LABEL_SCORES, SCORES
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
from calibrant.tables.hedging import BETAS, HEDGE_LEXICON, HEDGE_RATINGS, REWRITES
from calibrant.tables.metrics import LINEAGE, METRICS
from calibrant.tables.table import ANSWER_KEY, FLAG, INTEGER, NUMBER, NUMBERS, TEXT, TEXTS, TIME, VECTOR, Table
from calibrant.tables.training import DOUBT_SCORES, PPO_RUNS, PPO_STEPS

__all__ = [
    "ABLATIONS", "ANSWERS", "ANSWER_KEY", "ARRIVALS", "BETAS", "CALIBRATORS", "CONFIDENCES", "DOUBT_SCORES", "DRIFT",
    "EMBEDDINGS", "EXAMPLES", "FLAG", "GENERATIONS", "HEDGE_LEXICON", "HEDGE_RATINGS", "HEDGING_TABLES", "INTEGER",
    "LABEL_SCORES", "LINEAGE", "METRICS", "NEIGHBOR_FEATURES", "NUMBER", "NUMBERS", "PIPELINE", "PPO_RUNS", "PPO_STEPS",
    "REWRITES", "SCORES", "TABLES", "TEXT", "TEXTS", "THRESHOLDS", "TIME", "TRAINED_SCORES", "TRAINING_TABLES",
    "VECTOR", "Table",
]  # fmt: skip


# In an order in which they can be built.
PIPELINE = (
    EXAMPLES,
    GENERATIONS,
    ANSWERS,
    LABEL_SCORES,
    SCORES,
    EMBEDDINGS,
    ARRIVALS,
    DRIFT,
    NEIGHBOR_FEATURES,
    CALIBRATORS,
    TRAINED_SCORES,
    CONFIDENCES,
    THRESHOLDS,
    ABLATIONS,
    DOUBT_SCORES,
    METRICS,
)
# Built on request.
TRAINING_TABLES = (PPO_RUNS, PPO_STEPS)
HEDGING_TABLES = (HEDGE_RATINGS, HEDGE_LEXICON, BETAS, REWRITES)
TABLES = {table.name: table for table in (*PIPELINE, *TRAINING_TABLES, *HEDGING_TABLES, LINEAGE)}
