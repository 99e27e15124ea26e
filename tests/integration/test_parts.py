"""Large tables are stored in parts, and a night builds only what is new. Here a part has 50 examples."""

import hashlib
import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from calibrant import tables
from calibrant._internal import hashing
from calibrant.calibration.calibrator import ProbabilityModel
from calibrant.steps.checks.calibration import vectors_alike
from calibrant.steps.step import STEPS
from calibrant.steps.traffic_sample import _settled_files
from calibrant.store.warehouse import Warehouse
from calibrant.tables.listing import TABLES
from support.data import CHECKOUT, embedded, write

COMPARED = [*(table for table in TABLES.values() if table.in_parts), tables.METRICS, tables.ACCURACY]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("calibrant.store.warehouse.PART_SIZE", 50)


@pytest.fixture
def grown(project):
    write("days/0.csv", embedded(120).write_csv())
    project.configure(datasets={"logs": {"path": "days/*.csv"}})
    project.ok("run")
    return project


def unlabelled(rows, seed):
    return embedded(rows, seed).drop("correct")


def contents(without=()):
    warehouse = Warehouse(Path("warehouse"))
    return {table.name: warehouse.read(table, "logs").drop(without, strict=False) for table in COMPARED}


def assert_equals_a_rebuild(project, without=()):
    before = contents(without)
    shutil.rmtree("warehouse")
    project.ok("run")
    for name, frame in contents(without).items():
        assert_frame_equal(before[name], frame)


def test_a_night_scores_the_new_rows_and_writes_their_parts_alone(grown, monkeypatch):
    scored, apply = [], ProbabilityModel.apply
    monkeypatch.setattr(ProbabilityModel, "apply", lambda self, rows: scored.append(len(rows)) or apply(self, rows))
    before = {path: path.stat().st_mtime_ns for path in Path("warehouse/tables/confidences").glob("logs*")}
    unlabelled(40, seed=1).write_csv("days/1.csv")
    grown.ok("run")
    after = {path: path.stat().st_mtime_ns for path in Path("warehouse/tables/confidences").glob("logs*")}
    assert sorted(path.stem for path in after if after[path] != before.get(path)) == ["logs@2", "logs@3"]
    assert sum(scored) == 3 * 40  # on arrival, and for `confidences` by our calibrator and the published one
    assert grown.value("SELECT count(*) FROM confidences") == 160
    assert_equals_a_rebuild(grown)


def test_rows_that_change_or_go_leave_the_tables_of_a_rebuild(grown):
    for day in (1, 2):
        unlabelled(60, seed=day).write_csv(f"days/{day}.csv")
    grown.ok("run")
    changed = pl.when(pl.int_range(60) < 5).then(0.5).otherwise("score_stated")
    unlabelled(60, seed=2).with_columns(score_stated=changed).write_csv("days/2.csv")
    Path("days/1.csv").unlink()
    grown.ok("run")
    assert_equals_a_rebuild(grown)


@pytest.mark.parametrize("seed", [0, 1])
def test_any_series_of_nights_leaves_the_tables_of_a_rebuild(grown, seed):
    """Each refit is made and promoted, since a rebuild has no earlier champion to keep."""
    nightly = {"min_new_labels": 1, "tolerance": 10}
    grown.configure(datasets={"logs": {"path": "days/*.csv", "labels": "labels/*.csv"}}, nightly=nightly)
    random, unreviewed = np.random.default_rng(seed), []
    for day, event in enumerate(["log", *random.permutation(["log", "labels", "edit", "delete", "labels"]), "log"], 1):
        if event == "log" or not unreviewed:
            unlabelled(70, seed=day).write_csv(f"days/{day}.csv")
            unreviewed.append(day)
        elif event == "labels":
            write(f"labels/{day}.csv", embedded(70, unreviewed.pop()).select("id", "correct").head(25).write_csv())
        elif event == "edit":
            unlabelled(70, unreviewed[0]).tail(60).with_columns(answer=pl.lit("new")).write_csv(
                f"days/{unreviewed[0]}.csv"
            )
        else:
            Path(f"days/{unreviewed.pop(0)}.csv").unlink()
        grown.ok("run")
    assert_equals_a_rebuild(grown, without=["version", "first_probability"])


def test_a_night_reads_no_vector_of_an_old_part(grown, monkeypatch):
    for day in (1, 2):
        unlabelled(5, seed=day).write_csv(f"days/{day}.csv")
        grown.ok("run")
    read, scan, read_part = set(), Warehouse.scan, Warehouse.read_part

    def scanning(self, table, experiment, only=None):
        read.update((table.name, part) for part in (self.parts(table, experiment) if only is None else only))
        return scan(self, table, experiment, only)

    def reading(self, table, experiment, part):
        read.add((table.name, part))
        return read_part(self, table, experiment, part)

    monkeypatch.setattr(Warehouse, "scan", scanning)
    monkeypatch.setattr(Warehouse, "read_part", reading)
    unlabelled(5, seed=3).write_csv("days/3.csv")
    grown.ok("run")
    assert {part for name, part in read if name in ("embeddings", "neighbor_features")} == {2}


