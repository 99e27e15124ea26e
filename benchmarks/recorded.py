"""What the benchmarks on a project of recorded answers share: its rows, the product's own fit, and its review queue."""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from calibrant import tables
from calibrant.calibration.calibrator import CrossValidatedModel
from calibrant.calibration.fit_plan import ranks_in_traffic
from calibrant.calibration.fitting import fit_blend
from calibrant.calibration.folds import assign_folds
from calibrant.calibration.prior import Prior, rank_by_prior, shipped_prior
from calibrant.calibration.rows import TRAINING, Rows
from calibrant.config import Calibration
from calibrant.metrics.audit import LABELLED, complete_audit
from calibrant.sql import views
from calibrant.store.warehouse import Warehouse

READ = (tables.EXAMPLES, tables.ANSWERS, tables.EMBEDDINGS, tables.SCORES, tables.GENERATIONS)


def experiments(project: str | Path) -> Iterator[tuple[str, Rows]]:
    """Yield the name and the labelled rows of each experiment of a project that has been run."""
    warehouse = Warehouse(Path(project) / "warehouse")
    for name in warehouse.experiments():
        yield name, Rows.from_tables(*(warehouse.read(table, name) for table in READ)).where(LABELLED)


def fit(training: Rows, traffic: Rows | None = None, prior: Prior | None = None) -> CrossValidatedModel:
    ranking = rank_by_prior(
        traffic if traffic and ranks_in_traffic(training) else training,
        training.methods,
        prior or shipped_prior("answers"),
    )
    return fit_blend(training, assign_folds(training, Calibration().folds, 0), {}, 0, ranking)[0]


def probabilities(fitted: CrossValidatedModel, rows: Rows) -> np.ndarray:
    return fitted.probability_model.apply(rows)["probability"].to_numpy()


def mask_of(indices: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[indices] = True
    return mask


def is_split(rows: Rows, split: str) -> np.ndarray:
    return (rows.frame["split"] == split).to_numpy()


class Traffic:
    """Rows whose labels are hidden until someone asks for them."""

    def __init__(self, rows: Rows, indices: np.ndarray, seed: int) -> None:
        # New ids give each draw its own queue. They are in the order that `Rows` needs.
        ids = pl.Series([f"{seed}-{number:06}" for number in range(len(indices))])
        self.rows = Rows(rows.frame[indices].with_columns(example_id=ids), rows.vectors[indices])
        self.random = np.random.default_rng(seed)
        self.is_labelled = np.zeros(len(indices), bool)
        self.audited = pl.Series([None] * len(indices), dtype=pl.Boolean)

    def label_at_random(self, count: int) -> None:
        self.is_labelled[self.random.choice(np.flatnonzero(~self.is_labelled), count, replace=False)] = True

    def label_from_queue(self, count: int) -> None:
        """Label the top of the real view, under a calibrator that is fitted on the labels so far, if there are any."""
        rows = self.scored() if self.is_labelled.any() else self.seen().frame
        if "probability" not in rows:
            rows = rows.with_columns(probability=pl.lit(None, pl.Float64), unfamiliar=False)
        rows = rows.with_columns(
            experiment=pl.lit("traffic"),
            percentile=pl.lit(None, pl.Float64),
            version=1,
            target_slice=pl.lit(None, pl.String),
        )
        columns = {
            "examples": ["split", "question", "context", "group_id", "system", "file", "timestamp"],
            "answers": ["answer_index", "answer", "correct"],
            "confidences": ["answer_index", "probability", "percentile", "unfamiliar", "version", "target_slice"],
        }
        with duckdb.connect() as database:
            for empty in (tables.LINEAGE, tables.THRESHOLDS, tables.ARRIVALS):
                database.register(empty.name, empty.empty().with_columns(experiment=pl.lit("traffic")))
            for table, names in columns.items():
                database.register(table, rows.select("experiment", "example_id", *names))
            queue = database.sql(next(view.query for view in views() if view.name == "review_queue")).pl().head(count)
        places = rows["example_id"].search_sorted(queue["example_id"])
        self.is_labelled[places.to_numpy()] = True
        self.audited = self.audited.scatter(places, queue["audited"])

    def seen(self) -> Rows:
        """The rows as the product would have them."""
        correct = pl.when(pl.Series(self.is_labelled)).then("correct")
        frame = self.rows.frame.with_columns(correct=correct, audited=self.audited)
        return Rows(complete_audit(frame), self.rows.vectors)

    def fit(self) -> CrossValidatedModel:
        return fit(self.seen().where(TRAINING))

    def scored(self) -> pl.DataFrame:
        """Every row with its probability, which for a training row is out of fold."""
        seen, fitted = self.seen(), self.fit()
        predicted = fitted.probability_model.apply(seen)
        trained_on = seen.frame.select(TRAINING).to_series().arg_true()
        probability = predicted["probability"].scatter(trained_on, fitted.out_of_fold["probability"])
        return seen.frame.with_columns(probability, predicted["unfamiliar"])
