"""A night's run that is killed at random moments or fills the disk, beside one that is left alone; and an idle night.

Usage: python benchmarks/mishaps.py FILE [SMALL_DISK]

FILE has recorded answers. SMALL_DISK is an empty folder on a file system of about 20 MB, such as a tmpfs.
"""

import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import polars as pl

import calibrant
from calibrant.config import Settings
from calibrant.engines.encoder import Encoder
from calibrant.steps.graph import steps_of
from calibrant.steps.step import CALIBRATE
from calibrant.store.warehouse import Warehouse
from calibrant.tables import TIME
from calibrant.tables.listing import TABLES
from measuring import CALIBRANT, cost, run_project

KILLS, ROWS_A_DAY, EXPERIMENTS = 20, 150, 20
ROOM_LEFT = (0, 60_000, 200_000, 400_000)  # bytes


def contents(project: Path) -> dict[str, str]:
    """Every table, less its clock times. It fails if one cannot be read, or the champion cannot be loaded."""
    calibrant.load(project, "logs")
    tables = {name: Warehouse(project / "warehouse").read(table, "logs") for name, table in TABLES.items()}
    return {step.name: tables[step.name].drop(pl.selectors.by_dtype(TIME)).write_json() for step in steps_of(CALIBRATE)}


def recovers(project: Path, unbroken: dict[str, str]) -> bool:
    contents(project)
    subprocess.run([CALIBRANT, "nightly"], cwd=project, capture_output=True, check=True)
    same = contents(project) == unbroken
    shutil.rmtree(project)
    return same


def last_written(project: Path) -> str:
    return str(Warehouse(project / "warehouse").read(TABLES["lineage"], "logs")["table_name"][-1])


def kill_runs(eve: Path, unbroken: dict[str, str], seconds: float) -> None:
    moments = random.Random(0)
    for _ in range(KILLS):
        project, moment = Path(shutil.copytree(eve, eve.with_name("killed"))), moments.uniform(0.15, 0.95) * seconds
        with suppress(subprocess.TimeoutExpired):  # which sends SIGKILL
            subprocess.run([CALIBRANT, "nightly"], cwd=project, capture_output=True, timeout=moment)
        print(
            f"killed at {moment:.1f} s, after {last_written(project)}; same tables: {recovers(project, unbroken)}",
            flush=True,
        )


def fill_disk(eve: Path, unbroken: dict[str, str], disk: Path) -> None:
    for room in ROOM_LEFT:
        project = Path(shutil.copytree(eve, disk / "project"))
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - room))
        outcome = subprocess.run([CALIBRANT, "nightly"], cwd=project, capture_output=True, text=True)
        contents(project)
        (disk / "filler").unlink()
        print(f"{room:,} bytes free: exit {outcome.returncode}, after {last_written(project)}: {outcome.stderr[-300:]}")
        print(f"same tables: {recovers(project, unbroken)}", flush=True)


if __name__ == "__main__":
    rows = pl.read_parquet(sys.argv[1]).head(2 * ROWS_A_DAY)
    # With vectors in the file, the kills fall among the writes and not in the encoder's loading.
    rows = rows.with_columns(
        embedding=pl.Series(Encoder(Settings().encoder).encode(rows["question"].to_list())).arr.to_list()
    )
    with tempfile.TemporaryDirectory() as folder:
        eve = Path(folder) / "eve"
        eve.mkdir()
        rows.head(ROWS_A_DAY).write_parquet(eve / "1.parquet")
        run_project(eve, datasets={"logs": {"path": "*.parquet"}})
        rows.tail(ROWS_A_DAY).write_parquet(eve / "2.parquet")
        whole = Path(shutil.copytree(eve, eve.with_name("whole")))
        seconds, unbroken = cost([CALIBRANT, "nightly"], whole).seconds, contents(whole)
        if sys.argv[2:]:
            fill_disk(eve, unbroken, Path(sys.argv[2]))
        kill_runs(eve, unbroken, seconds)
        many = {f"logs{n}": {"path": str(whole / "1.parquet")} for n in range(EXPERIMENTS)}
        print(f"first night of {EXPERIMENTS} experiments:", run_project(Path(folder) / "many", datasets=many))
        print("a night with no change:", cost([CALIBRANT, "nightly"], Path(folder) / "many"))
