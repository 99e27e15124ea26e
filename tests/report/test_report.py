import html
import json
import re
from base64 import b64decode
from pathlib import Path

import altair as alt
import dagster as dg
import numpy as np
import polars as pl
import pytest

from calibrant import tables
from calibrant.doubt.tables import PPO_RUNS, PPO_STEPS
from calibrant.metrics.headlines import percent
from calibrant.report import charts
from calibrant.report.pictures import main_plots
from calibrant.report.results import Results
from calibrant.report.verdict import verdict
from calibrant.store.warehouse import Recipe, Warehouse
from support.browser import opened
from support.data import doublings, embedded, flipped, grounded, paired, recorded, write
from support.doubles import doubler

pytestmark = pytest.mark.usefixtures("nightly_report")

MARKUP = "</script><img src=x onerror=alert(1)><!--"
PAGE = Path("warehouse/report.html")
DRAWN = """places => places.map(place => {
    const marks = [...place.querySelectorAll('svg .role-mark > *')].map(mark => mark.getBoundingClientRect());
    return marks.some(box => box.width + box.height > 3) && place.firstChild.getBoundingClientRect().width > 200;
})"""


def words(project, *names):
    project.ok("report", *names)
    return html.unescape(re.sub(r"<script.*?</script>|<style.*?</style>|<[^>]*>", "", PAGE.read_text(), flags=re.S))


def marked_up(frame):
    category = pl.col("question").str.head(3) + MARKUP
    return frame.with_columns(question=MARKUP + pl.col("question"), answer=pl.lit(f"a {MARKUP}"), category=category)


def record_training(project, name):
    """Training for real takes a minute, which test_real_models spends."""
    warehouse, steps = Warehouse(project.root / "warehouse"), np.arange(1000)
    run = {c.name: "x" if c.dtype == pl.String else 1 for c in PPO_RUNS.own_columns}
    curves = {"run": 1, "step": steps, **dict.fromkeys(["reward", "kl", "validation_auroc"], steps / 1000)}
    curves["validation_ece"] = 0.0625
    for table, rows in ((PPO_RUNS, run), (PPO_STEPS, curves)):
        warehouse.write(table, name, pl.DataFrame(rows), Recipe({}, {}), "test", None)


def test_in_a_browser_every_chart_is_drawn_and_markup_is_text(project, server):
    server.reply = doubler
    doublings(70).write_csv("sums.csv")
    write("days/0.csv", marked_up(recorded(400)).write_csv())
    project.configure(
        models={"m": {"engine": "openai", "model": "m", "base_url": server.url}},
        datasets={"logs": {"path": "days/*.csv", "decisions": {"target_error": 0.45}}, "sums": {"path": "sums.csv"}},
        sampling={"samples": 2},
    )
    project.ok("hedge", "logs")
    marked_up(flipped(recorded(200, seed=1))).write_csv("days/1.csv")
    project.alarms("nightly")
    record_training(project, "logs")
    project.ok("report", "--output", "all.html")

    with opened(project.root / "all.html") as (page, troubles):
        assert len(set(page.locator("h3").all_inner_texts())) == 13
        drawn = page.eval_on_selector_all(".chart", DRAWN)
        assert len(drawn) >= 25
        assert all(drawn)
        for text in page.locator("figure script").all_text_contents():
            alt.Root.validate(json.loads(text))
        assert page.locator(".mistake p").first.inner_text().startswith(MARKUP)
        assert page.get_by_role("cell", name=f"category=law{MARKUP}").count() == 1
        page.locator("figure", has_text="by slice").locator(".mark-symbol path").first.hover(force=True)
        assert MARKUP in page.locator("#vg-tooltip-element").inner_text()
        assert "% or above" in page.locator("figure", has_text="Risk against coverage").first.inner_text()
        assert "0.0625" in page.locator("figure", has_text="Validation ECE").inner_text()  # a flat line's axis
        assert page.locator("img").count() == 0
        page.set_viewport_size({"width": 360, "height": 700})
        page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
        assert page.eval_on_selector_all(".scroll", "tables => tables.every(t => t.scrollWidth <= t.clientWidth)")
        assert "labels are held as suspect" in " ".join(page.locator(".note").all_inner_texts())
        assert troubles == []


