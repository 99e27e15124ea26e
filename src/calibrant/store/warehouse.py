"""A project's `warehouse/`: a Parquet file for each table and experiment, and the record of their writes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
from filelock import BaseFileLock, FileLock

from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest, digest_file
from calibrant.errors import CalibrantError
from calibrant.tables import LINEAGE, TABLES, Table

FORMAT = 1
# A table's folder always holds this file of no rows, since DuckDB refuses a view over no files.
# No experiment's name starts with an underscore.
PLACEHOLDER = "_schema"
SHARED = "_project"  # stands for the experiment of a shared table


# What Polars raises for a file that is not Parquet, or not all of it.
UNREADABLE = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


class DamagedFileError(CalibrantError):
    """A table's file cannot be read."""


@dataclass(frozen=True)
class Recipe:
    """Everything that a table's content depends on. While it stays the same, the table is fresh."""

    input_fingerprints: dict[str, str]
    settings: dict[str, Any]

    @property
    def version(self) -> str:
        return digest(vars(self))


@dataclass(frozen=True)
class Write:
    """A row of `lineage`."""

    recipe: Recipe
    fingerprint: str
    rows: int
    note: str | None


class Warehouse:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._marker = root / "format.json"
        if (found := self._stored_format()) > FORMAT:
            raise CalibrantError(
                f"{root} has format {found}, and this release reads up to {FORMAT}. Upgrade Calibrant."
            )

    def _stored_format(self) -> int:
        try:
            return int(json.loads(self._marker.read_bytes())["format"]) if self._marker.exists() else FORMAT
        except (KeyError, TypeError, ValueError) as error:
            raise CalibrantError(
                f"{self._marker} is damaged. Delete it, unless a later release than this one wrote the warehouse."
            ) from error

    def create(self) -> None:
        """Create whatever is missing from an empty warehouse."""
        for table in TABLES.values():
            # An earlier release's placeholder may lack columns that the views now name.
            path = self.path(table, PLACEHOLDER)
            if not table.schema.keys() <= _column_names(path):
                self._store(table, PLACEHOLDER, table.empty())
        if not self._marker.exists():
            with atomic_write(self._marker) as draft:
                draft.write_text(json.dumps({"format": FORMAT}))

    def lock(self, name: str) -> BaseFileLock:
        """Return a lock shared between processes. The system frees it if its holder dies."""
        return FileLock(self.root / "locks" / f"{name}.lock")

    def path(self, table: Table, experiment: str) -> Path:
        name = SHARED if table.shared and experiment != PLACEHOLDER else experiment
        return self.root / "tables" / table.name / f"{name}.parquet"

    def folders(self, experiment: str) -> list[Path]:
        """Return the folders of the experiment's saved calibrators and adapters."""
        return [self.root / kind / experiment for kind in ("calibrators", "adapters")]

    def experiments(self) -> list[str]:
        """Return the names of the experiments that have results."""
        files = self.path(LINEAGE, PLACEHOLDER).parent.glob("*.parquet")
        return sorted(file.stem for file in files if file.stem not in (PLACEHOLDER, SHARED))

    def scan(self, table: Table, experiment: str) -> pl.LazyFrame:
        """Scan the experiment's rows, without the `experiment` column. Empty if they were never written."""
        path = self.path(table, experiment)
        return _scan(table, path) if path.exists() else table.empty().lazy()

    def read(self, table: Table, experiment: str) -> pl.DataFrame:
        """Read the experiment's rows. Unlike `scan`, which opens the file twice, this is safe while a run writes."""
        path = self.path(table, experiment)
        if not path.exists():
            return table.empty()
        try:
            return _scan(table, path.read_bytes()).collect()
        except UNREADABLE as error:
            remedy = "`calibrant run` rebuilds it, or says what to do."
            if table is LINEAGE:
                remedy = (
                    "Restore it, or delete it: the next run then rebuilds the tables, and only the journal is lost."
                )
            raise DamagedFileError(f"{path} is damaged. {remedy}") from error

    def write(
        self, table: Table, experiment: str, frame: pl.DataFrame, recipe: Recipe, run_id: str, note: str | None
    ) -> None:
        """Replace the experiment's rows, and record how they came about. The caller holds its lock."""
        if table.shared and experiment != SHARED:
            with self.lock(SHARED):
                self.write(table, SHARED, frame, recipe, run_id, note)
            return
        fingerprint = digest_file(self._store(table, experiment, frame))
        lineage = self.read(LINEAGE, experiment)
        row = {
            "sequence": lineage.height + 1,
            "table_name": table.name,
            "run_id": run_id,
            "fingerprint": fingerprint,
            "input_fingerprints": recipe.input_fingerprints,
            "settings": json.dumps(recipe.settings, sort_keys=True),
            "rows": frame.height,
            "written_at": datetime.now(UTC),
            "note": note,
        }
        self._store(LINEAGE, experiment, lineage.vstack(pl.DataFrame([row], schema=LINEAGE.schema)))

    def amend(self, table: Table, experiment: str, frame: pl.DataFrame, command: str, note: str | None) -> None:
        """Record a person's change. A table that was fresh stays so. The caller holds the experiment's lock."""
        last = self.current(experiment).get(table.name)
        self.write(table, experiment, frame, last.recipe if last else Recipe({}, {}), command, note)

    def copy_tables(self, source: str, target: str, changes: Mapping[str, pl.Expr]) -> None:
        """Copy an experiment's tables to another name, applying `changes` by table. Those that were fresh stay so."""
        renamed: dict[str, str] = {}  # each file has the experiment's name in it, and so gets a new fingerprint
        for table in TABLES.values():
            path = self.path(table, source)
            if table is LINEAGE or table.shared or not path.exists():
                continue
            frame = self.read(table, source)
            if table.name in changes:
                frame = frame.with_columns(changes[table.name])
            renamed[digest_file(path)] = digest_file(self._store(table, target, frame))
        lineage = self.read(LINEAGE, source).to_dicts()
        for write in lineage:
            write["fingerprint"] = renamed.get(write["fingerprint"], write["fingerprint"])
            inputs = write["input_fingerprints"]
            write["input_fingerprints"] = {name: renamed.get(inputs[name], inputs[name]) for name in inputs}
        self._store(LINEAGE, target, pl.DataFrame(lineage, LINEAGE.schema))

    def current(self, experiment: str) -> Mapping[str, Write]:
        """Return the last write of each table whose file is still what was written."""
        lineage = self.read(LINEAGE, SHARED).vstack(self.read(LINEAGE, experiment))
        latest = lineage.unique("table_name", keep="last", maintain_order=True)
        writes = {}
        for row in latest.iter_rows(named=True):
            if row["table_name"] not in TABLES:
                continue  # a table of a later release
            path = self.path(TABLES[row["table_name"]], experiment)
            if path.exists() and digest_file(path) == row["fingerprint"]:
                recipe = Recipe(row["input_fingerprints"], json.loads(row["settings"]))
                writes[row["table_name"]] = Write(recipe, row["fingerprint"], row["rows"], row["note"])
        return writes

    def _store(self, table: Table, experiment: str, frame: pl.DataFrame) -> Path:
        # Sorted, so that the same rows always make the same file.
        frame = table.conform(frame).sort(table.key)
        if violations := table.violations(frame):
            raise ValueError(f"{table.name} of {experiment} breaks its declaration: {'; '.join(violations)}")
        path = self.path(table, experiment)
        try:
            with atomic_write(path) as draft:
                named = frame.with_columns(experiment=pl.repeat(experiment, pl.len()))
                named.select(column.name for column in table.columns).write_parquet(draft)
        except pl.exceptions.ComputeError as error:  # Polars reports a full disk in this way
            raise CalibrantError(
                f"Cannot write {path}: {str(error).rpartition(': ')[2]}. Finished work is kept."
            ) from error
        return path


def _column_names(path: Path) -> set[str]:
    """Return the columns of a Parquet file, or none if it is missing or damaged."""
    try:
        return set(pl.scan_parquet(path.read_bytes()).collect().columns)
    except UNREADABLE:
        return set()


def _scan(table: Table, source: Path | bytes) -> pl.LazyFrame:
    # A column that a later release adds reads as null.
    return pl.scan_parquet(source, glob=False, schema=table.schema, missing_columns="insert", extra_columns="ignore")
