"""Replies and embeddings that have been paid for, in one SQLite file."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path

from filelock import FileLock

from calibrant.errors import CalibrantError

FORMAT = 1
KEYS_PER_QUERY = 900


class SqliteCache:
    """Each `put` is committed at once, so a killed run resumes. Several processes may share the file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self, space: str, keys: Iterable[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        remaining = iter(keys)
        while chunk := list(islice(remaining, KEYS_PER_QUERY)):
            sql = f"SELECT key, value FROM entries WHERE space = ? AND key IN ({','.join('?' * len(chunk))})"
            found.update(self._database.execute(sql, [space, *chunk]))
        return found

    def put(self, space: str, entries: Mapping[str, bytes], overwrite: bool = False) -> None:
        """Without `overwrite`, the first value of a key stays, so that runs side by side agree."""
        with self._database as database:
            rows = [(space, key, value) for key, value in entries.items()]
            database.executemany(
                f"INSERT OR {'REPLACE' if overwrite else 'IGNORE'} INTO entries VALUES (?, ?, ?)", rows
            )

    def entries(self) -> Iterator[tuple[str, str]]:
        """The space and key of each."""
        return self._database.execute("SELECT space, key FROM entries")

    def discard(self, entries: Iterable[tuple[str, str]]) -> None:
        """Remove these, and give their room back to the disk."""
        with self._database as database:
            database.executemany("DELETE FROM entries WHERE space = ? AND key = ?", entries)
        self._database.execute("VACUUM")

    def close(self) -> None:
        if database := vars(self).pop("_database", None):
            database.close()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=60)
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            database.close()
            raise CalibrantError(
                f"{self.path} has format {found}, and this release reads up to {FORMAT}. Upgrade Calibrant."
            )
        if not found:
            with FileLock(self.path.with_suffix(".lock")):  # SQLite does not wait for its turn to change journals
                database.executescript(f"""
                    PRAGMA journal_mode = WAL;
                    CREATE TABLE IF NOT EXISTS entries (space TEXT, key TEXT, value BLOB, PRIMARY KEY (space, key));
                    PRAGMA user_version = {FORMAT};
                """)
        database.execute("PRAGMA synchronous = NORMAL")
        return database
