"""Append what a server scores, and the labels that it is sent, to the daily files that the dataset reads."""

import json
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl
from filelock import FileLock

from calibrant._internal.hashing import digest
from calibrant.config import Dataset
from calibrant.datasets.cells import Cells
from calibrant.datasets.fields import read_labels
from calibrant.datasets.layout import CORRECTNESS_FIELDS, LABEL_FIELDS, find_layout
from calibrant.datasets.paths import with_paths
from calibrant.datasets.reading import FIELDS_UNUSED_BY_PREDICTION
from calibrant.datasets.sheet import refuse_rows
from calibrant.serving.frames import as_sheet

Rows = list[dict[str, Any]]
UNNAMED_REVIEWER = "feedback"  # with a name, a later label of a row corrects an earlier one of the same day
TAIL_BYTES = 2**16


class Journal:
    """One dataset's files. A write returns only once it is on the disk."""

    def __init__(self, root: Path, dataset: Dataset) -> None:
        assert dataset.log_served
        self._dataset = dataset
        self._folder = root / dataset.log_served

    def log(self, rows: Rows, system: str | None) -> list[str]:
        """Log the columns that the dataset reads, and return each row's new id. `system` fills in for a missing one."""
        dataset, now = self._dataset, datetime.now(UTC)
        sheet = with_paths(as_sheet(rows), dataset)
        layout = find_layout(sheet.headers, dataset, sheet.name)
        inputs = [
            header for field, header in layout.fields.items() if field not in FIELDS_UNUSED_BY_PREDICTION - {"cost"}
        ]
        headers = dict.fromkeys(
            [*inputs, *layout.option_headers, *layout.probability_headers.values(), *layout.kept.values()]
        )
        # The ids are ours, since a client's might be in use already, and the night would then set the file aside.
        ids = [uuid4().hex for _ in rows]
        frame = sheet.rows.select(*headers).with_columns(id=pl.Series(ids), timestamp=pl.lit(now.isoformat()))
        if system and (header := dataset.columns.get("system")):
            header = layout.fields.get("system", header)
            frame = frame.with_columns(
                pl.coalesce(frame.get_column(header, default=None), pl.lit(system)).alias(header)
            )
        # Rows with other columns go to another file, since a column that a file has is one that all its rows have.
        name = f"{now:%Y-%m-%d}-{digest(sorted(frame.columns))[:6]}.jsonl"
        _append(self._folder / name, frame.write_ndjson())
        return [f"{Path(dataset.log_served or '', name)}:{each}" for each in ids] if dataset.ids == "per_file" else ids

    def add_labels(self, rows: Rows) -> Rows:
        """Check the labels as the night will, and log them."""
        labels = [{key: row[key] for key in ("id", *LABEL_FIELDS) if row.get(key) is not None} for row in rows]
        sheet = as_sheet([{"id": None, **label} for label in labels])
        refuse_rows(
            sheet.rows, Cells(sheet.rows, "id").text().is_null(), "id is missing. Give the one that predict returned."
        )
        is_empty = pl.Series([label.keys().isdisjoint(CORRECTNESS_FIELDS) for label in labels])
        refuse_rows(sheet.rows, is_empty, f"correct is missing. Give one of {', '.join(CORRECTNESS_FIELDS)}.")
        dataset = self._dataset.model_copy(update={"columns": {}})
        read_labels(sheet, find_layout(sheet.headers, dataset, sheet.name), dataset, has_options=False)
        lines = (json.dumps({"reviewer": UNNAMED_REVIEWER, **label}) + "\n" for label in labels)
        _append(self._folder / "labels" / f"{datetime.now(UTC):%Y-%m-%d}.jsonl", "".join(lines))
        return [{"id": label["id"]} for label in labels]


def _append(path: Path, lines: str) -> None:
    is_new = not path.exists()
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / ".lock"), path.open("ab+", buffering=0) as file:
        whole = _length_of_whole_lines(file)
        file.truncate(whole)  # any rest is from a write that was killed, and so never acknowledged
        content = lines.encode()
        if file.write(content) != len(content):
            file.truncate(whole)
            raise OSError(f"there is no room for {path.name}")
        os.fsync(file.fileno())
    if is_new:
        _sync_folders([path.parent, path.parent.parent])


def _length_of_whole_lines(file: Any) -> int:
    end = int(file.seek(0, os.SEEK_END))
    while end:
        start = max(end - TAIL_BYTES, 0)
        file.seek(start)
        if (last := file.read(end - start).rfind(b"\n")) >= 0:
            return start + int(last) + 1
        end = start
    return 0


def _sync_folders(folders: Sequence[Path]) -> None:
    for folder in folders if os.name == "posix" else ():
        descriptor = os.open(folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
