"""One project with every kind of action, and one with a judge of the user's own."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest

import calibrant
from calibrant.answers.custom import find_judge
from support.actions import calls, queries, runs, verdicts
from support.browser import visiting
from support.data import write
from support.serving import reviewing

UNIT_TESTS = """
import calibrant

def passes(row):
    return {"1": None, "2": RESULT}.get(row["id"], row["answer"].endswith("+ b"))

JUDGE = calibrant.CustomJudge(description="The tests pass.", judge=passes, version=VERSION)
"""


def test_every_kind_goes_from_its_log_to_the_report_the_review_page_and_predict(project):
    unlabelled = pl.when(pl.int_range(pl.len()) > 3).then("correct")
    logs = {
        "calls": calls(50),
        "runs": runs(50).with_columns(unlabelled),
        "queries": queries(50),
        "judge": verdicts(80),
    }
    logs["queries"] = logs["queries"].drop("correct").with_columns(gold=pl.format("SELECT 12 WHERE {}", "id"))
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript(
            "CREATE TABLE orders (id, total); INSERT INTO orders VALUES "
            + ", ".join(f"({n}, 12)" for n in range(1000, 1050))
        )
    for name, rows in logs.items():
        write(f"{name}.jsonl", rows.to_dicts())
    assert "The kind was inferred" in project.ok("add", "calls.jsonl", "--name", "calls")
    datasets = {name: {"path": f"{name}.jsonl"} for name in logs}
    datasets["queries"] |= {"judge": {"database": "shop.db"}, "methods": ["query_parses", "query_ran"]}
    project.configure(datasets=datasets)
    project.ok("run")

    good, bad = (
        calls(20, 1).filter(pl.col("answer").str.contains(": 7,") == each).row(0, named=True) for each in (False, True)
    )
    unknown = good | {"answer": good["answer"].replace("refund", "erase")}
    scored = calibrant.load(project.root, "calls").predict([good, bad, unknown])
    assert scored["probability"][0] > 0.5 > scored["probability"][1:].max()
    assert [claim["field"] for claim in scored["claims"][1] if claim["decision"] == "escalate"] == ["order"]

    assert project.column("SELECT DISTINCT judge FROM answers WHERE experiment = 'queries'") == ["results"]
    assert project.value("SELECT bool_and(correct = (answer LIKE '%total%')) FROM answers WHERE experiment = 'queries'")

    scored = calibrant.load(project.root, "runs").predict(runs(20, 1).select("messages", "score_stated"))
    assert set(scored["doubtful_step"]) == {None, 6}
    assert (
        scored.filter(doubtful_step=6)["probability"].max()
        < scored.filter(pl.col("doubtful_step").is_null())["probability"].min()
    )

    rows = [{"question": "?", "answer": "a.", "answer_swapped": each, "score_stated": 0.5} for each in "AB"]
    scored = calibrant.load(project.root, "judge").predict(rows)
    assert scored["predicted_label"].to_list() == ["A", "A"]
    assert scored["probability"][0] > scored["probability"][1]
    log, figures = logs["judge"], dict(map(dict.values, project.sql("SELECT metric, value FROM pairwise")))
    assert figures["position_bias"] == pytest.approx((log["answer"] != log["answer_swapped"]).mean() / 2)
    assert figures["win_rate"] == pytest.approx(((log["answer"] == "A") == log["correct"]).mean())
    own = log.filter(answer="B")
    by_class = project.sql(
        "SELECT sum(predicted) AS n, sum(precision * predicted) AS hits FROM classes WHERE class = 'B'"
    )
    assert by_class == [{"n": own.height, "hits": pytest.approx(own["correct"].sum())}]
    assert project.value("SELECT count(*) FROM metrics WHERE slice = 'answer=B'")

    project.ok("report")
    report = (project.root / "warehouse/report.html").read_text()
    for shown in ("Most doubtful:</b> it says", "&lt;b&gt;Error", "Confusion matrix", "Position bias"):
        assert shown in report

    with reviewing("runs") as client, visiting(str(client.base_url)) as (page, troubles):
        page.wait_for_selector("#turns li")
        assert page.locator("#turns .argument").first.inner_text().startswith("order: 50")
        assert "<b>" in page.locator("#turns .asked").last.inner_text()
        page.keyboard.press("y")
        page.wait_for_selector("#saved:has-text('Saved')")
    assert not troubles
    project.ok("run", "runs")
    assert project.column("SELECT status FROM late_labels") == ["used"]


def test_a_custom_judge_labels_answers_that_have_no_gold(project, monkeypatch):
    def install(result, version):
        write(f"site/judge_{version}.py", UNIT_TESTS.replace("RESULT", result).replace("VERSION", str(version)))
        write("site/mine-1.dist-info/entry_points.txt", f"[calibrant.judges]\nunit_tests = judge_{version}:JUDGE\n")
        monkeypatch.syspath_prepend(project.root / "site")
        find_judge.cache_clear()

    write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    rows = [{"id": n, "question": f"Add, take {n}.", "answer": f"return a {'+-'[n % 2]} b"} for n in range(30)]
    with pytest.raises(calibrant.CalibrantError, match="There is no judge 'unit_tests'"):
        calibrant.fit(rows, judge="unit_tests")
    for version, (result, problem) in enumerate(
        [("1 / 0", "raised ZeroDivisionError"), ("'no'", "type str on the row 2")]
    ):
        install(result, version)
        with pytest.raises(calibrant.CalibrantError, match=problem):
            calibrant.fit(rows, judge="unit_tests")
    install("True", 2)
    calibrator = calibrant.fit(rows, judge="unit_tests")
    monkeypatch.setattr("calibrant.answers.judges.by_custom_judge", lambda *_: pytest.fail("predict ran the judge"))
    right, wrong = calibrator.predict(rows[:2])["probability"]
    find_judge.cache_clear()
    assert right > 0.5 > wrong
