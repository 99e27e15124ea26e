"""Thousands separators and decimal commas in the user's own numeric features."""

import json

import numpy as np
import polars as pl
import pytest

import calibrant
from calibrant.calibration.folds import assign_folds
from calibrant.calibration.learning import fit_signals
from calibrant.calibration.neighbors import Reference
from calibrant.calibration.rows import Rows
from calibrant.calibration.saved import MANIFEST, restore, save
from calibrant.calibration.signals import MISSING, VALUE, NumericSignal
from support.data import recorded
from support.rows import make_rows


def rows_with(cells):
    rows = make_rows(np.arange(len(cells)) % 2 == 0, np.zeros(len(cells)))
    features = pl.Series([{"size": cell} for cell in cells], dtype=rows.frame.schema["features"])
    return Rows(rows.frame.with_columns(features=features), rows.vectors)


def fit(cells):
    return NumericSignal.fit(rows_with(cells), "feature_size")


def read(signal, cells):
    return [None if row[MISSING] else row[VALUE] for row in signal.of(rows_with(cells))]


@pytest.mark.parametrize(
    "column",
    [
        {"1,200": 1200, "950": 950},
        {"1,200": 1200, "0.5": 0.5, "1.125": 1.125, "-12,345.5": -12345.5},
        {"1,200,000": 1200000, "1,20,000": 120000, "1,200": 1200},
        {"1.200": 1200, "950": 950},
        {"1.200": 1200, "0,5": 0.5, "1,125": 1.125, "12.345,5": 12345.5},
        {"1.200.000": 1200000, "1.200": 1200, "1,125": 1.125},
        {"1 200": 1200, "1\N{NO-BREAK SPACE}300,5": 1300.5, "1\N{NARROW NO-BREAK SPACE}400": 1400, "1,125": 1.125},
        {"1'200": 1200, "1’300.50": 1300.5, "950": 950},
        {"1,200": 1.2, "0,950": 0.95},
        {"1,200": 1.2, "12,5 %": 12.5},
        {"1.200": 1.2, "2.345": 2.345, "3": 3},
        {"1.200": 1.2, "950": 950, "0.5": 0.5},
        {"1.200": 1.2, "950": 950, "1300": 1300},
        {"1,125": 1.125, "0,5": 0.5, "2.125": 2.125, "0.25": 0.25},
        {"1e-05": 1e-05, "7": 7, "1,2,3": None, "12 34": None, "many": None, "inf": None, None: None},
    ],
    ids=str,
)
def test_a_column_is_read_as_a_whole_and_a_lone_row_in_the_same_way(column):
    signal = fit(list(column))
    assert read(signal, list(column)) == list(column.values())
    assert [read(signal, [cell])[0] for cell in column] == list(column.values())


def test_a_new_row_may_have_a_separator_that_no_training_row_had():
    assert read(fit(["5", "950", "2000"]), ["1,200", "1 200", "5,5"]) == [1200, 1200, 5.5]
    # A float from Python or JSON always has a decimal point, whatever the training file had.
    assert read(fit(["0,5", "2000,5"]), ["1.125"]) == [1.125]


def test_a_column_of_large_numbers_is_not_taken_for_a_category():
    rows = rows_with([f"{1_000_000 + 1000 * n:,}" for n in range(40)])
    signals = {signal.name: signal for signal, _ in fit_signals(rows, assign_folds(rows, 3, 0), Reference.of(rows, 5))}
    assert isinstance(signals["feature_size"], NumericSignal)


def test_a_signal_saved_without_the_decision_reads_numbers_as_it_was_fitted(tmp_path):
    folder = tmp_path / "signal"
    save(fit(["1", "1,200", "5000"]), folder)
    assert read(restore(NumericSignal, folder), ["1,200"]) == [1200]
    manifest = json.loads((folder / MANIFEST).read_text())
    del manifest["thousands_mark"]
    (folder / MANIFEST).write_text(json.dumps(manifest))
    assert read(restore(NumericSignal, folder), ["1,200", "1 200", "1,200.5", "7 %"]) == [1.2, None, None, 7]


def test_a_served_row_is_read_as_the_training_rows_were(project):
    sizes = np.random.default_rng(0).integers(2000, size=200)
    rows = recorded(200).with_columns(feature_size=pl.Series([f"{size:,}" for size in sizes]), correct=sizes > 700)
    rows.write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}})
    project.ok("run")
    calibrator = calibrant.load(project.root, "logs")
    row = {"question": "Q?", "answer": "A", "score_stated": 0.6}
    grouped, plain, small = (
        calibrator.predict([row | {"feature_size": size}])["probability"].item() for size in ("1,200", 1200, 1.2)
    )
    assert grouped == plain > 0.5 > small
