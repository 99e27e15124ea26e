"""DuckDB as a window on the Parquet files. `calibrant.duckdb` holds views alone, so no run waits for it."""

import glob
from collections import ChainMap
from typing import Any

import duckdb
import polars as pl

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest
from calibrant.errors import CalibrantError, first_line
from calibrant.sql import views
from calibrant.store.warehouse import PLACEHOLDER, Warehouse
from calibrant.tables import DOUBT_SCORES, SCORES, TABLES, TRAINED_SCORES, Table

OFFLINE = {"autoinstall_known_extensions": False}
OLDEST_CLIENT = "v1.0.0"
CONTENTS = "SELECT view_name AS name, comment AS description FROM duckdb_views WHERE NOT internal ORDER BY name"


def publish_catalog(warehouse: Warehouse) -> None:
    """Build `calibrant.duckdb` afresh if it is missing, the project has moved, or the views have changed."""
    warehouse.create()
    definitions = _definitions(warehouse)
    version = digest([definitions, [(table.description, _meanings(table)) for table in TABLES.values()]])
    catalog = warehouse.root / "calibrant.duckdb"
    # The stamp lies beside the catalog, since a person's client may hold the catalog's own lock.
    stamp = warehouse.root / "catalog.stamp"
    if catalog.exists() and stamp.exists() and stamp.read_text() == version:
        return
    config: dict[str, Any] = {**OFFLINE, "storage_compatibility_version": OLDEST_CLIENT}
    try:
        with atomic_write(catalog) as draft, duckdb.connect(draft, config=config) as database:
            database.execute(definitions)
            _comment(database)
    except duckdb.OperationalError as error:
        raise CalibrantError(f"Cannot write {catalog}: {first_line(error)}") from error
    stamp.write_text(version)


def connect(warehouse: Warehouse, experiment: str | None = None) -> duckdb.DuckDBPyConnection:
    """The same views in memory, whoever has the catalog open. Given an experiment, they show it alone."""
    warehouse.create()
    database = duckdb.connect(config={**OFFLINE})
    database.execute("SET TimeZone = 'UTC';" + _definitions(warehouse, experiment))
    return database


def query(warehouse: Warehouse, sql: str) -> pl.DataFrame:
    publish_catalog(warehouse)
    with connect(warehouse) as database:
        _comment(database)
        try:
            result = database.sql(sql)
            if result is None:
                return pl.DataFrame()
            # Polars has no type for a span of months and days.
            spans = [f"#{at}::VARCHAR" if kind == "INTERVAL" else f"#{at}" for at, kind in enumerate(result.types, 1)]
            frame: pl.DataFrame = result.select(", ".join(spans)).pl()
            return frame.rename(dict(zip(frame.columns, _distinct(result.columns), strict=True)))
        except duckdb.Error as error:
            cause = " ".join(str(error).split("\n\n")[0].split())
            raise CalibrantError(f"{cause}\n`calibrant sql` alone lists the tables and views.") from error


def _distinct(names: list[str]) -> list[str]:
    return [f"{name}_{names[:at].count(name)}" if name in names[:at] else name for at, name in enumerate(names)]


def _patterns(warehouse: Warehouse, table: Table, experiment: str | None) -> list[str]:
    placeholder = warehouse.path(table, PLACEHOLDER)
    if experiment is None:
        return [glob.escape(str(placeholder.parent)) + "/*.parquet"]
    return [glob.escape(str(path)) for path in (placeholder, warehouse.path(table, experiment)) if path.exists()]


def _definitions(warehouse: Warehouse, experiment: str | None = None) -> str:
    statements = []
    for table in TABLES.values():
        # Trained scores are written after the calibrator that reads the others, but are queried with them.
        parts = (SCORES, TRAINED_SCORES, DOUBT_SCORES) if table is SCORES else (table,)
        files = ", ".join(_literal(pattern) for part in parts for pattern in _patterns(warehouse, part, experiment))
        names = ", ".join(f'"{column.name}"' for column in table.columns)
        statements.append(
            f"CREATE VIEW {table.name} AS SELECT {names} FROM read_parquet([{files}], "
            "union_by_name = true, hive_partitioning = false)"
        )
    return ";\n".join([*statements, *(f"CREATE VIEW {view.name} AS\n{view.query}" for view in views())])


def _comment(database: duckdb.DuckDBPyConnection) -> None:
    """A view's column that its file does not explain means what it did where that name first came."""
    described = {table.name: (table.description, _meanings(table)) for table in TABLES.values()}
    described |= {view.name: (view.description, view.columns) for view in views()}
    usual = ChainMap(*(meanings for _, meanings in described.values()))
    statements = [f"COMMENT ON VIEW {name} IS {_literal(text)}" for name, (text, _) in described.items()]
    for name, column in database.sql(
        "SELECT table_name, column_name FROM duckdb_columns WHERE NOT internal"
    ).fetchall():
        statements.append(
            f'COMMENT ON COLUMN {name}."{column}" IS {_literal(described[name][1].get(column) or usual[column])}'
        )
    database.execute(";\n".join(statements))


def _meanings(table: Table) -> dict[str, str]:
    return {column.name: column.description for column in table.columns}


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
