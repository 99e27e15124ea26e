"""The experiments side by side."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from calibrant.report import charts
from calibrant.report.parts import Figure, Section
from calibrant.report.results import CALIBRATED, Results

METRICS = {"ece": ("ECE", "How far off it is"), "auroc": ("AUROC", "How well it ranks")}


def summary(results: Results) -> dict[str, Any]:
    """All that the comparison needs of one experiment."""
    stages = {"raw": results.raw, "calibrated": CALIBRATED}
    figures = {
        (stage, metric): results.figure(method, metric) for stage, method in stages.items() for metric in METRICS
    }
    return {"name": results.name, **results.outcomes, "figures": figures}


def comparison(summaries: Sequence[dict[str, Any]]) -> Iterator[Section]:
    if len(summaries := [each for each in summaries if each["n"]]) < 2:
        return
    spans = pl.DataFrame(
        [
            {"name": each["name"], "stage": stage, "metric": metric, **{k: row[k] for k in ("value", "low", "high")}}
            for each in summaries
            for (stage, metric), row in each["figures"].items()
        ],
        schema_overrides=dict.fromkeys(("value", "low", "high"), pl.Float64),
    )
    figures = [
        Figure(caption, charts.intervals(rows, title, zero=metric == "ece"))
        for metric, (title, caption) in METRICS.items()
        if (rows := spans.drop_nulls("value").filter(metric=metric)).height
    ]
    guide = "Each is measured on its own rows, with 95% intervals. A harder dataset or a weaker model changes them all."
    table = pl.DataFrame([*map(_line, summaries)], infer_schema_length=None)
    yield Section("How do the experiments compare?", guide, figures, table)


def _line(summary: dict[str, Any]) -> dict[str, Any]:
    figures = {f"{stage} {METRICS[metric][0]}": row["value"] for (stage, metric), row in summary["figures"].items()}
    return {
        "experiment": summary["name"],
        "answers": summary["n"],
        "accuracy": summary["accuracy"],
        **figures,
        "automatic": summary["automatic"],
        "wrong of those": summary["risk"],
    }
