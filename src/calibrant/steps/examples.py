"""The steps that read a dataset's files: its examples, its late labels, and the rows that had to be set aside."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import polars as pl

from calibrant import tables
from calibrant._internal.hashing import digest, digest_file
from calibrant.datasets.forgotten import forgotten_path, read_forgotten
from calibrant.datasets.identity import assign_holdout
from calibrant.datasets.memory import Memory
from calibrant.datasets.parsed import ParsedFiles
from calibrant.datasets.reading import all_files, read_dataset
from calibrant.datasets.rejections import Rejections
from calibrant.steps.checks import examples as checks
from calibrant.steps.experiments import Experiment
from calibrant.steps.recipes import file_hashes, non_defaults
from calibrant.steps.step import StepContext, step

# Later steps read these settings of a dataset. Any other setting, even one added later, rebuilds `examples`.
READ_BY_LATER_STEPS = {
    "judge", "claims", "models", "methods", "second_opinions", "decisions", "recency", "adapter", "platt_from",
    "gateway",
}  # fmt: skip
CODE_VERSION = 11


class SideTables(NamedTuple):
    """What reading the files gives besides the examples."""

    late_labels: pl.DataFrame
    rejected_rows: pl.DataFrame


def _reading_settings(experiment: Experiment) -> dict[str, Any]:
    files = all_files(experiment.project.root, experiment.dataset, experiment.name)
    return {"files": file_hashes(files), **_parsing_settings(experiment)}


def _parsing_settings(experiment: Experiment) -> dict[str, Any]:
    project, dataset = experiment.project, experiment.dataset
    rubric = dataset.task.rubric or {}
    settings = {
        **dataset.model_dump(mode="json", exclude={"path", "task", *READ_BY_LATER_STEPS}, exclude_defaults=True),
        "task": non_defaults(dataset.task, "kind", "instruction", "labels"),
        "rubric": [list(entry) for entry in rubric.items()],  # a list, because its order matters
        "test_share": project.settings.test_share,
        "holdout_share": experiment.holdout_share,
        **non_defaults(project.settings.nightly, "max_rejected_share"),
    }
    forgotten = forgotten_path(project.root, experiment.dataset_name)
    if forgotten.exists():
        settings["forgotten"] = digest_file(forgotten)
    return settings


@step(
    tables.EXAMPLES,
    last_night=[tables.LATE_LABELS],
    settings=_reading_settings,
    code_version=CODE_VERSION,
    checks=[checks.groups_keep_to_one_split],
)
def build_examples(context: StepContext) -> pl.DataFrame:
    experiment = context.experiment
    parsing = _parsing_settings(experiment)
    parsed = ParsedFiles(context.warehouse.memos(experiment.name) / "files", digest([parsing, CODE_VERSION]))
    memory = Memory(
        context.warehouse.scan(tables.EXAMPLES, experiment.name),
        context.stored(tables.LATE_LABELS),
        read_forgotten(experiment.project.root, experiment.dataset_name),
        None if context.is_rehearsal else parsed,
    )
    rejections = Rejections(context.settings.nightly.max_rejected_share, memory.forgotten["example_id"])
    reading = read_dataset(
        experiment.project.root, experiment.dataset, context.settings.test_share, rejections, memory, experiment.name
    )
    experiment.run_cache[SideTables] = SideTables(reading.late_labels, rejections.to_frame())
    context.note = "\n".join(reading.notes) or None
    return assign_holdout(reading.examples, experiment.holdout_share)


def _side_tables(context: StepContext) -> SideTables:
    """Return what this run's reading of the files gave. If `examples` was fresh, they are read now."""
    if SideTables not in context.experiment.run_cache:
        build_examples(context)
        context.note = None
    side_tables: SideTables = context.experiment.run_cache[SideTables]
    return side_tables


@step(
    tables.LATE_LABELS,
    [tables.EXAMPLES],
    settings=_reading_settings,
    code_version=CODE_VERSION,
    checks=[checks.labels_have_rows, checks.reviewers_agree],
    keeps_history=True,
)
def build_late_labels(context: StepContext) -> pl.DataFrame:
    """This comes after `examples`, which is built with the last run's version of this table."""
    return _side_tables(context).late_labels


@step(
    tables.REJECTED_ROWS,
    [tables.EXAMPLES],
    last_night=[tables.LATE_LABELS],
    settings=_reading_settings,
    code_version=CODE_VERSION,
    checks=[checks.rows_taken_in],
)
def build_rejected_rows(context: StepContext) -> pl.DataFrame:
    rejected = _side_tables(context).rejected_rows
    # A row that was set aside before keeps its time, so that it rings the alarm only once.
    earlier = context.stored(tables.REJECTED_ROWS).select("file", "row", "found_at")
    rejected = rejected.join(earlier, on=["file", "row"], how="left", nulls_equal=True)
    return rejected.with_columns(pl.col("found_at").fill_null(datetime.now(UTC)))
