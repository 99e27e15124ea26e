"""Dagster's event log in SQLite, made quicker. Its files are the same, so the daemon and the interface read them.

Dagster's own makes a new engine for each event, and so compiles each statement anew: a third of a small night.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy import Connection, Engine, NullPool, create_engine


class EventLog(SqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._engine = lru_cache(self._new_engine)
        self.has_table = cache(super().has_table)  # type: ignore[method-assign]
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "EventLog":
        return cls(inst_data=inst_data, **config_value)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[Connection]:
        with self._db_lock, self._engine(shard).begin() as connection:
            yield connection

    def _new_engine(self, shard: str) -> Engine:
        # No connection stays open: the interface learns of an event when closing one writes it to the main file.
        url, options = self.conn_string_for_shard(shard), {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}
        engine = create_engine(url, poolclass=NullPool, connect_args=options)
        self._initdb(engine)
        return engine
