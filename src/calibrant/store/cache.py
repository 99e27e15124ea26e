"""The cache of model replies and embeddings, in one SQLite file, so that nothing is paid for twice."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path

from filelock import FileLock

from calibrant.errors import CalibrantError

FORMAT = 1  # the version of the file's layout, which is stored as SQLite's user_version
KEYS_PER_QUERY = 900  # older versions of SQLite allow only 999 parameters in a statement
LOCK_TIMEOUT_SECONDS = 60


class SqliteCache:
    """A store of bytes by space and key. A space is a namespace, such as the replies of one model.

    Each `put` is committed at once, so a killed run resumes where it stopped. Several processes may share the file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self, space: str, keys: Iterable[str]) -> dict[str, bytes]:
        """Return the values of those keys that are in the cache."""
        values: dict[str, bytes] = {}
        remaining = iter(keys)
        while chunk := list(islice(remaining, KEYS_PER_QUERY)):
            placeholders = ",".join(["?"] * len(chunk))
            sql = f"SELECT key, value FROM entries WHERE space = ? AND key IN ({placeholders})"
            with self._naming_damage():
                values.update(self._database.execute(sql, [space, *chunk]))
        return values

    def put(self, space: str, entries: Mapping[str, bytes], overwrite: bool = False) -> None:
        """Store the entries. Without `overwrite`, a key keeps its first value, so that concurrent runs agree."""
        on_conflict = "REPLACE" if overwrite else "IGNORE"
        rows = [(space, key, value) for key, value in entries.items()]
        with self._naming_damage(), self._database as database:
            database.executemany(f"INSERT OR {on_conflict} INTO entries VALUES (?, ?, ?)", rows)

    def entries(self) -> Iterator[tuple[str, str]]:
        """Return the space and key of every entry."""
        with self._naming_damage():
            yield from self._database.execute("SELECT space, key FROM entries")

    def entries_quoting(self, texts: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Return the space and key of every reply that contains one of the texts."""
        sql = "SELECT space, key FROM entries WHERE space LIKE 'replies/%' AND instr(value, ?)"
        # Replies that were stored by an earlier release have escapes for all that is not ASCII.
        for spelling in {json.dumps(text, ensure_ascii=escapes) for text in texts for escapes in (True, False)}:
            with self._naming_damage():
                yield from self._database.execute(sql, [spelling[1:-1].encode()])

    def discard(self, entries: Iterable[tuple[str, str]]) -> None:
        """Delete the entries with these spaces and keys, and shrink the file."""
        with self._naming_damage():
            with self._database as database:
                database.executemany("DELETE FROM entries WHERE space = ? AND key = ?", entries)
            self._database.execute("VACUUM")
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or the journal would keep a copy

    def close(self) -> None:
        """Close the connection if one is open. Using the cache again opens a new one."""
        database = vars(self).pop("_database", None)  # where `cached_property` keeps it
        if database is not None:
            database.close()

    @contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise CalibrantError(
                    f"The cache {self.path} cannot be used: {error}. Finished work is kept."
                ) from error
            raise CalibrantError(
                f"The cache {self.path} is damaged. Restore it from a backup, or delete it with its -wal and -shm "
                "files. Its replies will then be paid for again; `calibrant run --dry-run` says how many."
            ) from error

    @cached_property
    def _database(self) -> sqlite3.Connection:
        """The connection, which is opened on first use. The file is created if it is missing."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=LOCK_TIMEOUT_SECONDS)
        (file_format,) = database.execute("PRAGMA user_version").fetchone()
        if file_format > FORMAT:
            database.close()
            raise CalibrantError(
                f"{self.path} has format {file_format}, and this release reads up to {FORMAT}. Upgrade Calibrant."
            )
        if file_format == 0:  # a new file
            # SQLite fails instead of waiting if two processes change the journal mode at once, so they take turns.
            with FileLock(self.path.with_suffix(".lock")):
                database.executescript(f"""
                    PRAGMA journal_mode = WAL;
                    CREATE TABLE IF NOT EXISTS entries (space TEXT, key TEXT, value BLOB, PRIMARY KEY (space, key));
                    PRAGMA user_version = {FORMAT};
                """)
        database.execute("PRAGMA synchronous = NORMAL")
        # Keys are hashes, so each batch touches pages all over the index. The defaults suit a few megabytes of those.
        database.execute("PRAGMA cache_size = -65536")  # KiB
        database.execute("PRAGMA wal_autocheckpoint = 16384")  # pages
        return database
