"""The views that stand on the tables, and example queries."""

from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from itertools import takewhile
from typing import NamedTuple


class View(NamedTuple):
    name: str
    description: str
    columns: dict[str, str]  # the meaning of those that no table has
    query: str


@cache
def views() -> list[View]:
    """Each after those that it reads. A file opens with its description, and then lines of `-- column: meaning`."""
    found = {}
    for path in sorted((files(__name__) / "views").iterdir(), key=lambda path: path.name):
        query = path.read_text(encoding="utf-8")
        description, *lines = (line[3:] for line in takewhile(lambda line: line.startswith("-- "), query.splitlines()))
        meanings = (line.partition(": ") for line in lines)
        columns = {name: meaning for names, _, meaning in meanings for name in names.split(", ")}
        name = path.name.removesuffix(".sql")
        found[name] = View(name, description, columns, query)
    reads = {name: [other for other in found if f"FROM {other}\n" in view.query] for name, view in found.items()}
    return [found[name] for name in TopologicalSorter(reads).static_order()]
