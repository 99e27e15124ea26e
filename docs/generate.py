"""Writes the reference pages from the code. Run `make docs` after changing a table, setting or command."""

import inspect
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import duckdb
import typer
from pydantic.fields import FieldInfo

from calibrant.cli import methods
from calibrant.cli.app import app
from calibrant.config import Section, Settings
from calibrant.scoring.registry import BUILT_IN
from calibrant.sql import views
from calibrant.steps.graph import all_steps
from calibrant.tables import LINEAGE, Table

NOTICE = "<!-- Written by `make docs` from the code. -->"
MANY_TABLES = 3  # a column that so many tables have is explained at the top of the page

Entry = tuple[str, str]  # a name with its type or default, and what it means


def listing(entries: Iterable[Entry]) -> str:
    """Return a Markdown list. Neighbours that mean the same share an item, and some need no explanation."""
    items = ((", ".join(name for name, _ in same), meaning) for meaning, same in groupby(entries, lambda e: e[1]))
    return "\n".join(f"- {names}: {meaning}" if meaning else f"- {names}" for names, meaning in items)


def tables() -> Iterator[str]:
    declared = [*(step.table for step in all_steps()), LINEAGE]
    checks = {step.name: step.checks for step in all_steps()}
    columns = {table.name: _columns(table) for table in declared}
    keys = {entry for table in declared for name, entry in columns[table.name].items() if name in table.key}
    counts = Counter(entry for entries in columns.values() for entry in entries.values())
    common = [entry for entry, count in counts.items() if count >= MANY_TABLES and entry in keys]
    yield "# Tables"
    yield (
        "Each table is a Dagster asset, a folder of Parquet files and a DuckDB view. A column is VARCHAR unless its "
        "type is given. All but `hedge_ratings` and `hedge_lexicon` have `experiment`, and many have these:"
    )
    yield listing(common)
    explained: dict[Entry | Callable[..., Any], str] = {}  # the table under which a column or a check is explained
    for table in declared:
        yield f"## {table.name}"
        yield f"{table.description} Key: {_names(table.key)}."
        entries, repeated = [], dict[str, list[str]]()
        for name, entry in columns[table.name].items():
            if entry in common:
                entries += [] if name in table.key else [(f"`{name}`", "")]
            elif (first := explained.setdefault(entry, table.name)) == table.name:
                entries.append(entry)
            else:
                repeated.setdefault(first, []).append(name)
        entries += [(_names(names), f"As in [{first}](#{first}).") for first, names in repeated.items()]
        for check in checks.get(table.name, ()):
            is_first = explained.setdefault(check, table.name) == table.name
            entries.append((f"Check `{check.__name__}`", (check.__doc__ or "") if is_first else ""))
        yield listing(entries)
    yield "# Views"
    yield "A column that is not explained here means what it does in the table or view that it comes from."
    for view in sorted(views()):
        yield f"## {view.name}"
        yield view.description
        yield listing((f"`{name}`", meaning or "") for name, meaning in view.columns.items())


def configuration() -> Iterator[str]:
    yield "# calibrant.yaml"
    yield (
        "Defaults are in brackets. An unknown key is an error. "
        "`calibrant add --set KEY=VALUE` sets any key of a dataset. "
        "[Input formats](formats.md) has the values of `format`."
    )
    for section in dict.fromkeys(_sections(Settings)):
        yield f"## {section.__name__}"
        yield inspect.getdoc(section) or ""
        fields = section.model_fields
        # A key that holds one section is explained under that section's heading.
        nested = {name: inner for name, field in fields.items() if (inner := _only_section(field))}
        yield listing(
            (f"`{name}`{_default(field)}", _meaning(field)) for name, field in fields.items() if name not in nested
        )
        if nested:
            yield f"Sections: {', '.join(f'[`{name}`](#{inner.__name__.lower()})' for name, inner in nested.items())}."


def commands() -> Iterator[str]:
    group: Any = typer.main.get_command(app)
    yield "# Commands"
    yield "The project is the working folder, or `CALIBRANT_PROJECT`. A mistake ends with a message and exit code 1."
    explained: dict[Entry, str] = {}
    for name, command in group.commands.items():
        options = [each for each in command.params if each.param_type_name == "option"]
        arguments = [each.metavar or each.name.upper() for each in command.params if each not in options]
        yield f"## {' '.join(['calibrant', name, *arguments])}"
        yield command.help
        if options:
            entries = [(f"`{o.opts[0]}{f' {o.metavar}' if o.metavar else ''}`", o.help or "") for o in options]
            firsts = [explained.setdefault(entry, name) for entry in entries]
            yield listing(
                (flag, meaning if first == name else f"As for `{first}`.")
                for (flag, meaning), first in zip(entries, firsts, strict=True)
            )


def method_list() -> Iterator[str]:
    yield "# List of methods"
    yield (
        "`calibrant methods` prints these, with any [of your own](methods.md#your-own). A method's further calls are "
        f"in brackets. {methods.SHARING.replace('score_<method>', '`score_<method>`')}"
    )
    by_needs: dict[str, list[Entry]] = {}
    for name, score, calls, needs in map(methods.describe, BUILT_IN.values()):
        by_needs.setdefault(needs, []).append((name if calls == "none" else f"{name} ({calls})", score))
    for needs, entries in by_needs.items():
        yield f"**Needs {needs}**"
        yield listing(entries)


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _columns(table: Table) -> dict[str, Entry]:
    types = (str(kind) for kind in duckdb.from_arrow(table.empty().to_arrow()).types)
    shown = (kind.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ") for kind in types)
    return {
        column.name: (f"`{column.name}`" + ("" if kind == "VARCHAR" else f" ({kind})"), column.description)
        for column, kind in zip(table.own_columns, shown, strict=True)
    }


def _is_section(annotation: Any) -> bool:
    return inspect.isclass(annotation) and issubclass(annotation, Section)


def _only_section(field: FieldInfo) -> type[Section] | None:
    kinds = [kind for kind in get_args(field.annotation) or [field.annotation] if kind is not type(None)]
    is_one = len(kinds) == 1 and _is_section(kinds[0]) and get_origin(field.annotation) is not list
    return kinds[0] if is_one else None


def _sections(annotation: Any) -> Iterator[type[Section]]:
    """Each before those within it."""
    inner: Iterable[Any] = get_args(annotation)
    if _is_section(annotation):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    for each in inner:
        yield from _sections(each)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return " (required)"
    is_plain = isinstance(field.default, bool | int | float | str | list) and field.default != []
    return f" (`{json.dumps(field.default).strip(chr(34))}`)" if is_plain else ""


def _meaning(field: FieldInfo) -> str:
    """Return the description, with the values that are allowed unless it names them all."""
    literals = [each for each in (field.annotation, *get_args(field.annotation)) if get_origin(each) is Literal]
    choices = [str(choice) for literal in literals for choice in get_args(literal)]
    if len(choices) < 2 or all(f"`{choice}`" in (field.description or "") for choice in choices):
        return field.description or ""
    return f"{field.description} One of {_names(choices)}."


def pages() -> dict[Path, str]:
    folder = Path(__file__).parent
    return {
        folder / f"{p.__name__}.md": "\n\n".join([NOTICE, *p()]) + "\n"
        for p in (tables, configuration, commands, method_list)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