def test_a_check_covers_every_part_that_changes(grown):
    warehouse, step = Warehouse(Path("warehouse")), STEPS["embeddings"]
    assert step.run_check(vectors_alike, warehouse, "logs") is None
    middle = warehouse.read_part(tables.EMBEDDINGS, "logs", 1)
    warehouse.store_part(tables.EMBEDDINGS, "logs", 1, middle.with_columns(pl.col("vector").list.head(1)))
    assert step.run_check(vectors_alike, warehouse, "logs") == "The vectors have 2 different lengths."


def test_a_remembered_hash_spares_reading_a_file_until_it_changes(tmp_path, monkeypatch):
    def in_new_process():
        hashing._digest_file.cache_clear()
        hashing.recall_file_hashes.cache_clear()
        monkeypatch.setattr(hashing, "_recalled", {})
        monkeypatch.setattr(hashing, "_settled", {})
        hashing.recall_file_hashes(memo)
        found = hashing.digest_file(file)
        hashing.remember_file_hashes(memo)
        return found

    file, memo = tmp_path / "large", tmp_path / "memo.json"
    file.write_bytes(b"a" * 2**18)
    first = in_new_process()
    assert not memo.exists()  # it could still change within the same tick of the clock
    monkeypatch.setattr(hashing, "SETTLING_SECONDS", -1)
    in_new_process()
    memo.write_text(memo.read_text().replace(first, "remembered"))
    assert in_new_process() == "remembered"
    file.write_bytes(b"b" * 2**18)
    assert in_new_process() == hashlib.sha256(b"b" * 2**18).hexdigest()


def test_new_labels_reach_every_part(grown):
    embedded(100, seed=1).write_csv("days/1.csv")
    grown.ok("run")
    assert grown.column("SELECT DISTINCT version FROM confidences") == [2]
    assert_equals_a_rebuild(grown, without=["version", "first_probability"])


@pytest.mark.parametrize("lost", ["memos", "tables/confidences/logs@1.parquet", "tables/examples/logs@1.parquet"])
def test_what_is_damaged_is_built_again(grown, lost):
    before, path = contents(), Path("warehouse", lost)
    for file in path.rglob("*.parquet") if path.is_dir() else [path]:
        file.write_bytes(b"damaged")
    unlabelled(1, seed=1).write_csv("days/1.csv")
    grown.ok("run")
    for name in ("examples", "confidences"):
        assert_frame_equal(contents()[name].filter(pl.col("example_id") != "10000"), before[name])


def test_parts_follow_forget_rename_and_remove(grown):
    def files_with_the_row():
        frames = map(pl.read_parquet, Path("warehouse").rglob("*.parquet"))
        return sum("00110" in frame["example_id"] for frame in frames if "example_id" in frame)

    assert files_with_the_row()
    grown.ok("forget", "logs", "00110")
    assert not files_with_the_row()
    assert not any(b"0x110" in path.read_bytes() for path in Path("warehouse").rglob("*") if path.is_file())
    grown.ok("run")
    grown.ok("rename", "logs", "chat")
    assert grown.written_by("run") == set()
    assert grown.sql("SELECT experiment, count(*) AS n FROM confidences GROUP BY 1") == [
        {"experiment": "chat", "n": 119}
    ]
    grown.ok("remove", "chat")
    assert {path.stem for path in Path("warehouse").rglob("*.parquet")} == {"_schema"}


@pytest.mark.parametrize("table", ["examples", "embeddings", "confidences"])
def test_a_released_warehouse_grows_into_parts_though_the_run_is_killed(project, monkeypatch, table):
    shutil.copytree(CHECKOUT / "tests/released/format_1", project.root, dirs_exist_ok=True)
    rows = pl.read_csv("logs.csv", infer_schema=False)
    more = rows.with_columns(pl.col("id", "question") + " again", correct=None)
    pl.concat([rows, more]).write_csv("logs.csv")
    before, store = project.sql("SELECT example_id, probability FROM confidences"), Warehouse._store

    def dying(self, which, experiment, frame, part=0):
        if (which.name, part) == (table, 2):
            raise OSError("No space left on device")
        return store(self, which, experiment, frame, part)

    with monkeypatch.context() as patch:
        patch.setattr(Warehouse, "_store", dying)
        project.fails("run")
    assert json.loads(Path("warehouse/format.json").read_text()) == {"format": 2}
    project.ok("run")
    after = project.sql("SELECT example_id, probability FROM confidences WHERE example_id NOT LIKE '% again'")
    assert after == [pytest.approx(row, abs=0.15) for row in before]  # the upgrade refits
    assert project.value("SELECT count(DISTINCT example_id) FROM confidences") == 2 * rows.height


def test_the_sample_of_a_rolling_window_of_logs_seldom_changes():
    def drawn_from(first_day):
        days = pl.Series([f"days/{day}.csv" for day in range(first_day, first_day + 90)])
        return _settled_files(pl.concat([days] * 300))

    samples = [drawn_from(day) for day in range(100)]
    assert min(map(len, samples)) >= 45
    assert sum(before != after for before, after in pairwise(samples)) <= 15
