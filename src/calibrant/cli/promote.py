"""`calibrant rollback` and `calibrant promote`: a person chooses the champion."""

from collections.abc import Callable

import polars as pl

from calibrant import tables
from calibrant.calibration.champion import find_champion
from calibrant.cli.display import print_result, print_status
from calibrant.config.project import Project
from calibrant.errors import CalibrantError, suggest
from calibrant.store import calibrator_registry as versions
from calibrant.store.warehouse import Warehouse

Choice = Callable[[pl.DataFrame, int | None], tuple[pl.DataFrame, str]]
CHOICES: dict[str, Choice] = {"rollback": versions.roll_back, "promote": versions.promote}


def decide(project: Project, command: str, name: str, version: int | None) -> None:
    warehouse = Warehouse(project.warehouse_path)
    if name not in (known := warehouse.experiments()):
        raise CalibrantError(f"There are no results for {name!r}. {suggest(name, known)}")
    with warehouse.lock(name):
        history, outcome = CHOICES[command](warehouse.read(tables.CALIBRATORS, name), version)
        find_champion(warehouse, history)  # one that cannot be read must not take over
        warehouse.amend(tables.CALIBRATORS, name, history, command, f"calibrant {command}: {outcome}")
    print_result(f"{name}: {outcome}")

    from calibrant.pipelines.launching import launcher

    # From the stored answers, so that no model is called and no new file is read.
    following = tables.PIPELINE[tables.PIPELINE.index(tables.ARRIVALS) :]
    try:
        with launcher(project) as dagster:
            dagster.run(name, rebuild=[tables.ARRIVALS] if command == "promote" else [], only=following)
    except CalibrantError as error:
        print_status(f"Services get it now. The other tables follow at the next run that succeeds: {error}")
    write = warehouse.current(name).get(tables.CALIBRATORS.name)
    if write and write.note and not write.note.endswith(outcome):
        print_result(write.note)
