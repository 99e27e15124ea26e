"""`calibrant rename`: give a dataset another name, and keep its history."""

from calibrant.cli.display import print_result
from calibrant.config.project import Project
from calibrant.operations.rename import rename_dataset


def rename(project: Project, old: str, new: str) -> None:
    moves = rename_dataset(project, old, new)
    print_result(f"Renamed {old} to {new}.")
    for source, target in moves.items():
        print_result(f"The results of {source} are now under {target}. Services must load that name.")
