import json
import threading
from pathlib import Path
from socket import create_server

import polars as pl
import pytest
from playwright.sync_api import expect

from calibrant.errors import CalibrantError
from support.browser import visiting
from support.data import doublings, grounded, recorded, write
from support.serving import reviewing

MARKUP = "<img src=x onerror=alert(1)>"
TOKEN = "a-made-up-token-for-tests"


def lines():
    return [json.loads(line) for line in Path("review_labels/logs.jsonl").read_text().splitlines()]


def go_on(page, action):
    """Do something that brings another answer, and return the id of the one that was there."""
    shown = page.locator("#card[data-id]").get_attribute("data-id")
    action()
    expect(page.locator("#card")).not_to_have_attribute("data-id", shown)
    return shown


def test_answers_are_labelled_by_keyboard_and_a_marked_sentence_reaches_the_claims(project):
    grounded(13).select("id", pl.col("question", "context") + f" {MARKUP}", "answer").write_csv("logs.csv")
    project.configure(datasets={"logs": {"path": "logs.csv", "task": "long_answer"}})
    project.ok("run")
    may_end = threading.Event()

    def refit():
        may_end.wait(60)
        raise CalibrantError("The disk is full.")

    with reviewing("logs", refit) as client, visiting(str(client.base_url)) as (page, troubles):
        replies = []
        page.on("response", lambda response: "/v1/" in response.url and replies.append(response))

        def press(key):
            return go_on(page, lambda: page.keyboard.press(key))

        expect(page.locator("#question")).to_contain_text(MARKUP)
        expect(page.locator("#milestone")).to_contain_text("10 more labels")
        expect(page.locator("#context")).to_be_hidden()
        page.keyboard.press("c")
        expect(page.locator("#context")).to_be_visible()
        page.get_by_label("Your name").press_sequentially("any name")  # its letters are no verdicts
        page.keyboard.press("Enter")
        page.keyboard.press("2")
        page.keyboard.press("t")
        page.keyboard.type("not so")
        page.keyboard.press("Enter")
        sentence = page.locator("[aria-pressed=true] .value").inner_text()
        wrong = press("n")
        assert [lines()[0][key] for key in ("id", "correct", "reviewer", "note")] == [
            wrong,
            False,
            "any name",
            "not so",
        ]

        page.reload()
        press("z")
        expect(page.locator("[aria-pressed=true]")).to_contain_text(sentence)
        expect(page.get_by_label("Note")).to_have_value("not so")
        replies.clear()
        assert press("n") == wrong
        press("s")
        page.get_by_role("button", name="Refit").click()
        expect(page.locator("#refit-state")).to_contain_text("Refitting")
        for _ in range(9):
            press("y")
        expect(page.locator("#estimate")).to_have_text("90%")
        may_end.set()
        expect(page.locator("#refit-state")).to_contain_text("The disk is full.")
        cards = [reply.json()["card"] for reply in replies if reply.url.endswith("/label")]
        assert len(cards) == 11
        assert not any(word in json.dumps(cards) for word in ("probability", "percentile", "score", "audited"))
        assert troubles == []

    assert [line["correct"] for line in lines()] == [False, None, *[True] * 9]
    project.ok("run")
    assert project.sql("SELECT example_id, text FROM claim_signals WHERE NOT correct") == [
        {"example_id": wrong, "text": sentence}
    ]


@pytest.mark.usefixtures("unlabelled")
def test_a_phone_signs_in_labels_by_touch_and_opens_the_report():
    def refit():
        write("warehouse/report.html", "<h1>The report</h1>")

    with reviewing("logs", refit, TOKEN) as client:
        with visiting(str(client.base_url), 360, 640, has_touch=True, is_mobile=True) as (page, troubles):
            for token in ("wrong", TOKEN):
                page.get_by_label("Access token").fill(token)
                page.get_by_role("button", name="Start").tap()
                expect(page.get_by_role("alert", include_hidden=True)).to_have_text(
                    "" if token == TOKEN else "That is not the server's token."
                )
            go_on(page, page.get_by_role("button", name="Right").tap)
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            page.get_by_role("button", name="Refit").tap()
            with page.expect_popup() as report:
                page.get_by_role("link", name="Open the report").tap()
            expect(report.value.locator("h1")).to_have_text("The report")
            assert [trouble for trouble in troubles if "401" not in trouble] == []
        assert [line["correct"] for line in lines()] == [True]
        for route in ("progress", "report"):
            assert client.get(f"/v1/review/{route}").status_code == 401
        for route in ("next", "label", "undo", "refit"):
            assert client.post(f"/v1/review/{route}", json={"tab": "a"}).status_code == 401


@pytest.mark.usefixtures("unlabelled")
def test_other_sites_and_bad_requests_are_refused():
    with reviewing("logs") as client:
        assert "frame-ancestors 'none'" in client.get("/").headers["content-security-policy"]
        assert client.post("/v1/review/next", json={"tab": "a"}, headers={"Host": "other.example"}).status_code == 403
        assert client.post("/v1/review/refit", content='{"tab": "a"}').status_code == 415
        assert client.get("/v1/review/report").status_code == 404
        verdict = {"tab": "a", "id": client.post("/v1/review/next", json={"tab": "a"}).json()["card"]["id"]}
        for change, status in [
            ({"correct": "yes"}, 422),
            ({"note": "n" * 2001}, 422),
            ({"wrong_claims": [0]}, 422),
            ({"audited": True}, 422),
            ({"tab": "b"}, 409),
            ({}, 200),
            ({}, 409),
        ]:
            assert client.post("/v1/review/label", json=verdict | {"correct": False} | change).status_code == status
    assert len(lines()) == 1


def test_the_command_says_what_it_needs(project, monkeypatch):
    monkeypatch.delenv("CALIBRANT_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: create_server(("127.0.0.1", 0)))
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: pytest.fail("it must not start"))
    doublings(3).write_csv("sums.csv")
    recorded(3).write_csv("logs.csv")
    datasets = {"logs": {"path": "logs.csv"}, "sums": {"path": "sums.csv"}}
    project.configure(models={"m": {"model": "m"}}, datasets=datasets)
    assert "one of logs, sums__m" in project.fails("review")
    assert "`calibrant run sums__m` first" in project.fails("review", "sums")
    assert "CALIBRANT_TOKEN" in project.fails("review", "logs", "--host", "0.0.0.0")
    write("warehouse/tables/arrivals/logs.parquet", "not Parquet")
    assert "is damaged" in project.fails("review", "logs")  # from the first run, in its own process
