"""`calibrant prune`: delete old versions, unused cache entries, and the results of experiments that are named."""

from collections.abc import Sequence
from contextlib import closing

from calibrant.cli.display import print_result
from calibrant.cli.status import describe_unconfigured
from calibrant.config.project import Project
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError, suggest
from calibrant.operations.cache_usage import unused_entries
from calibrant.operations.prune import lock_idle, old_versions, prune_versions, remove_drafts, remove_results
from calibrant.steps.experiments import list_experiments
from calibrant.store.warehouse import Warehouse


def prune(project: Project, keep: int, dry_run: bool, to_delete: Sequence[str]) -> None:
    """`to_delete` names experiments whose results are to go. Nothing else deletes an experiment's history."""
    warehouse = Warehouse(project.warehouse_path)
    configured = list_experiments(project)
    stored = warehouse.experiments()
    for name in to_delete:
        if name not in stored:
            raise CalibrantError(f"There are no results for {name!r}. {suggest(name, stored)}")
    verb = "Would remove" if dry_run else "Removed"
    with lock_idle(warehouse, [*stored, *configured.experiments]):
        for name in stored:
            if name in to_delete:
                if not dry_run:
                    remove_results(project, name)
                print_result(f"{verb} {name} and its history.")
            elif configured.may_have(name):
                versions = old_versions(warehouse, name, keep)
                if not dry_run:
                    prune_versions(warehouse, name, versions)
                print_result(f"{verb} {len(versions)} old versions of {name}.")
            else:
                print_result(describe_unconfigured(name), "yellow")
        if not dry_run:
            remove_drafts(warehouse)

        try:
            unused = unused_entries(project, configured)
        except CalibrantError as error:
            print_result(str(error), "yellow")
            return
        if unused and not dry_run:
            with closing(ModelPool(project)) as model_pool:
                model_pool.cache.discard(unused)
        print_result(f"{verb} {len(unused):,} cache entries that no table rests on.")
