"""Share one budget among processes, such as the runs of a night, through a folder of small files."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest

KEPT_SECONDS = 7 * 24 * 3600

Amounts = dict[str, Any]


class Ledger:
    """One process's entry in a shared budget: what it has spent, and what its calls in flight may yet cost."""

    def __init__(self, ledgers: Path, name: str) -> None:
        self._folder = ledgers / digest(name)
        self._entry = self._folder / f"{uuid4()}.json"
        for folder in ledgers.glob("*"):
            if time.time() - folder.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def others(self) -> Iterator[list[Amounts]]:
        """Give the other processes' entries. None of them can claim more until the block ends."""
        with FileLock(self._folder / "lock"):
            yield [json.loads(path.read_bytes()) for path in self._folder.glob("*.json") if path != self._entry]

    def record(self, amounts: Amounts) -> None:
        with atomic_write(self._entry) as draft:
            draft.write_text(json.dumps(amounts))
