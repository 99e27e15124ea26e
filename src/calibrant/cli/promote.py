"""`calibrant promote` and `calibrant rollback`: a person chooses the champion."""

from collections.abc import Sequence

from calibrant import tables
from calibrant.cli.display import print_result, print_status
from calibrant.cli.launching import lazy_launch
from calibrant.config.project import Project
from calibrant.errors import CalibrantError
from calibrant.operations.choose_champion import Choice, choose_cascade, choose_champion, tables_to_follow
from calibrant.operations.publish import publish
from calibrant.store import calibrator_registry
from calibrant.store.warehouse import Warehouse


def promote(project: Project, name: str, version: int | None) -> None:
    # Rebuilding `arrivals` releases the held labels that the promoted version was fitted on.
    _choose(project, name, version, calibrator_registry.promote, "promote", rebuild=[tables.ARRIVALS])


def rollback(project: Project, name: str, version: int | None) -> None:
    _choose(project, name, version, calibrator_registry.roll_back, "rollback", rebuild=[])


def _choose(
    project: Project, name: str, version: int | None, choice: Choice, command: str, rebuild: Sequence[tables.Table]
) -> None:
    if name not in project.settings.cascades:
        _update_other_tables(project, name, choose_champion(project, name, version, choice, command), rebuild)
        return
    message = choose_cascade(project, name, version, choice, command)
    publish(project, project.settings.cascades[name].stages[:1])
    print_result(f"{name}: {message} Services get it now, and the table cascades follows at the next run.")


def _update_other_tables(project: Project, name: str, message: str, rebuild: Sequence[tables.Table]) -> None:
    print_result(f"{name}: {message}")
    publish(project, [name])  # at once, since services wait for it
    try:
        with lazy_launch(project) as launch:
            launch(name, rebuild, only=tables_to_follow(project, name))
    except CalibrantError as error:
        print_status(f"Services get it now. The other tables follow at the next run that succeeds: {error}")
    publish(project, [name])
    write = Warehouse(project.warehouse_path).current(name).get(tables.CALIBRATORS.name)
    if write and write.note and not write.note.endswith(message):
        print_result(write.note)
