"""The demo's own project, answered by a stand-in for its model."""

import json
import re
import shlex
from pathlib import Path

from calibrant.config.project import read_config
from calibrant.operations.scaffolding import DEMO_CONFIG
from support.data import doublings, write
from support.doubles import doubler
from support.server import last_turn


def stand_in(body, index):
    """It describes a briefing's first country, whichever was asked for, and finds every review positive."""
    if "What is twice" in str(body["messages"]):
        return doubler(body, index)
    if first := re.search(r"governed from (.*?)\. Its ([\d,]+) people pay with the (.*?)\.", last_turn(body)):
        return json.dumps(dict(zip(("capital", "population", "currency"), first.groups(), strict=True)))
    return "0.9" if "probability" in last_turn(body) else "positive"


def test_the_demo_fits_every_experiment_and_leads_with_the_facts(project, server, monkeypatch):
    server.reply = stand_in
    models = {"smol": {"engine": "openai", "model": "m", "base_url": server.url}}
    write("demo.json", {**read_config(DEMO_CONFIG), "models": models})
    monkeypatch.setattr("calibrant.operations.scaffolding.DEMO_CONFIG", Path("demo.json"))
    monkeypatch.setattr("calibrant.operations.demo.fact_questions", lambda: doublings(60))
    monkeypatch.setattr("calibrant.operations.demo.BRIEFINGS", 60)

    printed = project.ok("demo")
    monkeypatch.chdir("demo")
    champions = project.column("SELECT experiment FROM calibrators WHERE status = 'champion' ORDER BY 1")
    assert champions == ["briefings__smol", "facts__smol", "reviews__smol"]
    assert project.value("SELECT max(failed) FROM costs") == 0
    assert printed.startswith("facts__smol")
    assert "The main result is facts__smol" in printed
    assert re.search(r"\w+__smol", Path("warehouse/report.html").read_text())[0] == "facts__smol"
    queries = [shlex.split(line)[-1] for line in printed.splitlines() if ' sql "' in line]
    assert queries
    assert all(project.sql(query) for query in queries)
