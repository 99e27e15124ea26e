"""What earlier runs knew about a dataset, and which of their rows must outlast the files that they came from."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from calibrant.datasets.forgotten import FORGOTTEN_SCHEMA
from calibrant.datasets.identity import HAS_OWN_ID, LOCAL_ID, local_id
from calibrant.datasets.parsed import ParsedFiles
from calibrant.datasets.sheet import FILE, ROW
from calibrant.tables import EXAMPLES, LATE_LABELS

IS_LABELLED = pl.any_horizontal(pl.col("recorded_correct", "gold", "claim_labels", "recorded_spans").is_not_null())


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

    def rows_to_keep(
        self, fresh: pl.DataFrame, files: Collection[str], set_aside: Collection[str], keep_labelled: bool
    ) -> pl.DataFrame:
        """Return the stored rows to put before the `fresh` ones, in the same form.

        They are those of files that were sound once and are set aside now, and with `keep_labelled`, the labelled
        rows of files that are gone.
        """
        # A row may have its label from an earlier log that had the same id.
        is_late_label = pl.col("label_file").is_in(self.late_labels["file"].unique().implode())
        logs = [pl.col("file"), pl.when(is_late_label).then("file").otherwise("label_file")]
        is_kept = pl.any_horizontal(log.is_in(list(set_aside)) for log in logs)
        if keep_labelled:
            is_kept |= IS_LABELLED & pl.any_horizontal(~log.is_in(list(files)) for log in logs)
        # The stored split may have been drawn by us, and is then drawn again under today's settings.
        split = pl.col("split") if "holdout" in fresh["split"] else pl.col("split").replace("holdout", "train")
        kept = (
            self.examples.drop_nulls("file")
            .filter(is_kept if set_aside or keep_labelled else False)
            .collect()
            .with_columns(
                pl.col("file").alias(FILE),
                (-1 - pl.int_range(pl.len())).alias(ROW),
                local_id(pl.col("example_id"), pl.col("file")).alias(LOCAL_ID),
                pl.lit(True).alias(HAS_OWN_ID),
                split=pl.when(fresh["split"].count() > 0).then(split),
            )
        )
        return kept.select(fresh.columns).cast(fresh.schema)
