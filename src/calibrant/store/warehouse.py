"""A project's warehouse: a Parquet file for each table and experiment, and the record of their writes.

An experiment with many examples has several files, or parts, of each large table. An example stays in the part that it
first joined, in all those tables, so that a night rewrites only a few files.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl
from filelock import BaseFileLock, FileLock

from calibrant._internal.column_hashes import hash_rows
from calibrant._internal.files import atomic_write
from calibrant._internal.hashing import digest, digest_file, recall_file_hashes, remember_file_hashes
from calibrant.errors import CalibrantError
from calibrant.store.extracts import PART, UNREADABLE, Bases, extract_by_part
from calibrant.tables import EMBEDDINGS, EXAMPLES, LINEAGE, Table
from calibrant.tables.frames import sort_rows
from calibrant.tables.listing import TABLES

FORMAT_FILE = "format.json"
FORMAT = 2  # format 1 had no parts after the first, and so opens as it is
PART_SIZE = 25_000  # examples
PART_MARK = "@"  # in a file's name, between the experiment and the number of the part
# A table's folder always holds this file of no rows, since DuckDB refuses a view over no files.
# No experiment's name starts with an underscore.
PLACEHOLDER = "_schema"
FILE_HASHES = "file_hashes.json"
SHARED = "_project"  # stands for the experiment of a shared table


Query = Callable[[pl.LazyFrame], pl.LazyFrame]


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
        self._marker = root / FORMAT_FILE
        if (found := self._stored_format()) > FORMAT:
            raise CalibrantError(
                f"{root} has format {found}, and this release reads up to {FORMAT}. Upgrade Calibrant."
            )

    def _stored_format(self) -> int:
        try:
            return int(json.loads(self._marker.read_bytes())["format"]) if self._marker.exists() else 0
        except (KeyError, TypeError, ValueError) as error:
            raise CalibrantError(
                f"{self._marker} is damaged. Delete it, unless a later release than this one wrote the warehouse."
            ) from error

    def create(self) -> None:
        """Create whatever is missing from an empty warehouse."""
        for table in TABLES.values():
            # An earlier release's placeholder may lack columns that the views now name.
            path = self.path(table, PLACEHOLDER)
            if not (path.exists() and table.schema.keys() <= _column_names(path, digest_file(path))):
                self._store(table, PLACEHOLDER, table.empty())
        if self._stored_format() < FORMAT:
            with atomic_write(self._marker) as draft:
                draft.write_text(json.dumps({"format": FORMAT}))

    def lock(self, name: str) -> BaseFileLock:
        """Return a lock shared between processes. The system frees it if its holder dies."""
        return FileLock(self.root / "locks" / f"{name}.lock")

    def path(self, table: Table, experiment: str, part: int = 0) -> Path:
        name = SHARED if table.shared and experiment != PLACEHOLDER else experiment
        return self.root / "tables" / table.name / (f"{name}{PART_MARK}{part}.parquet" if part else f"{name}.parquet")

    def parts(self, table: Table, experiment: str) -> dict[int, Path]:
        """Return the experiment's files of a table, in order, by their number."""
        first = self.path(table, experiment)
        others = first.parent.glob(f"{experiment}{PART_MARK}*.parquet") if table.in_parts else ()
        parts = {0: first} if first.exists() else {}
        return parts | dict(sorted((int(path.stem.rpartition(PART_MARK)[2]), path) for path in others))

    def fingerprint(self, table: Table, experiment: str) -> str | None:
        """Return a hash of the table's files, or None if it has none."""
        hashes = {part: digest_file(path) for part, path in self.parts(table, experiment).items()}
        return hashes.get(0) if hashes.keys() <= {0} else digest(hashes)

    def folders(self, experiment: str) -> list[Path]:
        """Return the folders of the experiment's saved calibrators, adapters and memos."""
        return [self.root / "calibrators" / experiment, self.training_jobs(experiment), self.memos(experiment)]

    def training_jobs(self, experiment: str) -> Path:
        """Return the folder that holds a folder for each of the experiment's training jobs."""
        return self.root / "adapters" / experiment

    def memos(self, experiment: str) -> Path:
        """Return the folder of what is kept only to save work. It may be deleted at any time."""
        return self.root / "memos" / experiment

    def experiments(self) -> list[str]:
        """Return the names of the experiments that have results."""
        files = self.path(LINEAGE, PLACEHOLDER).parent.glob("*.parquet")
        return sorted(file.stem for file in files if file.stem not in (PLACEHOLDER, SHARED))

    def scan(self, table: Table, experiment: str, only: Collection[int] | None = None) -> pl.LazyFrame:
        """Scan the experiment's rows, or `only` some parts, without the `experiment` column. Empty if never written."""
        paths = [path for part, path in self.parts(table, experiment).items() if only is None or part in only]
        return _scan(table, paths) if paths else table.empty().lazy()

    def extract(
        self,
        name: str,
        experiment: str,
        sources: Sequence[Table],
        extract: Callable[[int], pl.DataFrame],
        depends_on: Callable[[int], object],
    ) -> pl.DataFrame:
        """Return what `extract` makes of each part of the `sources`, with the column PART. See `extracts`.

        `depends_on` returns, as JSON values, whatever else the extract of a part follows from.
        """

        def bases() -> Bases:
            files = [self.parts(table, experiment) for table in sources]
            return {
                part: digest(
                    [depends_on(part), pl.__version__, [part in own and digest_file(own[part]) for own in files]]
                )
                for part in sorted({0}.union(*files))
            }

        return extract_by_part(self.extract_path(name, experiment), bases, extract)

    def extract_path(self, name: str, experiment: str) -> Path:
        return self.memos(experiment) / "extracts" / f"{name}.parquet"

    def query_parts(self, name: str, table: Table, experiment: str, query: Query) -> pl.DataFrame:
        """Return the query's results on each part of a table, one after another."""
        plan = query(table.empty().lazy()).serialize().hex() if len(self.parts(table, experiment)) > 1 else None
        return self.extract(
            name,
            experiment,
            [table],
            lambda part: query(self.scan(table, experiment, [part])).collect(),
            lambda _: plan,
        ).drop(PART)

    def places(self, ids: pl.Series, experiment: str) -> pl.DataFrame:
        """Return the `example_id` and PART of those of these examples that are stored."""
        places = _places(self.root, experiment, self.fingerprint(EXAMPLES, experiment))
        return places.filter(pl.col("example_id").is_in(ids.implode()))

    def read(self, table: Table, experiment: str) -> pl.DataFrame:
        """Read the experiment's rows. Unlike `scan`, which opens a file twice, this is safe while a run writes."""
        parts = [self.read_part(table, experiment, part) for part in self.parts(table, experiment) or [0]]
        return parts[0] if len(parts) == 1 else pl.concat(parts).sort(table.key)

    def read_part(self, table: Table, experiment: str, part: int) -> pl.DataFrame:
        path = self.path(table, experiment, part)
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
        if table.in_parts:
            self._store_in_parts(table, experiment, frame)
        else:
            self._store(table, experiment, frame)
        self.record(table, experiment, recipe, run_id, note)

    def record(self, table: Table, experiment: str, recipe: Recipe, run_id: str, note: str | None) -> None:
        """Add the table, as it is now stored, to `lineage`."""
        lineage = self.read(LINEAGE, experiment)
        row = {
            "sequence": lineage.height + 1,
            "table_name": table.name,
            "run_id": run_id,
            "fingerprint": self.fingerprint(table, experiment),
            "input_fingerprints": recipe.input_fingerprints,
            "settings": json.dumps(recipe.settings, sort_keys=True),
            "rows": _scan(table, list(self.parts(table, experiment).values())).select(pl.len()).collect().item(),
            "written_at": datetime.now(UTC),
            "note": note,
        }
        self._store(LINEAGE, experiment, lineage.vstack(pl.DataFrame([row], schema=LINEAGE.schema)))
        if table.in_parts and len(self.parts(table, experiment)) > 1:
            remember_file_hashes(self.memos(experiment) / FILE_HASHES)

    def store_part(self, table: Table, experiment: str, part: int, frame: pl.DataFrame) -> None:
        """Replace one part. Only the first is kept when it is empty. The caller must `record` the table afterwards."""
        if part and frame.is_empty():
            self.path(table, experiment, part).unlink(missing_ok=True)
            return
        self._store(table, experiment, frame, part)

    def _store_in_parts(self, table: Table, experiment: str, frame: pl.DataFrame) -> None:
        """Store the parts that have changed. Each row goes where its example is, and new examples fill the last."""
        frame, stored = table.conform(frame), self.parts(table, experiment)
        before = pl.DataFrame(schema={"hash": pl.UInt64, PART: pl.Int32})
        if len(stored) > 1:
            before = self.extract(
                f"{table.name}-hashes",
                experiment,
                [table],
                lambda part: hash_rows(self.read_part(table, experiment, part)).to_frame(),
                lambda _: table.schema.names(),
            )
        hashes = hash_rows(frame)
        # An example that is as it was stays where it is, which spares looking up most ids.
        known = before.filter(pl.col("hash").is_first_distinct()) if table is EXAMPLES else before.clear()
        parts = hashes.to_frame().join(known, on="hash", how="left", maintain_order="left")[PART]
        numbers = self._part_of_each(frame["example_id"].filter(parts.is_null()), parts, experiment, table is EXAMPLES)
        parts = parts.scatter(parts.is_null().arg_true(), numbers)
        old, new = (dict(rows.group_by(PART).sum().rows()) for rows in (before, pl.DataFrame([hashes, parts])))
        for part in sorted({0, *stored, *new}):
            if part not in old or old[part] != new.get(part):
                self.store_part(table, experiment, part, frame.filter(parts == part))

    def _part_of_each(self, ids: pl.Series, others: pl.Series, experiment: str, adds_examples: bool) -> pl.Series:
        """Return the parts for the rows of these examples. `others` has the part of each row that stays as it is."""
        known = self.places(ids, experiment).unique("example_id")
        numbers = ids.to_frame().join(known, on="example_id", how="left", maintain_order="left")[PART]
        if not adds_examples:
            return numbers.fill_null(0)
        taken = pl.concat([numbers, others]).drop_nulls()
        last = max(taken.unique(), default=0)
        # A first part from before there were parts may be of any size.
        filled = min((taken == last).sum(), PART_SIZE)
        return numbers.fill_null(last + (filled + numbers.is_null().cum_sum().cast(pl.Int32) - 1) // PART_SIZE)

    def amend(self, table: Table, experiment: str, frame: pl.DataFrame, command: str, note: str | None) -> None:
        """Record a person's change. A table that was fresh stays so. The caller holds the experiment's lock."""
        last = self.current(experiment).get(table.name)
        self.write(table, experiment, frame, last.recipe if last else Recipe({}, {}), command, note)

    def copy_tables(self, source: str, target: str, changes: Mapping[str, pl.Expr]) -> None:
        """Copy an experiment's tables to another name, applying `changes` by table. Those that were fresh stay so."""
        # Each file has the experiment's name in it, and so gets a new fingerprint.
        renamed: dict[str | None, str | None] = {}
        for table in TABLES.values():
            if table is LINEAGE or table.shared:
                continue
            for part in self.parts(table, source):
                frame = self.read_part(table, source, part)
                self._store(table, target, frame.with_columns(changes.get(table.name, [])), part)
            renamed[self.fingerprint(table, source)] = self.fingerprint(table, target)
        lineage = self.read(LINEAGE, source).to_dicts()
        for write in lineage:
            write["fingerprint"] = renamed.get(write["fingerprint"], write["fingerprint"])
            inputs = write["input_fingerprints"]
            write["input_fingerprints"] = {name: renamed.get(inputs[name], inputs[name]) for name in inputs}
        self._store(LINEAGE, target, pl.DataFrame(lineage, LINEAGE.schema))

    def current(self, experiment: str, only: Sequence[Table] = ()) -> Mapping[str, Write]:
        """Return the last write of each table, or of `only` some, whose file is still what was written."""
        recall_file_hashes(self.memos(experiment) / FILE_HASHES)
        writes: dict[str, Write] = {}
        for name in (SHARED, experiment):
            writes |= _last_writes(self.root, name, self.fingerprint(LINEAGE, name))
        return {
            table.name: writes[table.name]
            for table in only or TABLES.values()
            if table.name in writes and self.fingerprint(table, experiment) == writes[table.name].fingerprint
        }

    def _store(self, table: Table, experiment: str, frame: pl.DataFrame, part: int = 0) -> None:
        # Sorted, so that the same rows always make the same file.
        frame = sort_rows(table.conform(frame), table.key)
        if violations := table.violations(frame):
            raise ValueError(f"{table.name} of {experiment} breaks its declaration: {'; '.join(violations)}")
        path = self.path(table, experiment, part)
        try:
            with atomic_write(path) as draft:
                named = frame.with_columns(experiment=pl.repeat(experiment, pl.len()))
                # Vectors hardly compress, and zstd takes three times as long over them.
                named = named.select(column.name for column in table.columns)
                named.write_parquet(draft, compression="lz4" if table is EMBEDDINGS else "zstd")
        except pl.exceptions.ComputeError as error:  # Polars reports a full disk in this way
            raise CalibrantError(
                f"Cannot write {path}: {str(error).rpartition(': ')[2]}. Finished work is kept."
            ) from error


@lru_cache
def _last_writes(root: Path, experiment: str, _lineage_fingerprint: str | None) -> dict[str, Write]:
    """Return each table's last write. A run asks several times for each step, and so the answer is remembered."""
    latest = Warehouse(root).read(LINEAGE, experiment).unique("table_name", keep="last", maintain_order=True)
    return {
        row["table_name"]: Write(
            Recipe(row["input_fingerprints"], json.loads(row["settings"])), row["fingerprint"], row["rows"], row["note"]
        )
        for row in latest.iter_rows(named=True)
    }


@lru_cache(maxsize=1)
def _places(root: Path, experiment: str, _examples_fingerprint: str | None) -> pl.DataFrame:
    parts = Warehouse(root).parts(EXAMPLES, experiment)
    scans = (
        _scan(EXAMPLES, path).select("example_id", pl.lit(part, pl.Int32).alias(PART)) for part, path in parts.items()
    )
    return pl.concat([pl.LazyFrame(schema={"example_id": pl.String, PART: pl.Int32}), *scans]).collect()


@lru_cache(maxsize=256)
def _column_names(path: Path, _fingerprint: str) -> set[str]:
    """Return the columns of a Parquet file, or none if it is damaged."""
    try:
        return set(pl.scan_parquet(path.read_bytes()).collect().columns)
    except UNREADABLE:
        return set()


def _scan(table: Table, source: Path | list[Path] | bytes) -> pl.LazyFrame:
    # A column that a later release adds reads as null.
    return pl.scan_parquet(source, glob=False, schema=table.schema, missing_columns="insert", extra_columns="ignore")
