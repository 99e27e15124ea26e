"""The SQL views that are built on the tables, in `views/`, and example queries, in `examples/`.

A view's file opens with comments that document it. The first line describes the view. Each later line describes one
or more of its columns, as in `-- ece, brier: Lower is better.`
"""

from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from itertools import takewhile
from typing import NamedTuple

COMMENT_PREFIX = "-- "


class View(NamedTuple):
    """A view, as its file defines and documents it."""

    name: str
    description: str
    columns: dict[str, str]  # descriptions by name. A column that means what it does in its source needs none.
    query: str


@cache
def views() -> list[View]:
    """Return every view, in an order in which they can be created: each comes after the views that it reads.

    A view counts as reading another only if it has a line that ends in `FROM <the other>`.
    """
    by_name = {}
    for path in sorted((files(__name__) / "views").iterdir(), key=lambda path: path.name):
        name = path.name.removesuffix(".sql")
        by_name[name] = _parse_view(name, path.read_text(encoding="utf-8"))
    dependencies = {
        name: [other for other in by_name if f"FROM {other}\n" in view.query] for name, view in by_name.items()
    }
    return [by_name[name] for name in TopologicalSorter(dependencies).static_order()]


def _parse_view(name: str, query: str) -> View:
    """Return the view for a file's text, with the descriptions from its opening comments."""
    comments = takewhile(lambda line: line.startswith(COMMENT_PREFIX), query.splitlines())
    description, *column_lines = [line.removeprefix(COMMENT_PREFIX) for line in comments]
    columns = {}
    for line in column_lines:
        column_names, _, column_description = line.partition(": ")
        for column in column_names.split(", "):
            columns[column] = column_description
    return View(name, description, columns, query)
