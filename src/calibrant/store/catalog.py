"""SQL access to the warehouse, through DuckDB views over its Parquet files.

The catalog, `calibrant.duckdb`, holds only views and no data. A run never opens it, and only replaces it whole, so a
user's SQL client cannot block a run.
"""

import glob
import re
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import duckdb
import polars as pl

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest
from calibrant.errors import CalibrantError, first_line, suggest
from calibrant.sql import views
from calibrant.store.warehouse import PLACEHOLDER, SHARED, Warehouse
from calibrant.tables import SCORES, TRAINED_SCORES, Table
from calibrant.tables.listing import SCORE_TABLES, TABLES

OFFLINE_CONFIG = {"autoinstall_known_extensions": False}  # DuckDB would otherwise download extensions on demand
OLDEST_CLIENT_VERSION = "v1.0.0"  # the catalog is written in a format that this version of DuckDB can open
CATALOG = "calibrant.duckdb"
MIN_DATABASE_BYTES = 2**18  # one block
# The query that lists the tables and views.
CONTENTS = "SELECT view_name AS name, comment AS description FROM duckdb_views WHERE NOT internal ORDER BY name"
ASKS_ABOUT_VIEWS = re.compile(r"(?i)duckdb_|information_schema|pg_|describe|show|pragma|query")


def publish_catalog(warehouse: Warehouse) -> None:
    """Rebuild `calibrant.duckdb` if it is missing, the project has moved, or the views have changed."""
    warehouse.create()
    definitions = ";\n".join(_view_definitions(warehouse, follow_file=True).values())
    version = digest([definitions, [(table.description, _column_descriptions(table)) for table in TABLES.values()]])
    catalog = warehouse.root / CATALOG
    # The version is kept in a file of its own, because a user's client may have the catalog itself locked.
    stamp = warehouse.root / "catalog.stamp"
    if _is_database(catalog) and stamp.exists() and stamp.read_bytes() == version.encode():
        return
    config: dict[str, Any] = {
        **OFFLINE_CONFIG,
        "storage_compatibility_version": OLDEST_CLIENT_VERSION,
        "temp_directory": f"{catalog}.tmp",
    }
    try:
        with atomic_write(catalog) as draft, duckdb.connect(draft, config=config) as database:
            database.begin()  # or each of several hundred statements is a write to the disk
            database.execute(definitions)
            _add_comments(database)
            database.commit()
    except duckdb.Error as error:
        _raise_if_damaged(warehouse)
        raise CalibrantError(f"Cannot write {catalog}: {first_line(error)}") from error
    stamp.write_text(version)


class Views:
    """An in-memory database with the catalog's views, which works even while a client has the catalog locked. Close it.

    If an experiment is given, the views show only its rows. Each is made when a query first names it, since to make
    them all takes longer than most queries.
    """

    def __init__(self, warehouse: Warehouse, experiment: str | None = None) -> None:
        self._warehouse = warehouse
        self._unmade = _view_definitions(warehouse, experiment)
        warehouse.create()
        self.database = duckdb.connect(config={**OFFLINE_CONFIG})
        self.database.execute("SET TimeZone = 'UTC'")

    def sql(self, query: str, *parameters: object) -> duckdb.DuckDBPyRelation:
        self.make(_words(query))
        return self.database.sql(query, params=parameters or None)

    def make(self, names: Iterable[str]) -> None:
        """Make those of these views that are not there yet, and those that they read."""
        wanted = set(names)
        for name in reversed(self._unmade):
            if name in wanted:
                wanted |= _words(self._unmade[name])
        try:
            for name in [name for name in self._unmade if name in wanted]:
                self.database.execute(self._unmade.pop(name))
        except duckdb.Error:
            _raise_if_damaged(self._warehouse)
            raise

    def close(self) -> None:
        self.database.close()


def query(warehouse: Warehouse, sql: str) -> pl.DataFrame:
    """Run a user's SQL, and return its result. A statement that has no result gives an empty frame."""
    publish_catalog(warehouse)
    names = [*TABLES, *(view.name for view in views())]
    with closing(Views(warehouse)) as catalog:
        if ASKS_ABOUT_VIEWS.search(sql):
            catalog.make(names)
            _add_comments(catalog.database)
        try:
            result = catalog.sql(_without_last_semicolon(sql))
            return pl.DataFrame() if result is None else _to_polars(result)
        except duckdb.Error as error:
            first_paragraph = str(error).split("\n\n")[0]  # the rest quotes the query
            cause = " ".join(first_paragraph.split())
            if unknown := re.match(r"Catalog Error: Table with name (.+) does not exist!", cause):
                cause = f"{unknown[0]} {suggest(unknown[1], names)}"
            raise CalibrantError(f"{cause}\n`calibrant sql` alone lists the tables and views.") from error


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"(?m)^\s*--.*", "", sql).lower()))


def _without_last_semicolon(sql: str) -> str:
    """DuckDB cannot select from a query that has a comment after its semicolon."""
    text = sql.encode()
    last = max((position for position, kind in duckdb.tokenize(sql) if kind.name != "comment"), default=0)
    return text[:last].decode() if text[last : last + 1] == b";" else sql


def published_views(url: str, files: Sequence[str]) -> str:
    """Return the SQL that creates the catalog's views over some files at a URL. Each lies in its table's folder."""

    def files_of(table: Table) -> list[str]:
        own = (file for file in files if PurePosixPath(file).parent.name == table.name)
        return [f"tables/{table.name}/{PLACEHOLDER}.parquet", *own]

    return "".join(
        f"{statement};\n" for statement in _views_over(files_of, _sql_string(glob.escape(f"{url}/"))).values()
    )


