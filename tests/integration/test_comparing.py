import json

import polars as pl
import pytest
from playwright.sync_api import expect
from scipy.stats import ttest_rel

from support.browser import visiting
from support.data import paired
from support.serving import reviewing

FRAMES = {name: frame.with_columns(category=pl.Series(["odd", "even"] * 100)) for name, frame in paired(200).items()}
TRUTH = FRAMES["large"]["correct"].mean() - FRAMES["small"]["correct"].mean()


def start(project, **frames):
    for name, frame in frames.items():
        frame.write_csv(f"{name}.csv")
    project.configure(datasets={name: {"path": f"{name}.csv"} for name in frames})
    project.ok("run")


def compared(project, *names):
    return json.loads(project.ok("compare", *names, "--format", "json"))


def test_the_difference_is_paired_and_a_label_carries_over_to_the_same_answer(project):
    again = FRAMES["large"].drop("correct").with_columns(pl.col("answer") + ".")
    start(project, **FRAMES, again=again)
    found = compared(project, "small", "large")
    interval = ttest_rel(*(FRAMES[name]["correct"].cast(pl.Int8) for name in ("large", "small"))).confidence_interval()
    assert (found["difference"], found["n"]) == (pytest.approx(TRUTH), 200)
    assert (found["low"], found["high"]) == pytest.approx(interval, abs=0.02)
    assert sum(each["difference"] for each in found["categories"].values()) == pytest.approx(2 * TRUTH)
    assert compared(project, "large", "small")["low"] == pytest.approx(-found["high"])
    said = project.ok("compare", "small", "again")
    assert f"again is better than small: {100 * TRUTH:+.1f} points" in said
    assert "200 labels are carried over" in said
    assert compared(project, "large", "again")["difference"] == 0
    assert "Did you mean 'large'?" in project.fails("compare", "small", "larg")

    project.ok("report", "small", "large")
    report = (project.root / "warehouse/report.html").read_text()
    assert "Is small better than large?" in report or "Is large better than small?" in report
    assert "answers got worse" in report


def test_the_page_shows_the_differing_answers_blind_and_their_labels_settle_it(project):
    start(project, **{name: frame.drop("correct") for name, frame in FRAMES.items()})
    assert compared(project, "small", "large")["difference"] is None
    caller, places = {"tab": "t"}, set()
    with reviewing("small", against="large") as client:
        with visiting(str(client.base_url)) as (page, troubles):
            shown = page.locator("#card[data-id]").get_attribute("data-id")
            left, right = (page.locator("#parts button").nth(place).bounding_box() for place in (0, 1))
            assert left["y"] == right["y"]
            page.keyboard.press("n")
            expect(page.locator("#card")).not_to_have_attribute("data-id", shown)
            page.keyboard.press("z")
            expect(page.locator("#card")).to_have_attribute("data-id", shown)
            page.keyboard.press("s")
            expect(page.locator("#card")).not_to_have_attribute("data-id", shown)
            assert troubles == []
        card = client.post("/v1/review/next", json=caller).json()["card"]
        for _ in range(40):
            assert not any(name in json.dumps(card) for name in FRAMES)
            right = str(1000 + int(card["question"].partition("x")[2].strip("?")))
            wrong = [part["claim_index"] for part in card["parts"] if part["text"] != right]
            places |= {tuple(wrong)}
            verdict = {**caller, "id": card["id"], "correct": not wrong, "wrong_claims": wrong}
            card = client.post("/v1/review/label", json=verdict).json()["card"]
        assert "large is better than small" in client.get("/v1/review/progress").json()["progress"]["comparison"]
    assert places >= {(0,), (1,)}
    found = compared(project, "small", "large")
    assert (found["labels"], found["labels_to_settle"]) == (40, 0)
    assert 0 < found["low"] < TRUTH < found["high"]
    assert "look after each batch" in found["summary"]
    project.ok("run")
    assert project.column("SELECT count(correct) FROM answers GROUP BY experiment") == [40, 40]
    assert compared(project, "small", "large")["labels"] == 40
