"""How a calibrator shows itself in a notebook: its figures, and its reliability diagram."""

import html
from collections.abc import Sequence

import numpy as np
import polars as pl
import vl_convert

from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.describing import describe_champion
from calibrant.metrics.headlines import describe_features
from calibrant.metrics.prediction_powered import wilson_interval
from calibrant.report.charts import reliability_diagram, vega_lite_spec
from calibrant.steps.status import describe_threshold
from calibrant.tables import METRICS

SPLITS = {"train": "training rows, out of fold", "test": "test rows"}
TITLES = {"accuracy": "Accuracy", "auroc": "AUROC", "ece": "ECE", "brier": "Brier"}
DIAGRAM_WIDTH = 380


def calibrator_html(fitted: CalibratorVersion, metrics: pl.DataFrame, warnings: Sequence[str]) -> str:
    overall = metrics.filter(pl.col("slice").is_null(), pl.col("n") > 0, pl.col("method") != "published")
    rows = [["Method", "On", "Answers", *TITLES.values()]]
    for (method, split), own in sorted(overall.partition_by("method", "split", as_dict=True).items()):
        figures = {row["metric"]: row for row in own.iter_rows(named=True)}
        cells = [_with_interval(figures[name]) for name in TITLES]
        rows.append([method, SPLITS[split], f"{own['n'][0]:,}", *cells])
    table = "".join(
        "<tr>" + "".join(f"<td style='padding: 2px 8px'>{html.escape(cell)}</td>" for cell in row) + "</tr>"
        for row in rows
    )
    guarantees = [describe_threshold(dict(certificate)) for certificate in fitted.certificates_in_force[:1]]
    of_features = describe_features(lambda table: metrics if table is METRICS else table.empty())
    notes = [*describe_champion(fitted), *guarantees, *of_features, *warnings]
    paragraphs = "".join(f"<p>{html.escape(note)}</p>" for note in notes if note)
    if fitted.is_calibrated:
        spec = vega_lite_spec(reliability_diagram(_bins(fitted), "calibrated"), DIAGRAM_WIDTH)
        paragraphs += f"<p>Reliability on the training rows, out of fold:</p>{vl_convert.vegalite_to_svg(spec)}"
    table = f"<table>{table}</table>" if overall.height else ""
    return f"<div><b>Calibrator, version {fitted.version}</b>{table}{paragraphs}</div>"


def _with_interval(metric: dict[str, float | None]) -> str:
    value, low, high = metric["value"], metric["low"], metric["high"]
    interval = "" if low is None or high is None else f" ({low:.2f} to {high:.2f})"
    return "" if value is None else f"{value:.3f}{interval}"


def _bins(fitted: CalibratorVersion) -> pl.DataFrame:
    record = fitted.training_record
    rows = pl.DataFrame({"confidence": record.out_of_fold["probability"], "accuracy": record.correct})
    bin_low = (pl.col("confidence") * 10).round(9).floor().clip(upper_bound=9) / 10
    bins = rows.group_by(bin_low=bin_low).agg(pl.col("confidence", "accuracy").mean(), n=pl.len()).sort("bin_low")
    low, high = np.array([wilson_interval(*row) for row in bins.select("accuracy", "n").iter_rows()]).T
    return bins.with_columns(bin_high=pl.col("bin_low") + 0.1, accuracy_low=low, accuracy_high=high)
