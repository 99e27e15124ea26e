"""Erase rows from everything that a project stores: tables, cache, calibrators, jobs, logs, labels and report."""

import shutil
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field

import polars as pl

from calibrant import tables
from calibrant.calibration.calibrator import CalibratorVersion
from calibrant.calibration.erasing import without_rows
from calibrant.calibration.migrations import restore_version
from calibrant.calibration.rows import TRAINING
from calibrant.config import Dataset
from calibrant.config.project import Project
from calibrant.datasets.forgotten import add_forgotten, read_forgotten
from calibrant.datasets.identity import local_id, question_hashes
from calibrant.datasets.plain_tables import read_ids
from calibrant.datasets.reading import data_files, read_dataset
from calibrant.datasets.rejections import Rejections
from calibrant.datasets.review_labels import ReviewLabels
from calibrant.datasets.served import ServedFolder
from calibrant.datasets.sources import NoFilesError, name_of
from calibrant.doubt.cross_fitting import fold_jobs
from calibrant.doubt.job import ADAPTER, RESULT, ROWS
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError, suggest
from calibrant.operations.cache_usage import rehearse_stored
from calibrant.operations.prune import lock_idle, remove_drafts
from calibrant.operations.publish import publish
from calibrant.operations.reporting import REPORT, refresh_report
from calibrant.opinions.tables import OPINIONS
from calibrant.steps.experiments import Experiment, list_experiments
from calibrant.steps.rehearsal import RehearsalPool
from calibrant.steps.saved_versions import delete_unlisted_folders, rewrite_versions
from calibrant.store.calibrator_registry import KEPT
from calibrant.store.warehouse import Warehouse
from calibrant.tables import INTEGER, TEXT
from calibrant.tables.listing import TABLES

MIN_SEARCHED_CHARS = 20  # a shorter question, such as "Why?", is also a part of other rows' replies


@dataclass
class Erasure:
    """What `forget` did."""

    rows: int
    served: int = 0
    review_labels: int = 0
    versions: int = 0
    cache_entries: int = 0
    adapters: list[str] = field(default_factory=list)  # folders of adapters that may have been trained on the rows


def forget(project: Project, dataset_name: str, ids: Sequence[str]) -> Erasure:
    """Erase the rows with these ids from all of a dataset's experiments. If it is cut short, it can be run again."""
    warehouse = Warehouse(project.warehouse_path)
    experiments = _stored_experiments(project, dataset_name, warehouse)
    # Every experiment must be idle, because they share the cache and the folders that temporary files are left in.
    with lock_idle(warehouse, [*warehouse.experiments(), *list_experiments(project).experiments]):
        dataset = project.settings.datasets[dataset_name]
        in_logs = _rows_in_logs(project, dataset)
        rows = _find_rows(project, dataset_name, experiments, in_logs, ids)
        # First, so that no later run reads them again, whatever happens next.
        add_forgotten(project.root, dataset_name, rows.with_columns(question_hash=question_hashes(rows["question"])))
        erased = set(rows["example_id"])
        erasure = Erasure(len(erased), cache_entries=_erase_cache_entries(project, experiments, rows))
        for experiment in experiments:
            erasure.adapters += _erase_training_jobs(warehouse, experiment, erased)
            erasure.versions += _erase_from_versions(warehouse, experiment, erased)
            shutil.rmtree(warehouse.memos(experiment.name), ignore_errors=True)  # they hold the parsed logs
            _erase_rejections(warehouse, experiment, in_logs.join(rows, on="example_id", how="semi"))
            _erase_from_tables(warehouse, experiment, erased)
        if dataset.log_served:
            own_ids = rows.filter(_is_served(project, dataset))["local_id"]
            erasure.served = ServedFolder.of(project.root, dataset).erase({*erased, *own_ids})
        configured = list_experiments(project).experiments.values()
        for name in {each.name for each in (*experiments, *configured) if each.dataset_name == dataset_name}:
            erasure.review_labels += ReviewLabels(project.root, name).erase(erased)
        readers = _erase_lent_opinions(warehouse, [experiment.name for experiment in experiments], erased)
        remove_drafts(warehouse, min_age_seconds=0)
    if (warehouse.root / REPORT).exists():
        (warehouse.root / REPORT).unlink()
        refresh_report(project)
    publish(project, [*(experiment.name for experiment in experiments), *readers], erasing=True)
    return erasure