def test_the_verdict_and_the_bins_agree_with_the_rows(fitted):
    query = "FROM confidences NATURAL JOIN answers NATURAL JOIN examples"
    every = pl.DataFrame(fitted.sql(f"SELECT split, correct, decision, recorded_scores['stated'] AS stated {query}"))
    rows = every.filter(split="train")  # since there are fewer than 100 test rows
    answered, said = rows.filter(decision="answer"), words(fitted)
    assert f"right {every['correct'].mean():.0%} of the time (95% interval: " in said
    assert f"Only {300 - rows.height} test rows have a label, so the figures are from training rows" in said
    assert f"raw confidence, stated, averages {rows['stated'].mean():.0%}" in said
    share, risk = (every["decision"] == "answer").mean(), 1 - answered["correct"].mean()
    assert f"Of all 300 answers, labelled or not, {share:.0%} are let through." in said
    assert f"{answered.height} are let through, and {risk:.0%} of those are wrong" in said
    bins = Results(Warehouse(fitted.root / "warehouse"), "logs").histograms()["stated"]
    assert bins["answers"].sum() == rows.height
    assert bins.filter(pl.col("start") > 0.89, outcome="wrong")["answers"].sum() == len(
        rows.filter(pl.col("stated") >= 0.9, correct=False)
    )


@pytest.mark.parametrize(
    ("ece", "overconfidence", "floor", "answers", "conclusion", "tone"),
    [
        (0.05, 0.01, 0.09, 203, "Well calibrated", "good"),
        (0.12, 0.11, 0.09, 203, "Too sure", "bad"),
        (0.12, -0.11, 0.09, 203, "Not sure enough", "bad"),
        (0.12, 0.01, 0.09, 203, "Off in both directions", "bad"),
        (0.08, 0.01, 0.11, 150, "Too few test rows to tell", "neutral"),
        (0.05, 0.01, 0.3, 20, "Too few test rows to tell", "neutral"),
    ],
)
def test_the_conclusion_follows_from_the_ece_and_its_floor(
    fitted, ece, overconfidence, floor, answers, conclusion, tone
):
    warehouse = Warehouse(fitted.root / "warehouse")
    value = pl.col("metric").replace_strict({"ece": ece, "overconfidence": overconfidence}, default=pl.col("value"))
    high = pl.when(metric="ece_floor").then(floor).when(metric="ece").then(ece + 0.04).otherwise("high")
    metrics = warehouse.read(tables.METRICS, "logs").with_columns(value=value, high=high, n=answers)
    warehouse.amend(tables.METRICS, "logs", metrics, "test", None)
    finding = verdict(Results(warehouse, "logs"))[2]
    assert (finding.value, finding.tone) == (conclusion, tone)


def test_a_mistake_shows_its_options_and_a_few_accepted_answers(project):
    rows = embedded(80)
    datasets = {
        "choices": rows.with_columns(options=pl.lit("Lyon | Paris"), answer=pl.lit("A"), gold=pl.lit("B")),
        "aliases": rows.with_columns(answer=pl.lit("Lyon"), gold=pl.lit('["p", "q", "r", "s", "t"]')),
        "graded": rows.with_columns(answer=pl.lit("Nice"), gold=None),
    }
    for name, frame in datasets.items():
        frame.write_csv(f"{name}.csv")
    project.configure(datasets={name: {"path": f"{name}.csv"} for name in datasets})
    project.ok("run")
    assert set(re.findall("Answered (?!without a person)(.*)", words(project))) == {
        "A. Lyon; accepted: B. Paris",
        "Lyon; accepted: p; q; r and 2 more",
        "Nice",
    }