def _is_database(path: Path) -> bool:
    if not path.exists() or path.stat().st_size < MIN_DATABASE_BYTES:
        return False
    with path.open("rb") as file:
        return b"DUCK" in file.read(12)


def _raise_if_damaged(warehouse: Warehouse) -> None:
    """Read every table, so that the error names the damaged file if that is why DuckDB failed."""
    for experiment in (*warehouse.experiments(), SHARED):
        for table in TABLES.values():
            warehouse.read(table, experiment)


def _to_polars(result: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """Return a query's result as a frame. An INTERVAL becomes text, since Polars has no type for months and days."""
    # Columns are selected by position (#1, #2 and so on), because two of them may have the same name.
    columns = [
        f"#{position}::VARCHAR" if sql_type == "INTERVAL" else f"#{position}"
        for position, sql_type in enumerate(result.types, 1)
    ]
    frame: pl.DataFrame = result.select(", ".join(columns)).pl()
    return frame.rename(dict(zip(frame.columns, _number_repeats(result.columns), strict=True)))


def _number_repeats(names: list[str]) -> list[str]:
    """Return the names with each repeat numbered: a, a, a becomes a, a_1, a_2."""
    times_seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        numbered.append(f"{name}_{times_seen[name]}" if times_seen[name] else name)
        times_seen[name] += 1
    return numbered


def _parquet_globs(warehouse: Warehouse, experiment: str | None, table: Table) -> list[str]:
    """Return globs for a table's files, of one experiment or of all, relative to the warehouse.

    They include the placeholder, a file without rows, so that the view has its columns before anything is written.
    """
    paths = [warehouse.path(table, PLACEHOLDER)]
    if experiment is None:
        return [paths[0].with_stem("*").relative_to(warehouse.root).as_posix()]
    paths += warehouse.parts(table, experiment).values()
    return [path.relative_to(warehouse.root).as_posix() for path in paths if path.exists()]


def _folder_following_file(home: str) -> tuple[str, str]:
    """Return SQL for the folder that the catalog lies in now, as a glob, and a condition that guards against a mix-up.

    So a copy of a project reads its own tables. DuckDB resolves relative paths against the client's working folder,
    and its only constant that tells where the open file lies is the default `temp_directory`, which is beside it. If
    the catalog is only attached, the folder is `home`, where it was written.
    """
    suffix = f"{CATALOG}.tmp"
    setting = "current_setting('temp_directory')"
    escaped = f"regexp_replace(left({setting}, -{len(suffix)}), '([*?[])', '[\\1]', 'g')"
    folder = f"CASE WHEN suffix({setting}, '{suffix}') THEN {escaped} ELSE {home} END"
    # With one project open and another attached, the attached one's views would read the open one's files.
    problem = "To query several projects, ATTACH each of them to an in-memory database."
    catalogs = f"(SELECT count(*) FROM duckdb_databases() WHERE suffix(path, '{CATALOG}'))"
    return folder, f"CASE WHEN {folder} != {home} AND {catalogs} > 1 THEN error('{problem}') ELSE true END"


def _view_definitions(warehouse: Warehouse, experiment: str | None = None, follow_file: bool = False) -> dict[str, str]:
    folder, globs_of = _sql_string(glob.escape(f"{warehouse.root}/")), partial(_parquet_globs, warehouse, experiment)
    return _views_over(globs_of, *_folder_following_file(folder)) if follow_file else _views_over(globs_of, folder)


def _views_over(globs_of: Callable[[Table], list[str]], folder: str, guard: str = "true") -> dict[str, str]:
    """Return, by name, the SQL that creates a view over each table's files, and then the views of `calibrant.sql`."""
    statements = {}
    for table in TABLES.values():
        # Trained scores are stored apart, as they come after the calibrator that reads the others. `scores` shows all.
        stored_tables = (SCORES, TRAINED_SCORES, *SCORE_TABLES) if table is SCORES else (table,)
        globs = [pattern for stored in stored_tables for pattern in globs_of(stored)]
        files = ", ".join(f"{folder} || {_sql_string(pattern)}" for pattern in globs)
        columns = ", ".join(f'"{column.name}"' for column in table.columns)
        statements[table.name] = (
            f"CREATE OR REPLACE VIEW {table.name} AS SELECT {columns} FROM read_parquet([{files}], "
            f"union_by_name = true, hive_partitioning = false) WHERE {guard}"
        )
    return statements | {view.name: f"CREATE OR REPLACE VIEW {view.name} AS\n{view.query}" for view in views()}


def _add_comments(database: duckdb.DuckDBPyConnection) -> None:
    """Attach each view's and each column's description as a SQL comment.

    A column that its view's file does not describe takes the description of the first column with the same name.
    """
    view_descriptions = {table.name: table.description for table in TABLES.values()}
    column_descriptions = {table.name: _column_descriptions(table) for table in TABLES.values()}
    for view in views():
        view_descriptions[view.name] = view.description
        column_descriptions[view.name] = view.columns
    first_descriptions = ChainMap(*column_descriptions.values())

    statements = [f"COMMENT ON VIEW {name} IS {_sql_string(text)}" for name, text in view_descriptions.items()]
    columns = database.sql("SELECT table_name, column_name FROM duckdb_columns WHERE NOT internal").fetchall()
    for name, column in columns:
        description = column_descriptions[name].get(column) or first_descriptions[column]
        statements.append(f'COMMENT ON COLUMN {name}."{column}" IS {_sql_string(description)}')
    database.execute(";\n".join(statements))


def _column_descriptions(table: Table) -> dict[str, str]:
    return {column.name: column.description for column in table.columns}


def _sql_string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
