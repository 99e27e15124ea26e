"""Keep each log as it was parsed, so that a night parses only the files that are new or changed."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest
from calibrant.datasets.fields import FileRows
from calibrant.datasets.layout import Layout
from calibrant.datasets.sources import DataFile
from calibrant.store.extracts import UNREADABLE

FORMAT = 3


@dataclass
class ParsedFiles:
    """A folder of parsed files. It only saves work, so one that is missing or damaged is parsed again."""

    folder: Path
    settings: str  # a hash of all that decides how a file is parsed
    _in_use: set[Path] = field(default_factory=set)

    def get(self, source: DataFile) -> FileRows | None:
        """Return the file's rows, without the columns that it leaves empty."""
        try:
            content = self._path(source).read_bytes()
            layout = Layout(**json.loads(pl.read_parquet_metadata(content)["layout"]))
            return FileRows(pl.read_parquet(content), layout=layout)
        except (KeyError, *UNREADABLE):
            return None

    def put(self, source: DataFile, parsed: FileRows) -> None:
        with atomic_write(self._path(source)) as draft:
            parsed.rows.write_parquet(draft, compression="lz4", metadata={"layout": json.dumps(vars(parsed.layout))})

    def drop_unused(self) -> None:
        """Delete what is left of logs that have changed or gone, so that their text does not outlive them here."""
        for path in set(self.folder.glob("*.parquet")) - self._in_use:
            path.unlink()

    def _path(self, source: DataFile) -> Path:
        path = self.folder / f"{digest([FORMAT, self.settings, source.name, source.fingerprint()])}.parquet"
        self._in_use.add(path)
        return path