def test_it_says_what_is_missing(project):
    rows = embedded(80)
    datasets = {
        "unlabelled": rows.with_columns(correct=None, gold=None).head(5),
        "flawless": rows.with_columns(correct=True).head(9),
        "untested": rows.with_columns(split=pl.lit("train"), score_stated=pl.col("score_stated") * -9),
        "unrun": rows,
    }
    for name, frame in datasets.items():
        frame.write_csv(f"{name}.csv")
    settings = {name: {"path": f"{name}.csv"} for name in datasets}
    settings["untested"] |= {"scores": {"stated": {"scale": "raw"}}, "decisions": {"target_error": 0.01}}
    project.configure(datasets=settings)
    assert "no results to report on" in project.fails("report")
    project.ok("run", "unlabelled", "flawless", "untested")
    Path("flawless.csv").unlink()
    said = words(project)
    for part in (
        "No answer has a label",
        "no calibrated probabilities yet",
        "No file matches flawless.csv",
        "No test row has a label, so the figures are from training rows",
        "None of its raw scores is a probability",
        "No threshold can be certified",
        "never run",
        "The table metrics is not built yet",
    ):
        assert part in said
    with opened(project.root / PAGE) as (page, troubles):
        assert all(page.eval_on_selector_all(".chart", DRAWN))
        assert troubles == []
    assert "untested" not in words(project, "flawless")
    assert "Did you mean 'flawless'?" in project.fails("report", "flawles")
    assert "ends in .html" in project.fails("report", "--output", "unrun.csv")


def test_the_night_writes_it_only_when_there_is_news(daily):
    daily.ok("nightly")
    first = PAGE.stat().st_ino
    daily.ok("nightly")
    assert PAGE.stat().st_ino == first
    write("days/1.csv", "question,answer,correct\nq,a,perhaps\n")
    daily.alarms("nightly")
    assert "Row 2 of days/1.csv is set aside" in PAGE.read_text()


@pytest.mark.usefixtures("real_history")
def test_dagster_shows_the_main_plots_and_draws_them_only_when_they_change(project, monkeypatch):
    embedded(80).write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv"}})
    project.ok("run")
    with dg.DagsterInstance.from_config("warehouse/dagster") as instance:
        shown = instance.get_latest_materialization_event(dg.AssetKey("metrics")).asset_materialization.metadata
    assert "The model is right" in shown["verdict"].value
    pictures = re.findall(r"base64,(.*?)\)", shown["reliability"].value + shown["risk_coverage"].value)
    assert [b64decode(picture)[1:4] for picture in pictures] == [b"PNG"] * 3

    monkeypatch.setattr("vl_convert.vegalite_to_png", lambda *_, **__: b"new")
    assert main_plots(Warehouse(Path("warehouse")), "logs")["reliability"] == shown["reliability"].value
    embedded(120).write_csv("logs.csv")
    project.ok("run")
    assert main_plots(Warehouse(Path("warehouse")), "logs")["reliability"] != shown["reliability"].value
    assert len(json.loads(Path("warehouse/memos/logs/plots.json").read_text())) == 1


def test_a_share_is_not_rounded_to_all_or_none():
    shares = [0, 0.0004, 0.037, 0.5, 0.996, 0.9996, 1]
    assert [*map(percent, shares)] == ["0%", "under 0.1%", "3.7%", "50%", "99.6%", "over 99.9%", "100%"]


def test_methods_are_named_by_their_cost_unless_the_names_would_collide():
    rows = pl.DataFrame(
        [
            ("free", "raw", 0.7, 0),
            ("calibrated", "calibrated", 0.8, 500),
            ("near", "other", 0.801, 490),
            ("poor", "other", 0.5, 500),
        ],
        schema=["method", "stage", "auroc", "tokens"],
        orient="row",
    )
    for shown, named in ((rows, {"free", "calibrated", "poor"}), (rows[:1], {"free"})):
        (drawn,) = charts.vega_lite_spec(charts.quality_against_cost(shown))["datasets"].values()
        assert {row["label"] for row in drawn} - {""} == named


