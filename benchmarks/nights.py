"""Thirty nights of real answers, with a change of model and a night of flipped labels, beside a frozen calibrator.

Usage: python benchmarks/nights.py RECORDED_FOLDER WORK_FOLDER [HALF_LIFE_DAYS]

RECORDED_FOLDER has mmlu_pro__llama-3.1-70b.parquet and mmlu_pro__gpt-4o.parquet.
"""

import json
import subprocess
import sys
import time
from datetime import date, timedelta
from pathlib import Path

import polars as pl

import calibrant
from calibrant._internal.column_hashes import uniform
from calibrant.metrics.formulas import values
from measuring import CALIBRANT, fetch, show

NIGHTS, SWAP, FLIP, LAST_ROWS = 30, 16, 22, 2000


def deal(recorded: Path) -> pl.DataFrame:
    """Each question comes on one night, answered by Llama before the swap and by GPT-4o from then on."""
    llama, gpt = (pl.read_parquet(recorded / f"mmlu_pro__{name}.parquet") for name in ("llama-3.1-70b", "gpt-4o"))
    turn = uniform(llama["id"], "night").rank("ordinal") - 1
    nights = llama.select("id", night=turn.cast(pl.Int64) * NIGHTS // llama.height + 1)
    before, after = (rows.join(nights, on="id") for rows in (llama, gpt))
    return pl.concat([before.filter(pl.col("night") < SWAP), after.filter(pl.col("night") >= SWAP)]).sort("night", "id")


def replay(rows: pl.DataFrame, project: Path) -> tuple[calibrant.Calibrator, list[int]]:
    """The champion on the eve of the swap, and the nights that ended in an alarm."""
    alarmed = []
    for night in range(1, NIGHTS + 1):
        day = rows.filter(night=night).drop("night").with_columns(timestamp=date(2026, 1, 1) + timedelta(night))
        day.with_columns(pl.col("correct") ^ (night == FLIP)).write_parquet(project / f"data/{night:02}.parquet")
        start = time.perf_counter()
        outcome = subprocess.run([CALIBRANT, "nightly"], cwd=project, capture_output=True, text=True)
        if outcome.returncode not in (0, 3):
            sys.exit(outcome.stderr)
        alarmed += [night] * (outcome.returncode == 3)
        seconds, champion = time.perf_counter() - start, calibrant.load(project, "answers")
        print(
            f"night {night}: exit {outcome.returncode}, version {champion.version}, {seconds:.0f} s",
            flush=True,
        )
        if night == SWAP - 1:
            frozen = champion
    return frozen, alarmed


def champions_with(ids: set[str], project: Path) -> list[int]:
    """The versions that ever served, and whose saved training rows include any of these."""
    served = fetch(project, "SELECT version, path FROM calibrators WHERE status IN ('champion', 'retired')")
    manifests = ((version, project / "warehouse" / path / "calibrator.json") for version, path in served.rows())
    return [version for version, path in manifests if ids & set(json.loads(path.read_text())["past"]["example_id"])]


if __name__ == "__main__":
    rows, project = deal(Path(sys.argv[1])), Path(sys.argv[2])
    (project / "data").mkdir(parents=True)
    recency = {"half_life_days": float(sys.argv[3])} if sys.argv[3:] else {}
    settings = {"datasets": {"answers": {"path": "data/*.parquet"}}, "recency": recency}
    (project / "calibrant.yaml").write_text(json.dumps(settings))
    frozen, alarmed = replay(rows, project)
    show(project, "SELECT night, signal, detail FROM drift WHERE alarm ORDER BY ALL")
    show(project, "SELECT night, version, status, reason FROM calibrators ORDER BY version")
    print(f"Alarms on nights {alarmed}. The swap was on night {SWAP}, and the flip on night {FLIP}.")
    print("Champions fitted on flipped labels:", champions_with(set(rows.filter(night=FLIP)["id"]), project))
    firsts = fetch(project, "SELECT example_id AS id, first_probability FROM confidences")
    last = rows.tail(LAST_ROWS).join(firsts, on="id", maintain_order="left")
    for name, chances in (("nightly", last["first_probability"]), ("frozen", frozen.predict(last)["probability"])):
        figures = values(chances.to_numpy(), last["correct"].to_numpy())
        print(f"{name}, last {LAST_ROWS:,} rows: ECE {figures['ece']:.3f}, AUROC {figures['auroc']:.3f}")
