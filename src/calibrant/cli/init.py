"""`calibrant init`: write a new project's files."""

from pathlib import Path

from calibrant.cli.display import print_result
from calibrant.config.project import CONFIG
from calibrant.operations.scaffolding import make_project


def init(root: Path) -> None:
    existed = (root / CONFIG).exists()
    make_project(root)
    print_result(f"{root / CONFIG} exists, and is left as it is." if existed else f"Wrote {root / CONFIG}.")
    print_result("Next, in that folder: calibrant add FILE --name NAME")
