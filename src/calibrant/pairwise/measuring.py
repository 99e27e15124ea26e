"""Measure a pairwise judge from its verdicts in both orders."""

import re
from typing import Any

import numpy as np
import polars as pl

from calibrant.answers.choice import verdicts_of
from calibrant.answers.kind import Row
from calibrant.metrics.accuracy import accuracy_lines
from calibrant.metrics.intervals import mean_with_interval
from calibrant.pairwise.tables import PAIRWISE
from calibrant.tables import NUMBER, TEXT

TIE = re.compile(r"(?i)\b(?:tie[ds]?|draw|equal|same|both|neither|none)\b|=|^0$")
NO_SIDES = "the labels are not two sides and ties. List them in task.labels, the first response's first"
# What each verdict gives the first response: 1, 0, or half for a tie.
POINTS = {"first": TEXT, "vote": NUMBER, "swapped_vote": NUMBER, "truth": NUMBER}


def measure_pairwise(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    """`rows` are answers as `accuracy_lines` takes them, with their `answer`, `answer_swapped`, `gold` and choices."""
    points = pl.DataFrame(list(map(_points, rows.iter_rows(named=True))), POINTS, orient="row")
    rows = rows.hstack(points).drop_nulls("vote")
    both = rows.drop_nulls("swapped_vote")
    if both.is_empty():
        return PAIRWISE.conform(pl.DataFrame({"metric": "win_rate", "n": 0, "reason": NO_SIDES}))
    vote, swapped, first = pl.col("vote"), pl.col("swapped_vote"), {"label": rows["first"][0]}
    rows = rows.with_columns(probability=pl.mean_horizontal(vote, swapped))
    # The same estimate as that of accuracy, with a win for a right answer, and the judge's votes for the probability.
    as_wins = rows.with_columns(
        correct=pl.when(pl.col("correct").is_not_null()).then("truth"),
        unclear=pl.col("unclear") | (pl.col("correct").is_not_null() & pl.col("truth").is_null()),
    )
    line = next(accuracy_lines(as_wins, []))
    corrected = {"value": line.get("estimate"), "n": line["random_labels"], "reason": line.get("reason")}
    figures = [
        {"metric": "consistency", **_mean(both, vote == swapped, seed)},
        # In the other order the second response is shown first, so its points are those of the first position.
        {"metric": "position_bias", **_mean(both, (vote - swapped) / 2, seed)},
        {"metric": "judged_win_rate", **first, **_mean(rows, pl.col("probability"), seed)},
        {"metric": "win_rate", **first, **corrected} | (line if corrected["value"] is not None else {}),
    ]
    return pl.DataFrame(figures, PAIRWISE.schema)


def _points(row: Row) -> tuple[str | None, float | None, float | None, float | None]:
    labels = row["labels"] or []
    texts = row["options"] if row["options"] and len(labels) > 2 else labels
    sides = [label for label, text in zip(labels, texts, strict=True) if len(labels) == 2 or not _is_tie(text)]
    if len(sides) != 2:
        return None, None, None, None
    points = dict.fromkeys(labels, 0.5) | {sides[0]: 1.0, sides[1]: 0.0}
    vote, swapped = (points.get(verdict) for verdict in verdicts_of(row))
    if row["gold"] and row["judge"] != "user":
        return sides[0], vote, swapped, points.get(row["gold"][0])
    if row["correct"] or vote is None:
        return sides[0], vote, swapped, vote
    # Without a gold, a wrong verdict tells the right one only if there is no third.
    truth = points.get(row["gold"][0]) if row["gold"] else 1 - vote if len(labels) == 2 else None
    return sides[0], vote, swapped, truth


def _is_tie(text: str) -> bool:
    return len(text) < 30 and bool(TIE.search(text))  # a longer option is a response


def _mean(rows: pl.DataFrame, value: pl.Expr, seed: int) -> dict[str, Any]:
    values = rows.select(value.cast(NUMBER)).to_series().to_numpy()
    mean, low, high = mean_with_interval(values, rows["group_id"].rank("dense").to_numpy(), np.ones(len(values)), seed)
    return {"value": mean, "low": low, "high": high, "n": len(values)}
