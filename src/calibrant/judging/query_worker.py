"""Runs queries on one database, in a process of its own, so that one which hangs or swells can be killed.

It is run as a script, and imports nothing of Calibrant. It reads a query from each line, and writes a line of JSON with
its `rows`, the database's `error`, or why it was `stopped`.
"""

import json
import sqlite3
import sys
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

MAX_ROWS, MAX_CHARS, MAX_BYTES = 100_000, 10_000_000, 2**31
SQLITE_HEADER = b"SQLite format 3\0"
SQLITE_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
DUCKDB_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": 1,
    "memory_limit": "1GB",
}
NOT_A_READ = "it does more than read the database"
TOO_LARGE = f"it needs more than {MAX_ROWS:,} rows, {MAX_CHARS:,} characters or {MAX_BYTES // 2**30} GiB of memory"
DIGITS = 9  # sums in another order differ after these

Execute = Callable[[str], Any]  # returns a cursor


class StoppedError(Exception):
    """The query may be right, but is not run to its end."""


def open_sqlite(path: Path) -> Execute:
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    connection.text_factory = lambda raw: raw.decode(errors="replace")
    connection.execute("PRAGMA temp_store = MEMORY")
    connection.execute("SELECT count(*) FROM sqlite_master")
    denied: list[int] = []

    def authorise(action: int, _first: str | None, second: str | None, *_: str | None) -> int:
        if action in SQLITE_ALLOWED and second != "load_extension":
            return sqlite3.SQLITE_OK
        denied.append(action)
        return sqlite3.SQLITE_DENY

    def execute(query: str) -> Any:
        denied.clear()
        try:
            return connection.execute(query)
        except sqlite3.Error as error:
            if denied or isinstance(error, sqlite3.ProgrammingError):  # which several statements raise
                raise StoppedError(NOT_A_READ) from error
            raise

    connection.set_authorizer(authorise)
    return execute


def open_duckdb(path: Path) -> Execute:
    import duckdb

    connection = duckdb.connect(path, read_only=True, config=DUCKDB_SETTINGS)
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")

    def execute(query: str) -> Any:
        try:
            if [statement.type for statement in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
                raise StoppedError(NOT_A_READ)
            return connection.execute(query)
        except duckdb.PermissionException as error:
            raise StoppedError(NOT_A_READ) from error

    return execute


def run(execute: Execute, query: str) -> dict[str, Any]:
    rows: list[list[str]] = []
    size = 0
    try:
        for row in iter(execute(query).fetchone, None):
            rows.append([as_text(cell) for cell in row])
            size += sum(map(len, rows[-1]))
            if len(rows) > MAX_ROWS or size > MAX_CHARS:
                raise StoppedError(TOO_LARGE)
    except StoppedError as error:
        return {"stopped": str(error)}
    except Exception as error:
        return {"stopped": TOO_LARGE} if "memory" in type(error).__name__.lower() else {"error": str(error)[:200]}
    return {"rows": rows}


def as_text(cell: Any) -> str:
    """Return a cell such that equal numbers of different types are equal."""
    if not isinstance(cell, int | float | Decimal):
        return repr(cell)
    return str(int(cell)) if abs(float(cell)) < 1e30 and cell == int(cell) else f"{float(cell):.{DIGITS}g}"


def main(path: Path) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    try:
        with path.open("rb") as file:
            header = file.read(len(SQLITE_HEADER))
        # DuckDB would open a CSV or Parquet file too.
        if header != SQLITE_HEADER and header[8:12] != b"DUCK":
            raise ValueError("it is no SQLite or DuckDB file")
        execute = open_sqlite(path) if header == SQLITE_HEADER else open_duckdb(path)
    except Exception as error:
        print(json.dumps({"error": str(error)[:200]}), flush=True)
        return
    print("{}", flush=True)
    for line in sys.stdin:
        print(json.dumps(run(execute, json.loads(line))), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