def _stored_experiments(project: Project, dataset_name: str, warehouse: Warehouse) -> list[Experiment]:
    """Return the dataset's experiments that have results, even if their model or their files are gone."""
    if dataset_name not in project.settings.datasets:
        raise CalibrantError(
            f"There is no dataset {dataset_name!r}. {suggest(dataset_name, project.settings.datasets)}"
        )
    configured = list_experiments(project).experiments
    experiments = []
    for name in warehouse.experiments():
        if name in configured:
            if configured[name].dataset_name == dataset_name:
                experiments.append(configured[name])
        elif name == dataset_name or name.startswith(f"{dataset_name}__"):
            model = name.removeprefix(f"{dataset_name}__")
            experiments.append(
                Experiment(name, project, dataset_name, model if model in project.settings.models else None)
            )
    return experiments


def _is_served(project: Project, dataset: Dataset) -> pl.Expr:
    return pl.col("file").str.starts_with(name_of(ServedFolder.of(project.root, dataset).path, project.root) + "/")


def _rows_in_logs(project: Project, dataset: Dataset) -> pl.DataFrame:
    """Return the ids and questions of the plain logs' rows, with their places. A night may have set some aside."""
    found = [pl.DataFrame(schema={"example_id": TEXT, "question": TEXT, "file": TEXT, "row": INTEGER})]
    with suppress(NoFilesError):
        found += [] if dataset.format else read_ids(data_files(project.root, dataset), dataset)
    return pl.concat(found, how="vertical_relaxed").drop_nulls("example_id")


def _find_rows(
    project: Project, dataset_name: str, experiments: Sequence[Experiment], in_logs: pl.DataFrame, ids: Sequence[str]
) -> pl.DataFrame:
    """Return the `example_id`, `local_id` and `question` of the rows, from the tables, the versions or the logs."""
    warehouse = Warehouse(project.warehouse_path)
    forgotten = read_forgotten(project.root, dataset_name).select("example_id", question=pl.lit(""))
    known = [warehouse.read(tables.EXAMPLES, experiment.name) for experiment in experiments]
    for experiment in experiments:
        for path in warehouse.read(tables.CALIBRATORS, experiment.name).filter(KEPT)["path"]:
            if (warehouse.root / path).exists():
                record = restore_version(warehouse.root / path).training_record
                known.append(pl.DataFrame({"example_id": record.example_id, "question": record.question}))
        known.append(warehouse.read(tables.ARRIVALS, experiment.name).select("example_id"))
    known.insert(len(experiments), in_logs)
    labels = [warehouse.read(tables.LATE_LABELS, experiment.name) for experiment in experiments]
    with suppress(CalibrantError):  # the rows may not have been taken in yet, or the logs may be gone
        reading = read_dataset(project.root, project.settings.datasets[dataset_name], 0, Rejections(1))
        known.insert(len(experiments), reading.examples)
        labels.append(reading.late_labels)
    known += [each.select(example_id="id") for each in labels]  # a label may be waiting for its row

    columns = ("example_id", "question", "file")
    rows = pl.concat([tables.EXAMPLES.conform(frame).select(columns) for frame in (*known, forgotten)])
    rows = rows.unique("example_id", keep="first", maintain_order=True).with_columns(
        pl.col("question").fill_null(""), local_id=local_id(pl.col("example_id"), pl.col("file"))
    )
    # With `ids: per_file`, a client knows a served row by its own id.
    if (dataset := project.settings.datasets[dataset_name]).log_served:
        whole_ids = dict(rows.filter(_is_served(project, dataset))["local_id", "example_id"].rows())
        ids = [each if each in rows["example_id"] else whole_ids.get(each, each) for each in ids]
    if unknown := [example_id for example_id in ids if example_id not in rows["example_id"]]:
        raise CalibrantError(
            f"{dataset_name} has no row with the id {unknown[0]!r}, so nothing was erased. "
            "The table examples has each row's example_id."
        )
    # Without ids of their own, a row's repeats have the same content, and cannot be told from it.
    named = rows.filter(pl.col("example_id").is_in(list(ids)))
    return pl.concat([named, rows.join(named, on=["local_id", "question"], how="semi")]).unique("example_id")


def _erase_cache_entries(project: Project, experiments: Sequence[Experiment], rows: pl.DataFrame) -> int:
    """Delete the entries that only these rows need, under any model, and any reply that quotes their questions."""
    warehouse = Warehouse(project.warehouse_path)
    is_erased = pl.col("example_id").is_in(rows["example_id"].implode())

    def keys_needed(is_wanted: pl.Expr) -> set[str]:
        with closing(RehearsalPool(project)) as model_pool:
            for experiment in experiments:
                if warehouse.read(tables.EXAMPLES, experiment.name).filter(is_wanted).height:
                    rehearse_stored(experiment, warehouse, model_pool, is_wanted)
            return {key for _space, key in model_pool.cache.looked_up}

    keys = keys_needed(is_erased) - keys_needed(~is_erased)
    questions = [question for question in rows["question"].unique() if len(question) >= MIN_SEARCHED_CHARS]
    with closing(ModelPool(project)) as model_pool:
        cache = model_pool.cache
        entries = {(space, key) for space, key in cache.entries() if key in keys} | set(
            cache.entries_quoting(questions)
        )
        cache.discard(entries)
    return len(entries)


