"""`calibrant prune`: delete old versions, unused cache entries and experiments that are no longer configured."""

import shutil
from contextlib import closing

from calibrant.cli.display import print_result
from calibrant.config.project import CONFIG, Project
from calibrant.engines.model_pool import ModelPool
from calibrant.errors import CalibrantError
from calibrant.operations.cache_usage import unused_entries
from calibrant.operations.prune import abandoned_drafts, lock_idle, old_versions, prune_versions, remove_results
from calibrant.steps.experiments import list_experiments
from calibrant.store.warehouse import Warehouse


def prune(project: Project, keep: int, dry_run: bool) -> None:
    warehouse = Warehouse(project.warehouse_path)
    configured = list_experiments(project)
    verb = "Would remove" if dry_run else "Removed"
    with lock_idle(warehouse, [*warehouse.experiments(), *configured.experiments]):
        for name in warehouse.experiments():
            if configured.may_have(name):
                versions = old_versions(warehouse, name, keep)
                if not dry_run:
                    prune_versions(warehouse, name, versions)
                print_result(f"{verb} {len(versions)} old versions of {name}.")
            else:
                if not dry_run:
                    remove_results(warehouse, name)
                print_result(f"{verb} {name}, which is no longer in {CONFIG}.")
        if not dry_run:
            for draft in list(abandoned_drafts(warehouse)):
                shutil.rmtree(draft)

        try:
            unused = unused_entries(project, configured)
        except CalibrantError as error:
            print_result(str(error), "yellow")
            return
        if unused and not dry_run:
            with closing(ModelPool(project)) as model_pool:
                model_pool.cache.discard(unused)
        print_result(f"{verb} {len(unused):,} cache entries that no table rests on.")
