"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

CALIBRANT = str(Path(sys.executable).with_name("calibrant"))


class Cost(NamedTuple):
    seconds: float
    gibibytes: float  # at the peak
    processor_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.processor_seconds:.1f} of processor time), {self.gibibytes:.2f} GiB"


def cost(command: list[str], folder: str | Path | None = None) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status):
        sys.exit(f"{command[:2]} failed")
    gibibytes = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return Cost(time.perf_counter() - start, gibibytes, usage.ru_utime + usage.ru_stime)


def in_process(code: str) -> Cost:
    return cost([sys.executable, "-c", code])


def write_project(folder: str | Path, **settings: Any) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    (Path(folder) / "calibrant.yaml").write_text(json.dumps(settings, indent=1, default=str))


def run_project(folder: str | Path, **settings: Any) -> Cost:
    write_project(folder, **settings)
    return cost([CALIBRANT, "run"], folder)


def show(folder: str | Path, query: str) -> None:
    subprocess.run([CALIBRANT, "sql", query], cwd=folder, check=True)


def ask_peer(python: str, job: str, rows: Any) -> Any:
    """uqlm's results for a Polars frame, from its own environment."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder) / "rows.parquet", Path(folder) / "results.json"
        rows.write_parquet(source)
        subprocess.run([python, Path(__file__).with_name("peer.py"), job, source, output], check=True)
        return json.loads(output.read_text())


def fetch(folder: str | Path, query: str) -> Any:
    import polars as pl  # not at the top, where it would count towards a child's memory

    result = subprocess.run([CALIBRANT, "sql", query, "--format", "json"], cwd=folder, check=True, capture_output=True)
    return pl.DataFrame(json.loads(result.stdout))