def _erase_training_jobs(warehouse: Warehouse, experiment: Experiment, ids: Collection[str]) -> list[str]:
    """Delete the token ids of the jobs that had the rows, and return the folders of their finished adapters."""
    labelled = warehouse.read(tables.ANSWERS, experiment.name).join(
        warehouse.read(tables.EXAMPLES, experiment.name), on="example_id"
    )
    may_be_trained_on = not set(labelled.filter(TRAINING)["example_id"]).isdisjoint(ids)
    adapters = []
    for folder in sorted(warehouse.training_jobs(experiment.name).glob("[!.]*")):
        # A job of an earlier release, or one that has lost its rows to an earlier erasure, does not say which it had.
        job_rows = pl.read_parquet(folder / ROWS, glob=False) if (folder / ROWS).exists() else pl.DataFrame()
        had_rows = not set(job_rows["example_id"]).isdisjoint(ids) if "example_id" in job_rows else may_be_trained_on
        if not had_rows:
            continue
        jobs = [folder, *fold_jobs(folder)]
        if all((job / RESULT).exists() for job in jobs):
            for job in jobs:
                (job / ROWS).unlink(missing_ok=True)
            adapters += [str(job / ADAPTER) for job in jobs]
        else:
            shutil.rmtree(folder)
    return adapters


def _erase_from_versions(warehouse: Warehouse, experiment: Experiment, ids: Collection[str]) -> int:
    def erase(version: CalibratorVersion) -> CalibratorVersion | None:
        fitted_on = {each for part in (version, *version.parts.values()) for each in part.training_record.example_id}
        return None if fitted_on.isdisjoint(ids) else without_rows(version, ids)

    before = warehouse.read(tables.CALIBRATORS, experiment.name)
    after = rewrite_versions(warehouse, experiment.name, before, erase)
    count = int((before["path"] != after["path"]).sum())
    if count:
        warehouse.amend(tables.CALIBRATORS, experiment.name, after, "forget", f"A person erased {len(ids):,} rows.")
    delete_unlisted_folders(warehouse, experiment.name, after)
    return count


def _erase_lent_opinions(warehouse: Warehouse, sources: Sequence[str], ids: Collection[str]) -> list[str]:
    """Erase the rows' answers where other experiments hold them as second opinions, and return those experiments."""
    is_erased = (pl.col("source").is_in(sources) & pl.col("source_id").is_in(list(ids))).fill_null(False)
    readers = []
    for name in warehouse.experiments():
        opinions = warehouse.read(OPINIONS, name)
        if opinions.filter(is_erased).height:
            warehouse.amend(OPINIONS, name, opinions.filter(~is_erased), "forget", None)
            readers.append(name)
    return readers


def _erase_rejections(warehouse: Warehouse, experiment: Experiment, places: pl.DataFrame) -> None:
    """A reason quotes the bad cell. That of a whole file quotes one of its rows, and the next run gives it anew."""
    rejected = warehouse.read(tables.REJECTED_ROWS, experiment.name)
    is_their_file = pl.col("row").is_null() & pl.col("file").is_in(places["file"].implode())
    kept = rejected.remove(is_their_file).join(places, on=["file", "row"], how="anti")
    if kept.height < rejected.height:
        warehouse.amend(tables.REJECTED_ROWS, experiment.name, kept, "forget", None)


def _erase_from_tables(warehouse: Warehouse, experiment: Experiment, ids: Collection[str]) -> None:
    """`examples` goes last, since it tells a second attempt what to erase."""
    with_ids = [table for table in TABLES.values() if "example_id" in table.schema]
    for table in sorted(with_ids, key=lambda table: table is tables.EXAMPLES):
        frame = warehouse.read(table, experiment.name)
        id_columns = ["example_id", "id"] if table is tables.LATE_LABELS else ["example_id"]
        kept = frame.remove(pl.any_horizontal(pl.col(id_columns).is_in(list(ids))))
        if kept.height < frame.height:
            warehouse.amend(table, experiment.name, kept, "forget", None)
