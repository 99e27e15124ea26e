"""What earlier runs knew about a dataset, and which of their rows must outlast the files that they came from."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from calibrant.config import Dataset
from calibrant.datasets.forgotten import FORGOTTEN_SCHEMA
from calibrant.datasets.identity import HAS_OWN_ID, LOCAL_ID, local_id, with_draws
from calibrant.datasets.parsed import ParsedFiles
from calibrant.datasets.sheet import FILE, ROW
from calibrant.datasets.sources import is_deleted
from calibrant.tables import EXAMPLES, LATE_LABELS

IS_LABELLED = pl.any_horizontal(pl.col("recorded_correct", "gold", "claim_labels", "recorded_spans").is_not_null())
LABEL_COLUMNS = ("recorded_correct", "recorded_grade", "gold", "claim_labels", "recorded_spans", "weight", "audited")
TASK_COLUMNS = ("kind", "task", "instruction", "labels")


@dataclass(frozen=True)
class Memory:
    """The tables of the last run, and the rows that a person has asked to forget. It is empty for a new dataset."""

    examples: pl.LazyFrame = field(default_factory=lambda: EXAMPLES.empty().lazy())
    late_labels: pl.DataFrame = field(default_factory=LATE_LABELS.empty)
    forgotten: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=FORGOTTEN_SCHEMA))
    parsed: ParsedFiles | None = None

    @cached_property
    def ids(self) -> pl.DataFrame:
        """The `example_id` and `file` of each stored example."""
        return self.examples.select("example_id", "file").collect()

    def deleted_files(self, root: Path, dataset: Dataset, listed: Collection[str]) -> list[str]:
        """Return the stored rows' files that are gone. Those that the settings now leave out do not count."""
        stored = pl.concat([self._files("file"), self._files("label_file"), self.late_labels["file"].unique()])
        unlisted = {name for name in stored if name not in listed and not dataset.excludes(name)}
        return [name for name in sorted(unlisted) if is_deleted(root, name)]

    def rows_to_keep(
        self, fresh: pl.DataFrame, dataset: Dataset, deleted: Collection[str], set_aside: Collection[str]
    ) -> pl.DataFrame:
        """Return the stored rows to put before the `fresh` ones, in the same form.

        They are those of files that were sound once and are set aside now, and the labelled rows of deleted logs.
        """
        deleted = list(deleted) if dataset.keep_labelled else []
        if not (deleted or set_aside):
            return fresh.clear()
        # A row may have its label from an earlier log that had the same id.
        is_late_label = pl.col("label_file").is_in(self.late_labels["file"].unique().implode())
        logs = [pl.col("file"), pl.when(is_late_label).then("file").otherwise("label_file")]
        is_kept = pl.any_horizontal(log.is_in(list(set_aside)) | (IS_LABELLED & log.is_in(deleted)) for log in logs)
        kept = self.examples.drop_nulls("file").filter(is_kept).collect()

        excluded = [name for name in self._files("file").append(self._files("label_file")) if dataset.excludes(name)]
        # The stored split may have been drawn by us, and is then drawn again under today's settings.
        split = pl.col("split") if "holdout" in fresh["split"] else pl.col("split").replace("holdout", "train")
        kept = kept.remove(pl.col("file").is_in(excluded)).with_columns(
            pl.when(~pl.col("label_file").is_in(excluded)).then(pl.col(LABEL_COLUMNS)),
            pl.when(dataset.format is not None).then(pl.col(TASK_COLUMNS)).name.keep(),  # else the settings give them
            pl.col("file").alias(FILE),
            (-1 - pl.int_range(pl.len())).alias(ROW),
            local_id(pl.col("example_id"), pl.col("file")).alias(LOCAL_ID),
            pl.lit(True).alias(HAS_OWN_ID),
            split=pl.when(fresh["split"].count() > 0).then(split),
            log_deleted=pl.when(pl.col("file").is_in(deleted)).then(True),
        )
        return self._without_moved(with_draws(kept).select(fresh.columns).cast(fresh.schema), fresh)

    def _without_moved(self, kept: pl.DataFrame, fresh: pl.DataFrame) -> pl.DataFrame:
        """A log whose labelled rows are all in a new file was only renamed or zipped, and they must not count twice."""
        new = fresh.filter(~pl.col(FILE).is_in(self._files("file").implode()))
        content = [LOCAL_ID, "question", "recorded_answer"]
        copies = new.group_by(content).agg(copy_has_label=IS_LABELLED.any())
        kept = kept.join(copies, on=content, how="left", nulls_equal=True, maintain_order="left")
        is_moved = pl.col("copy_has_label").is_not_null().all().over(FILE) & pl.col("log_deleted").is_not_null()
        kept = kept.with_columns(is_moved=is_moved).remove(pl.col("is_moved") & pl.col("copy_has_label"))
        return kept.with_columns(pl.when(~pl.col("is_moved")).then("log_deleted")).select(fresh.columns)

    def _files(self, column: str) -> pl.Series:
        return self.examples.select(pl.col(column).drop_nulls().unique().alias("file")).collect().to_series()
