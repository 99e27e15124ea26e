"""What the labels have bought so far, counting those that no run has read yet, and what the next ones would buy."""

from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from calibrant import tables
from calibrant.calibration.systems import current_systems
from calibrant.datasets.review_labels import ReviewLabel, majority
from calibrant.datasets.sources import name_of
from calibrant.metrics.accuracy import MIN_LABELS, REMEDY, accuracy_lines
from calibrant.metrics.audit import (
    LABELLED,
    MAX_SKIPPED_SHARE,
    trusted_traffic,
    with_judged_rows,
)
from calibrant.steps.experiments import Experiment
from calibrant.steps.loading import is_among
from calibrant.steps.status import describe_target
from calibrant.steps.traffic import UNSETTLED
from calibrant.store.warehouse import Warehouse
from calibrant.tables import ANSWER_KEY, FLAG, TEXT

MARGINS = (20, 15, 10, 7, 5, 3, 2, 1)  # in points, on each side of the accuracy
EXAMPLE_COLUMNS = (
    "example_id", "group_id", "split", "system", "timestamp", "file", "label_file", "weight", "audited", "log_deleted",
)  # fmt: skip


class Milestone(BaseModel):
    labels: int  # about how many more it takes
    reward: str


class Progress(BaseModel):
    labels: int  # that were given on the page
    skipped: int
    has_many_skips: bool  # so many that they widen the interval
    new_labels: int  # that no run has read
    estimate: float | None
    low: float | None
    high: float | None
    reason: str | None  # why there is no estimate, if more than the count of labels stands in its way
    milestone: Milestone | None
    comparison: str | None = None  # in place of the accuracy, where two experiments are compared


class Traffic:
    """The current systems' answers without their texts, as one run left them."""

    def __init__(self, experiment: Experiment, label_file: Path) -> None:
        warehouse = Warehouse(experiment.project.warehouse_path)

        def scan(table: tables.Table) -> pl.LazyFrame:
            return warehouse.scan(table, experiment.name)

        answers = scan(tables.ANSWERS).drop_nulls("answer")
        rows = (
            answers.select(*ANSWER_KEY, "correct", "judge", "status", unclear=UNSETTLED)
            .join(scan(tables.EXAMPLES).select(EXAMPLE_COLUMNS), on="example_id")
            .join(scan(tables.CONFIDENCES).select(*ANSWER_KEY, "probability"), on=ANSWER_KEY, how="left")
            .join(scan(tables.ARRIVALS).select(*ANSWER_KEY, "held_since"), on=ANSWER_KEY, how="left")
            .collect()
        )
        if systems := current_systems(rows):
            rows = rows.filter(pl.col("system").is_in(systems))
        # The page's labels come from its file, in which they may since have been undone.
        from_page = pl.col("label_file").eq_missing(name_of(label_file, experiment.project.root))
        self._rows = rows.with_columns(
            pl.when(~from_page).then("correct"),
            pl.col("group_id").rank("dense"),
            read_correct=pl.when(from_page).then("correct"),
        ).drop("timestamp", "file", "label_file")

        champions = scan(tables.CALIBRATORS).filter(status="champion").select("version")
        targets = scan(tables.THRESHOLDS).filter("in_use", pl.col("slice").is_null()).join(champions, on="version")
        self._target = next(targets.drop_nulls("labels_missing").collect().iter_rows(named=True), None)

    def progress(self, labels: Sequence[ReviewLabel], waiting: Mapping[str, bool]) -> Progress:
        """`waiting` are the answers that nobody has seen, in the queue's order, with whether each is audited."""
        verdicts = _verdicts(labels)
        has_verdict = pl.col("verdict").is_not_null()
        rows = self._rows.join(verdicts, on="example_id", how="left").with_columns(
            correct=pl.coalesce("verdict", "correct"),
            judge=pl.when(has_verdict).then(pl.lit("user")).otherwise("judge"),
            unclear=pl.col("unclear") & ~has_verdict,
            audited=pl.when("audited").then(True).otherwise(pl.coalesce("drawn", "audited")),
        )
        new = rows.filter(pl.col("verdict").ne_missing(pl.col("read_correct")), answer_index=0)
        rows = trusted_traffic(with_judged_rows(rows.filter((pl.col("status") == "ok") | LABELLED)))
        accuracy: dict[str, Any] = next(accuracy_lines(rows, []), {"random_labels": 0})
        has_enough = accuracy["random_labels"] >= MIN_LABELS
        reason = accuracy.get("reason") if has_enough else None
        skips = int(rows["skipped"].sum())
        return Progress(
            labels=verdicts["verdict"].count(),
            skipped=verdicts["verdict"].null_count(),
            has_many_skips=has_enough and skips > MAX_SKIPPED_SHARE * (skips + accuracy["random_labels"]),
            new_labels=new.height,
            estimate=accuracy.get("estimate"),
            low=accuracy.get("low"),
            high=accuracy.get("high"),
            reason=reason and reason.removesuffix(f". {REMEDY}"),
            milestone=self._milestone(accuracy, new, waiting),
        )

    def _milestone(self, accuracy: dict[str, Any], new: pl.DataFrame, waiting: Mapping[str, bool]) -> Milestone | None:
        is_random, count = list(waiting.values()), accuracy["random_labels"]
        if count < MIN_LABELS:
            return _reach(MIN_LABELS - count, is_random, "a first accuracy, and a probability for each answer")
        if self._target:
            # Test rows certify nothing.
            missing = self._target["labels_missing"] - new.filter("audited", pl.col("split") != "test").height
            in_queue = self._rows.filter(is_among(pl.Series(list(waiting), dtype=TEXT)))
            tests = set(in_queue.filter(split="test")["example_id"])
            certifies = [audited and each not in tests for each, audited in waiting.items()]
            return _reach(missing, certifies, f"a guarantee of {describe_target(self._target)}")
        if accuracy.get("estimate") is None:
            return None
        margin = 50 * (accuracy["high"] - accuracy["low"])
        if not (goal := next((each for each in MARGINS if each < margin), None)):
            return None
        # An interval narrows with the square root of its labels.
        missing = ceil(count * (margin / goal) ** 2) - count
        return _reach(missing, is_random, f"the accuracy to within {goal} point{'s' * (goal > 1)}")


def _verdicts(labels: Sequence[ReviewLabel]) -> pl.DataFrame:
    """Return each example's `verdict` by the majority of its reviewers, and whether it was `drawn` at random."""
    schema = {"example_id": TEXT, "reviewer": TEXT, "correct": FLAG, "audited": FLAG}
    rows = pl.DataFrame([(each.id, each.reviewer, each.correct, each.audited) for each in labels], schema, orient="row")
    return (
        rows.unique(["example_id", "reviewer"], keep="last")
        .group_by("example_id")
        .agg(verdict=majority("correct"), drawn=pl.col("audited").any())
    )


def _reach(missing: int, counts: Sequence[bool], reward: str) -> Milestone:
    """Return how far down the queue the last of the `missing` labels that count lies."""
    places = [place for place, does_count in enumerate(counts, 1) if does_count]
    if missing > len(places):
        return Milestone(labels=max(missing, len(counts) + 1), reward=f"{reward}, once more answers have come in")
    return Milestone(labels=places[missing - 1] if missing > 0 else 0, reward=reward)
