"""Writes the reference pages from the code. Run `make docs` after changing a table, setting or command."""

import inspect
import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import duckdb
import typer
from pydantic.fields import FieldInfo

from calibrant.cli import methods
from calibrant.cli.app import app
from calibrant.config import Section, Settings
from calibrant.datasets.formats import READERS
from calibrant.scoring.registry import BUILT_IN
from calibrant.sql import views
from calibrant.steps.graph import all_steps
from calibrant.tables import LINEAGE

NOTICE = "<!-- Written by `make docs` from the code. -->"


def grid(headers: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def tables() -> Iterator[str]:
    yield "# Tables"
    yield "Each is a Dagster asset, a folder of Parquet files and a DuckDB view of one name."
    yield "All but `hedge_ratings` and `hedge_lexicon` have `experiment`."
    checks = {step.name: step.checks for step in all_steps()}
    for table in (*(step.table for step in all_steps()), LINEAGE):
        types = duckdb.from_arrow(table.empty().to_arrow()).types
        yield f"## {table.name}"
        yield f"{table.description} Key: {', '.join(f'`{name}`' for name in table.key)}."
        rows = zip(table.own_columns, types, strict=True)
        yield grid(["Column", "Type", "Meaning"], ([f"`{c.name}`", str(kind), c.description] for c, kind in rows))
        yield from (f"Check `{check.__name__}`: {check.__doc__}" for check in checks.get(table.name, ()))
    yield "# Views"
    yield "A column that is not explained here means what it does in the table or view that it comes from."
    for view in sorted(views()):
        yield f"## {view.name}"
        yield view.description
        by_meaning = groupby(view.columns, view.columns.get)
        yield grid(
            ["Column", "Meaning"], ([", ".join(f"`{n}`" for n in names), text or ""] for text, names in by_meaning)
        )


def configuration() -> Iterator[str]:
    yield "# calibrant.yaml"
    yield "An unknown key is an error. `calibrant add --set KEY=VALUE` sets any key of a dataset."
    for section in dict.fromkeys(_sections(Settings)):
        yield f"## {section.__name__}"
        yield inspect.getdoc(section) or ""
        rows = ([f"`{name}`", _default(field), _meaning(field)] for name, field in section.model_fields.items())
        yield grid(["Key", "Default", "Meaning"], rows)
    yield "## Formats"
    yield "These are the values of a dataset's `format`. Without one, its files are read as plain tables."
    yield grid(["Format", "Files"], ([f"`{name}`", reader.description] for name, reader in READERS.items()))


def commands() -> Iterator[str]:
    group: Any = typer.main.get_command(app)
    yield "# Commands"
    yield "The project is the working folder, or `CALIBRANT_PROJECT`. A mistake ends with a message and exit code 1."
    for name, command in group.commands.items():
        options = [each for each in command.params if each.param_type_name == "option"]
        arguments = [each.metavar or each.name.upper() for each in command.params if each not in options]
        yield f"## {' '.join(['calibrant', name, *arguments])}"
        yield command.help
        if options:
            rows = ([f"`{o.opts[0]}{f' {o.metavar}' if o.metavar else ''}`", o.help or ""] for o in options)
            yield grid(["Option", "Meaning"], rows)


def method_list() -> Iterator[str]:
    yield "# List of methods"
    yield f"`calibrant methods` prints this, with any [of your own](methods.md#your-own). {methods.SHARING}".replace(
        "score_<method>", "`score_<method>`"
    )
    yield grid(methods.HEADERS, map(methods.describe, BUILT_IN.values()))


def _sections(annotation: Any) -> Iterator[type[Section]]:
    """Each before those within it."""
    inner = get_args(annotation)
    if inspect.isclass(annotation) and issubclass(annotation, Section):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    for each in inner:
        yield from _sections(each)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    is_plain = isinstance(field.default, bool | int | float | str | list) and field.default != []
    return f"`{json.dumps(field.default).strip(chr(34))}`" if is_plain else ""


def _meaning(field: FieldInfo) -> str:
    literals = [each for each in (field.annotation, *get_args(field.annotation)) if get_origin(each) is Literal]
    choices = [f"`{choice}`" for literal in literals for choice in get_args(literal)]
    return f"{field.description}{f' One of {chr(32).join(choices)}.' if len(choices) > 1 else ''}"


def pages() -> dict[Path, str]:
    folder = Path(__file__).parent
    return {
        folder / f"{p.__name__}.md": "\n\n".join([NOTICE, *p()]) + "\n"
        for p in (tables, configuration, commands, method_list)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
