"""The `results` judge, and the limits within which it runs a model's query."""

import sqlite3
from contextlib import closing

import duckdb
import polars as pl
import pytest

from calibrant.config import Judge
from calibrant.errors import CalibrantError
from calibrant.judging.databases import Database, judge_queries

SETUP = "CREATE TABLE t (a INT, b TEXT); INSERT INTO t VALUES (1, 'x'), (2, 'y'), (3, 'y');"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture(params=["sqlite", "duckdb"])
def path(request, tmp_path):
    path = tmp_path / "shop.db"
    with closing({"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(path)) as connection:
        (connection.executescript if request.param == "sqlite" else connection.execute)(SETUP)
    return path


def judged(pairs, database, category=None):
    rows = pl.DataFrame([{"answer": answer, "gold": [gold], "category": category} for answer, gold in pairs])
    return judge_queries(rows, Judge(database=str(database)))


def test_a_query_is_right_if_it_gives_the_golds_rows(path):
    cases = {
        ("SELECT b, a * 1.0 FROM t ORDER BY a DESC", "SELECT a, b FROM t"): True,
        ("SELECT a FROM t WHERE a >= 2", "SELECT a FROM t WHERE b = 'y'"): True,
        ("SELECT DISTINCT b FROM t", "SELECT b FROM t"): False,
        ("SELECT a FROM t ORDER BY a", "SELECT a FROM t ORDER BY a DESC"): False,
        ("SELECT a FROM t ORDER BY b, a DESC", "SELECT a FROM t ORDER BY b, a"): None,
        ("SELECT c FROM t", "SELECT a FROM t"): False,
        ("SELECT a FROM t", "SELECT c FROM t"): None,
        ("SELECT a FROM t WHERE a > 9", "SELECT b FROM t WHERE a < 0"): None,
    }
    verdicts = judged(cases, path)
    assert verdicts["correct"].to_list() == list(cases.values())
    assert verdicts["unclear"].is_null().equals(verdicts["correct"].is_not_null())


def test_a_query_can_only_read_its_database(path, tmp_path):
    (other := tmp_path / "other.csv").write_text("a\n1\n")
    before, made = path.read_bytes(), tmp_path / "made"
    queries = [
        "DELETE FROM t",
        "SELECT 1; DROP TABLE t",
        "CREATE TEMP TABLE t AS SELECT 1",
        f"ATTACH '{made}' AS made",
        f"VACUUM INTO '{made}'",
        f"COPY t TO '{made}'",
        f"SELECT * FROM read_csv('{other}')",
        f"SELECT * FROM '{other}'",
        f"SELECT load_extension('{made}')",
        f"LOAD '{made}'",
        "SET enable_external_access = true",
        "PRAGMA query_only = 0",
    ]
    with closing(Database(path, 10)) as database:
        assert [query for query in queries if "rows" in database.run(query)] == []
        assert database.run("SELECT count(*) FROM t") == {"rows": [["3"]]}
    assert path.read_bytes() == before
    assert {each.name for each in tmp_path.iterdir()} == {"shop.db", "other.csv"}


def test_a_query_is_stopped_at_its_limits_and_the_next_one_runs(path):
    with closing(Database(path, 0.3)) as database:
        assert "within 0.3 seconds" in database.run(ENDLESS.format("count(*)"))["stopped"]
    with closing(Database(path, 20)) as database:
        many = ", ".join(f"t t{number}" for number in range(11))
        assert "100,000 rows" in database.run(f"SELECT 1 FROM {many}")["stopped"]
        assert database.run("SELECT 1") == {"rows": [["1"]]}


@pytest.mark.parametrize("path", ["sqlite"], indirect=True)
def test_a_category_names_its_database_and_no_other_file(path, tmp_path):
    pair = [("SELECT 1", "SELECT 1")]
    assert judged(pair, tmp_path / "{category}.db", "shop")["correct"][0]
    for category in (f"../{tmp_path.name}/shop", "absent", None):
        assert "no database" in judged(pair, tmp_path / "{category}.db", category)["unclear"][0]
    (tmp_path / "rows.csv").write_text("a\n1\n")
    for name, problem in (("rows.csv", "no SQLite or DuckDB file"), ("absent.db", "There is no database")):
        with pytest.raises(CalibrantError, match=problem):
            judged(pair, tmp_path / name)
