"""The `results` judge: it runs a query and its gold on the user's database, and compares their rows."""

import glob
import json
import re
import subprocess
import sys
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from threading import Timer
from typing import Any

import polars as pl

from calibrant.config import Judge
from calibrant.errors import CalibrantError
from calibrant.tables import FLAG, TEXT
from calibrant.values.code import code_form, query_in

CATEGORY = "{category}"  # in the setting `database`, it stands for each row's
PLAIN_NAME = re.compile(r"\w[\w. -]*")  # so that a row cannot name a file elsewhere
WORKER = Path(__file__).with_name("query_worker.py")
OPENING_SECONDS = 60

Outcome = dict[str, Any]  # as `query_worker` writes it
Verdict = tuple[bool | None, str | None]  # with the reason, if it is unclear


class Database:
    """Runs queries read-only, with no access to files, extensions or the network. Close it after use."""

    def __init__(self, path: Path, seconds: float) -> None:
        self._path, self._seconds = path.resolve(), seconds
        self._worker: subprocess.Popen[str] | None = None
        self.run = lru_cache(maxsize=16)(self._run)  # many answers share a gold

    def close(self) -> None:
        if self._worker:
            self._worker.kill()
            with suppress(BrokenPipeError):
                self._worker.communicate()
            self._worker = None

    def _run(self, query: str) -> Outcome:
        if not self._worker:
            # -P keeps this folder's modules from hiding Python's own.
            command, pipe = [sys.executable, "-P", str(WORKER), str(self._path)], subprocess.PIPE
            self._worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)
            if problem := self._exchange("", OPENING_SECONDS):
                raise CalibrantError(f"The database {self._path} cannot be opened: {next(iter(problem.values()))}.")
        return self._exchange(json.dumps(query) + "\n", self._seconds)

    def _exchange(self, line: str, seconds: float) -> Outcome:
        worker = self._worker
        assert worker and worker.stdin and worker.stdout
        timer = Timer(seconds, worker.kill)
        timer.start()
        try:
            worker.stdin.write(line)
            worker.stdin.flush()
            return dict(json.loads(worker.stdout.readline()))
        except (BrokenPipeError, ValueError):
            self.close()
            return {"stopped": f"it did not end within {seconds:g} seconds and its memory"}
        finally:
            timer.cancel()


def database_files(pattern: str) -> list[Path]:
    """Return the files that the setting `database` may stand for."""
    names = glob.glob(glob.escape(pattern).replace(CATEGORY, "*"))  # noqa: PTH207
    return sorted(filter(Path.is_file, map(Path, names)))


def judge_queries(rows: pl.DataFrame, settings: Judge) -> pl.DataFrame:
    """Judge each query by whether it gives the rows of a gold query."""
    pattern = settings.database or ""
    if not database_files(pattern):
        raise CalibrantError(f"There is no database {pattern}. Check the setting judge.database.")
    category = pl.col("category").fill_null("") if CATEGORY in pattern else pl.lit("")
    rows = rows.select("answer", "gold", category=category).with_row_index()
    found: list[Verdict] = [(None, "there is no database for its category")] * rows.height
    for (name,), own in rows.partition_by("category", as_dict=True).items():
        path = Path(pattern.replace(CATEGORY, name))
        if (CATEGORY in pattern and not PLAIN_NAME.fullmatch(name)) or not path.is_file():
            continue
        with closing(Database(path, settings.query_seconds)) as database:
            for index, answer, golds in own.select("index", "answer", "gold").iter_rows():
                verdicts = [_judge(query_in(answer), query_in(gold), database) for gold in golds]
                found[index] = max(verdicts, key=lambda verdict: (False, None, True).index(verdict[0]))
    return pl.DataFrame(found, {"correct": FLAG, "unclear": TEXT}, orient="row")


def _judge(query: str, gold: str, database: Database) -> Verdict:
    wanted, given = database.run(gold), database.run(query)
    if "rows" not in wanted:
        return None, f"the gold query gives no result: {wanted.get('stopped', 'the database refuses it')}"
    if "stopped" in given:
        return None, f"the query was stopped: {given['stopped']}"
    if "error" in given:
        return False, None
    if not (given["rows"] or wanted["rows"]):
        return (True, None) if code_form(query) == code_form(gold) else (None, "neither query gives any row")
    pairs = [(given["rows"], wanted["rows"]), (_by_columns(given["rows"]), _by_columns(wanted["rows"]))]
    if any(own == theirs for own, theirs in pairs):
        return True, None
    if all(sorted(own) != sorted(theirs) for own, theirs in pairs):
        return False, None
    from calibrant.values.sql import sort_directions

    if not (directions := sort_directions(gold)):
        return True, None
    is_sorted_alike = sort_directions(query)[:1] == directions[:1]
    return (None, "the rows are in another order, perhaps only among ties") if is_sorted_alike else (False, None)


def _by_columns(rows: list[list[str]]) -> list[list[str]]:
    """Return the rows with their columns in an order that depends only on what they hold."""
    return [list(row) for row in zip(*sorted(zip(*rows, strict=True), key=sorted), strict=True)]
