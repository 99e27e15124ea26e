"""`calibrant prune` and `calibrant remove`."""

import shutil
from contextlib import ExitStack, closing

from filelock import Timeout

from calibrant import tables
from calibrant.cli.display import print_result
from calibrant.config.project import CONFIG, Project
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError, suggest
from calibrant.operations.cache_usage import unused_entries
from calibrant.operations.prune import abandoned_drafts, old_versions, prune_versions, remove_results
from calibrant.operations.scaffolding import editing_config
from calibrant.steps.experiments import ExperimentList, list_experiments
from calibrant.steps.freshness import stale_tables
from calibrant.store.warehouse import Warehouse

PAID_FOR = (tables.SCORES.name, tables.EMBEDDINGS.name, tables.DOUBT_SCORES.name)


def prune(project: Project, keep: int, dry_run: bool) -> None:
    warehouse, listing = Warehouse(project.warehouse_path), list_experiments(project)
    verb = "Would remove" if dry_run else "Removed"
    with _idle(warehouse, {*warehouse.experiments(), *listing.experiments}):
        for name in warehouse.experiments():
            versions = old_versions(warehouse, name, keep)
            if not listing.may_have(name):
                if not dry_run:
                    remove_results(warehouse, name)
                print_result(f"{verb} {name}, which is no longer in {CONFIG}.")
                continue
            if not dry_run:
                prune_versions(warehouse, name, versions)
            print_result(f"{verb} {len(versions)} old versions of {name}.")
        if not dry_run:
            for draft in list(abandoned_drafts(warehouse)):
                shutil.rmtree(draft)
        if behind := _behind(listing, warehouse):
            print_result(
                f"The cache is left alone until {', '.join(behind)} is up to date. Run `calibrant run` first.", "yellow"
            )
            return
        unused = unused_entries(project, listing.experiments.values())
        if unused and not dry_run:
            with closing(ModelPool(project)) as model_pool:
                model_pool.cache.discard(unused)
        print_result(f"{verb} {len(unused):,} cache entries that no table rests on.")


def remove(project: Project, name: str) -> None:
    """Take a dataset, or one of its experiments, out of the settings and the warehouse."""
    warehouse, listing = Warehouse(project.warehouse_path), list_experiments(project)
    known = dict.fromkeys([*project.settings.datasets, *listing.experiments, *warehouse.experiments()])
    if name not in known:
        raise CalibrantError(f"There is no dataset or experiment {name!r}. {suggest(name, known)}")
    doomed = [name, *(f"{name}__{model}" for model in project.settings.models if name in project.settings.datasets)]
    others = {each.name for each in listing.experiments.values() if name not in (each.name, each.dataset_name)}
    doomed = [each for each in doomed if each not in others and each in warehouse.experiments()]
    with _idle(warehouse, set(doomed)):
        with editing_config(project.root) as document:
            if name in project.settings.datasets:
                del document["datasets"][name]
            elif experiment := listing.experiments.get(name):
                siblings = [
                    each.model_name for each in listing.of_dataset(experiment.dataset_name) if each != experiment
                ]
                document["datasets"][experiment.dataset_name]["models"] = siblings
                if not siblings:
                    del document["datasets"][experiment.dataset_name]
        for each in doomed:
            remove_results(warehouse, each)
    print_result(
        f"Removed {name} and its results. Its data files are untouched, and its replies stay until `calibrant prune`."
    )


def _behind(listing: ExperimentList, warehouse: Warehouse) -> list[str]:
    stale = [name for name, each in listing.experiments.items() if stale_tables(each, warehouse).keys() & PAID_FOR]
    return [*listing.problems, *stale]


def _idle(warehouse: Warehouse, experiments: set[str]) -> ExitStack:
    with ExitStack() as locks:
        for name in sorted(experiments):
            try:
                locks.enter_context(warehouse.lock(name).acquire(blocking=False))
            except Timeout:
                raise CalibrantError(f"{name} is running. Try again when it has finished.") from None
        return locks.pop_all()
