import shutil
from pathlib import Path

import duckdb
import pytest

import calibrant
from support.data import recorded

SETTINGS = {"datasets": {"logs": {"path": "days/*.csv"}}, "nightly": {"webhook_env": "HOOK"}}


@pytest.fixture
def hooked(daily, server, monkeypatch):
    monkeypatch.setenv("HOOK", server.url)
    daily.configure(**SETTINGS)
    return daily


def cut_short(path):
    path = Path("warehouse", path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2] if path.exists() else b"{")


def test_damaged_files_that_can_be_rebuilt_are(hooked):
    before = hooked.sql("FROM scores")
    for table in ("examples", "answers", "scores", "confidences", "metrics"):
        cut_short(f"tables/{table}/logs.parquet")
    cut_short("tables/scores/_schema.parquet")
    cut_short("alarms_told.json")
    Path("warehouse/calibrant.duckdb").write_bytes(b"")
    assert "is damaged" in hooked.ok("status")
    assert "logs.parquet is damaged" in hooked.fails("sql", "FROM scores")
    hooked.ok("nightly")
    assert hooked.sql("FROM scores") == before
    with duckdb.connect("warehouse/calibrant.duckdb", read_only=True) as client:
        assert client.sql("SELECT count(*) FROM calibrators").fetchall() == [(1,)]


@pytest.mark.parametrize(
    "path",
    [
        "tables/calibrators/logs.parquet",
        "tables/drift/logs.parquet",
        "tables/lineage/logs.parquet",
        "format.json",
        "cache.sqlite",
    ],
)
def test_other_damage_is_named_with_its_remedy_and_reaches_the_webhook(hooked, server, path):
    recorded(5, seed=1).write_csv("days/1.csv")
    Path("warehouse", path).write_bytes(b"damaged" * 1000)
    message = hooked.fails("nightly")
    assert f"{path} is damaged" in message
    assert "delete it" in message.lower()
    assert path in server.bodies[-1]["text"]
    Path("warehouse", path).unlink()
    hooked.ok("nightly")


def test_a_broken_config_reaches_the_webhook(hooked, server):
    Path("calibrant.yaml").write_text("nightly: {webhook_env: HOOK}\ndatasets: [")
    hooked.fails("nightly")
    assert "calibrant.yaml, line 2" in server.bodies[-1]["text"]


def test_a_copied_catalog_reads_the_copys_tables(daily, tmp_path_factory):
    daily.ok("run")
    copy = shutil.copytree(daily.root, tmp_path_factory.mktemp("elsewhere") / "it's [a] copy")
    Path("warehouse/tables/answers/logs.parquet").unlink()
    with duckdb.connect(copy / "warehouse/calibrant.duckdb", read_only=True) as client:
        assert client.sql("SELECT count(*) FROM answers").fetchall() == [(300,)]
    with duckdb.connect() as client:
        client.execute("ATTACH 'warehouse/calibrant.duckdb' AS original (READ_ONLY)")
        assert client.sql("SELECT count(*) FROM original.answers").fetchall() == [(0,)]


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_renamed_dataset_keeps_its_history(daily, by_hand):
    before = calibrant.load(daily.root, "logs").predict(recorded(5, seed=1))
    if by_hand:
        config = Path("calibrant.yaml")
        config.write_text(config.read_text().replace("\n  logs:", "\n  support:"))
        assert "calibrant rename" in daily.ok("prune")
    daily.ok("rename", "logs", "support")
    assert daily.written_by("run") == set()
    daily.ok("prune")
    assert daily.column("SELECT DISTINCT experiment FROM lineage") == ["support"]
    assert calibrant.load(daily.root, "support").predict(recorded(5, seed=1)).equals(before)
    assert "There is no dataset 'logs'" in daily.fails("rename", "logs", "other")
