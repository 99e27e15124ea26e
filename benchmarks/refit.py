"""The wait for a refit on the review page, beside `calibrant run` on a copy of the project with the same labels.

Usage: python benchmarks/refit.py FILE FOLDER [ROWS]
FILE has recorded answers, of which ROWS are logged without their labels. The page is then told those labels, and refits
at 80, 100 and 120 of them. FOLDER is made, and keeps the embeddings for a second run.
"""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
from review import call

from measuring import CALIBRANT, cost, run_project

LABEL_COUNTS = (80, 100, 120)


def wait_while(port: int, state: str) -> None:
    while (refit := call(port, "progress")[1]["refit"])["state"] == state:
        time.sleep(0.2)  # as the page does
    assert not refit["error"], refit


def main(file: str, folder_name: str, count: str = "2000") -> None:
    folder, rows = Path(folder_name).resolve(), pl.read_parquet(file).head(int(count))
    for made in ("warehouse/tables", "warehouse/calibrators", "review_labels"):
        shutil.rmtree(folder / made, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    rows.select("id", "question", "answer", pl.selectors.starts_with("score_")).write_csv(folder / "logs.csv")
    run_project(folder, datasets={"logs": {"path": "logs.csv"}})
    truth, given, copy = dict(rows.select("id", "correct").rows()), 0, folder.with_name("copy")
    with subprocess.Popen(
        [CALIBRANT, "review", "--port", "0"], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as page:
        try:
            port = next(int(found[1]) for line in page.stderr if (found := re.search(r":(\d+)/", line)))
            for wanted in LABEL_COUNTS:
                for _ in range(wanted - given):
                    card = call(port, "next", tab="a")[1]["card"]
                    call(port, "label", tab="a", id=card["id"], correct=truth[card["id"]])
                given = wanted
                shutil.copytree(folder, copy)
                whole = cost([CALIBRANT, "run"], copy)
                shutil.rmtree(copy)
                start = time.perf_counter()
                call(port, "refit", tab="a")
                wait_while(port, "running")
                refitted = time.perf_counter() - start
                wait_while(port, "reporting")
                print(
                    f"{given} labels: the page has the new fit after {refitted:.1f} s, and the report after "
                    f"{time.perf_counter() - start:.1f} s. A run takes {whole.seconds:.1f} s.",
                    flush=True,
                )
        finally:
            page.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
