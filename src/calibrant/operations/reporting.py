"""Write a project's HTML report, for `calibrant report`, the demo and the nightly job."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest, digest_file
from calibrant.config.project import Project
from calibrant.errors import CalibrantError, suggest
from calibrant.steps.experiments import ExperimentList, list_experiments
from calibrant.steps.status import freshness
from calibrant.store.warehouse import SHARED, Warehouse
from calibrant.tables import LINEAGE

REPORT = "report.html"
HEAD_BYTES = 1000  # a report's fingerprint lies within this many bytes of its start


def write_report(project: Project, names: Sequence[str] = (), output: Path | None = None) -> Path:
    """Write a report on the stored results, and return its path. Nothing is run."""
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise CalibrantError(f"The report is a web page. Give --output a name that ends in .html, not {output}.")
    warehouse, listing = Warehouse(project.warehouse_path), list_experiments(project)
    chosen = _choose(listing, warehouse, names)
    if set(chosen).isdisjoint(warehouse.experiments()):
        raise CalibrantError("There are no results to report on yet. Make some with `calibrant run`.")
    from calibrant.report.page import render  # the charting library takes a while to import

    states = {name: _state(listing, warehouse, name) for name in chosen}
    page = render(warehouse, project.root.name, states, _fingerprint(warehouse, states))
    path = output or warehouse.root / REPORT
    with atomic_write(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def refresh_report(project: Project) -> None:
    """Write the project's report, unless it would say what it says already."""
    warehouse, listing = Warehouse(project.warehouse_path), list_experiments(project)
    states = {name: _state(listing, warehouse, name) for name in _choose(listing, warehouse, ())}
    if (path := warehouse.root / REPORT).exists():
        with path.open("rb") as file:
            if _fingerprint(warehouse, states).encode() in file.read(HEAD_BYTES):
                return
    if states.keys() & warehouse.experiments():
        write_report(project)


def _choose(listing: ExperimentList, warehouse: Warehouse, names: Sequence[str]) -> list[str]:
    """Return the named experiments, or all, even if their files have a problem. A dataset stands for all of its own."""
    known = list(dict.fromkeys([*listing.experiments, *filter(listing.may_have, warehouse.experiments())]))
    chosen = []
    for name in names:
        if not (found := [each for each in known if f"{each}__".startswith(f"{name}__")]):
            raise CalibrantError(
                listing.problems.get(name) or f"There is no experiment {name!r}. {suggest(name, known)}"
            )
        chosen += found
    return list(dict.fromkeys(chosen)) or known


def _state(listing: ExperimentList, warehouse: Warehouse, name: str) -> str:
    try:
        return freshness(listing.find(name), warehouse)
    except CalibrantError as error:
        return f"cannot run. {error}"


def _fingerprint(warehouse: Warehouse, states: dict[str, str]) -> str:
    writes = (warehouse.path(LINEAGE, name) for name in (*states, SHARED))
    return digest([version("calibrant"), states, [digest_file(path) for path in writes if path.exists()]])
