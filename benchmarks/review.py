"""The time from a verdict to the next answer on the review page, beside a query of `review_queue` for each answer.

Usage: python benchmarks/review.py [ROWS...]
By default 10,000 and 1,000,000 answers, each with a context. Their tables are written directly, with no run. The time
includes HTTP and putting the label on the disk, while the figures are fetched as the page fetches them.
"""

import http.client
import json
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

from calibrant import tables
from calibrant.store.catalog import Views
from calibrant.store.warehouse import Recipe, Warehouse
from measuring import CALIBRANT, write_project

LABELS = 500  # more than the server loads at a time
PAUSE_SECONDS = 0.1  # between verdicts, which is some sixty times as fast as a person
QUERIES = 3


def write_tables(folder: Path, count: int) -> Warehouse:
    number = pl.int_range(count)
    rows = pl.select(
        example_id=number.cast(pl.String),
        group_id=number.cast(pl.String),
        question=pl.format("When did shop {} open?", number),
        context=pl.format(
            "Shop {} sells lamps in Leeds. It opened in {}. It is shut on Sundays.", number, number % 2000
        ),
        answer=(number % 2000).cast(pl.String),
        split=pl.when(number % 10 < 3).then(pl.lit("test")).otherwise(pl.lit("train")),
        probability=pl.Series(np.random.default_rng(0).beta(4, 2, count)),
    )
    constants = {"answer_index": 0, "version": 1, "kind": "short_answer", "task": "short_answer", "status": "ok"}
    constants |= {"file": "logs.csv", "decision": "answer", "unfamiliar": False}
    rows = rows.with_columns(recorded_answer="answer", **{name: pl.lit(value) for name, value in constants.items()})
    rows.head(10).select("question", "context", "answer").write_csv(folder / "logs.csv")
    write_project(folder, datasets={"logs": {"path": "logs.csv"}})
    warehouse = Warehouse(folder / "warehouse")
    for table in (tables.EXAMPLES, tables.ANSWERS, tables.CONFIDENCES):
        warehouse.write(table, "logs", table.conform(rows), Recipe({}, {}), "benchmark", None)
    return warehouse


def call(port: int, route: str, **body: Any) -> tuple[float, Any]:
    start, connection = time.perf_counter(), http.client.HTTPConnection("127.0.0.1", port)
    content = json.dumps(body) if body else None
    connection.request("POST" if body else "GET", f"/v1/review/{route}", content, {"Content-Type": "application/json"})
    reply = json.load(connection.getresponse())
    assert "error" not in reply, reply
    return time.perf_counter() - start, reply


def label(port: int) -> tuple[list[float], list[float]]:
    """Return the seconds of each verdict, and of each update of the figures."""
    verdicts, random = [], np.random.default_rng(0)
    _, reply = call(port, "next", tab="a")
    with ThreadPoolExecutor(1) as pool:
        updates = [pool.submit(call, port, "progress")]
        for _ in range(LABELS):
            time.sleep(PAUSE_SECONDS)
            seconds, reply = call(port, "label", tab="a", id=reply["card"]["id"], correct=bool(random.random() < 0.7))
            verdicts.append(seconds)
            if updates[-1].done():
                updates.append(pool.submit(call, port, "progress"))
    return verdicts, [update.result()[0] for update in updates]


def query_seconds(warehouse: Warehouse) -> float:
    with closing(Views(warehouse, "logs")) as database:
        start = time.perf_counter()
        database.sql("SELECT example_id, question, context, answer FROM review_queue LIMIT 1").fetchall()
        return time.perf_counter() - start


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (10_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as folder:
            warehouse = write_tables(Path(folder), count)
            baseline = np.median([query_seconds(warehouse) for _ in range(QUERIES)])
            start, command = time.perf_counter(), [CALIBRANT, "review", "--port", "0"]
            with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
                try:
                    port = next(int(found[1]) for line in server.stderr if (found := re.search(r":(\d+)/", line)))
                    ready = time.perf_counter() - start
                    verdicts, updates = label(port)
                    gibibytes = psutil.Process(server.pid).memory_info().rss / 2**30
                finally:
                    server.terminate()
        median, slow, slowest = 1000 * np.percentile(verdicts, [50, 99, 100])
        print(
            f"{count:,} rows: the next answer in {median:.0f} ms (99th percentile {slow:.0f}, slowest {slowest:.0f}), "
            f"against {1000 * baseline:,.0f} ms for a query. The figures take {1000 * np.median(updates):,.0f} ms. "
            f"It starts in {ready:.1f} s, and holds {gibibytes:.2f} GiB.",
            flush=True,
        )