def test_a_calibrator_without_a_signal_is_not_praised(project):
    random = np.random.default_rng(0)
    recorded(600).with_columns(correct=random.random(600) < 0.85, score_stated=0.9).write_csv("logs.csv")
    project.ok("add", "logs.csv", "--name", "logs")
    assert "No signal was found" in project.ok("run")
    text = words(project)
    assert all(phrase in text for phrase in ("No signal found", "token probabilities", "No safer than chance"))
    assert "Well calibrated" not in text


def test_each_sentence_of_the_verdict_has_one_basis_and_names_it(project):
    recorded(250).write_csv("logs.csv")
    project.ok("add", "logs.csv", "--name", "logs")
    project.ok("run")
    text = words(project)
    counts = project.sql(
        """SELECT count(*) AS labelled, count(*) FILTER (decision = 'answer') AS given,
        avg((NOT correct)::INTEGER) FILTER (decision = 'answer') AS wrong
        FROM confidences JOIN answers USING (example_id) WHERE split = 'train'"""
    )[0]
    assert (
        f"Of the {counts['labelled']} labelled training answers, {counts['given']} are let through, "
        f"and {percent(counts['wrong'])} of those are wrong"
    ) in text
    assert text.count(f"On {counts['labelled']} labelled training answers") == 2
    assert ("Every answer has a label" in text, "too few labels" in text.lower()) == (True, False)


def test_held_labels_are_left_out_of_the_figures_and_dagsters_verdict_says_so(daily):
    figures = "SELECT split, n, auroc FROM headline WHERE method = 'calibrated' ORDER BY 1"
    before = daily.sql(figures)
    flipped(recorded(150, seed=1)).write_csv("days/1.csv")
    daily.alarms("nightly")
    assert daily.sql(figures) == before
    assert daily.value("SELECT count(*) FROM judged WHERE method = 'calibrated'") == 300
    in_dagster = " ".join(main_plots(Warehouse(Path("warehouse")), "logs")["verdict"].split())
    assert all("150 labels are held as suspect" in text for text in (words(daily), in_dagster))


def test_every_doubtful_sentence_is_marked(project):
    rows = grounded().drop("claims")
    invented = " ".join(f"The owner repairs {n} antique violins in Naples." for n in range(900, 908))
    long_one = rows.head(1).with_columns(id=pl.lit("long"), answer=pl.lit(invented), correct=None, spans=None)
    write(
        "logs.jsonl",
        [*rows.with_columns(split=pl.lit("train")).to_dicts(), long_one.row(0, named=True) | {"split": "test"}],
    )
    project.configure(datasets={"logs": {"path": "logs.jsonl"}})
    project.ok("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("calibrant.report.results.reported_split", lambda _: "test")
        assert "only marked: 3 more" in words(project)
    assert len(re.findall(r"<mark[^>]*>The owner repairs", PAGE.read_text())) == 8


def test_a_cascade_that_is_over_its_allowance_says_so(project):
    frames = paired()
    is_test = pl.int_range(pl.len()) % 3 == 0
    for name, rows in frames.items():
        rows = rows.with_columns(split=pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train")))
        # On the test rows, the small model is sure of everything.
        sure = pl.when(is_test & (name == "small")).then(0.99).otherwise("score_stated")
        rows.with_columns(score_stated=sure).write_csv(f"{name}.csv")
    cascade = {"stages": ["small", "large"], "max_accuracy_loss": 0.01}
    project.configure(datasets={name: {"path": f"{name}.csv"} for name in frames}, cascades={"both": cascade})
    assert "That is over its allowance of 1.0 points" in project.ok("run")
    assert "over its allowance" in words(project)
