"""The docs' commands, queries, code and settings are run as they stand."""

import gzip
import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from socket import create_server

import polars as pl
import pytest

from calibrant.config.project import load_project, parse_yaml, read_config, validate
from calibrant.scoring.registry import find_methods
from support.data import CHECKOUT, TINY_MODEL, doublings, recorded, write
from support.doubles import doubler

PAGES = [CHECKOUT / "README.md", CHECKOUT / "examples/README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
TRAINING = CHECKOUT / "docs/training.md"
TUTORIAL = CHECKOUT / "docs/tutorial.md"
STUDIES = sorted(path.parent for path in CHECKOUT.glob("examples/*/calibrant.yaml"))


def blocks(language, pages=PAGES):
    found = [text for page in pages for text in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]
    assert found
    return found


def commands(pages):
    """Less their comments and redirections. `make` and `pip` are what CI itself runs."""
    lines = re.findall(r"(?:^|bin/)calibrant (.*?)(?: >.*)?$", "".join(blocks("sh", pages)), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_the_reference_pages_are_current():
    for path, text in runpy.run_path(CHECKOUT / "docs/generate.py")["pages"]().items():
        assert path.read_text() == text, "run `make docs`"


def test_links_lead_somewhere():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)#?(.*?)\)", page.read_text())]
    assert links
    for page, path, anchor in links:
        assert (target := page.parent / path).exists(), (page.name, path)
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower(), (page.name, anchor)


def test_the_settings_shown_are_valid():
    models = {name: {"model": name} for name in ("llama", "qwen", "gemma")}
    for text in blocks("yaml"):
        shown = parse_yaml(text)
        if shown.keys().isdisjoint({"storage", "resources"}):  # those are Dagster's
            assert validate({"models": models, **shown}).model_fields_set >= set(shown)


@pytest.mark.usefixtures("real_history")
def test_the_commands_queries_and_code_shown_run(project, server, monkeypatch):
    """The demo asks a stand-in here, and the servers stop as they start. test_unattended runs the daemon."""
    server.reply = lambda body, index: doubler(body, index) if "twice" in str(body["messages"]) else "3"
    models = {"smol": {"engine": "openai", "model": "m", "base_url": server.url}}
    write("demo.json", {**read_config(CHECKOUT / "src/calibrant/operations/scaffold/demo.yaml"), "models": models})
    monkeypatch.setattr("calibrant.operations.scaffolding.DEMO_CONFIG", Path("demo.json"))
    monkeypatch.setattr("calibrant.operations.demo.fact_questions", lambda: doublings(60))
    monkeypatch.setattr("os.execve", lambda *_: sys.exit(0))
    monkeypatch.setattr("uvicorn.Server.run", lambda _, sockets: sockets[0].close())
    monkeypatch.setattr("socket.create_server", lambda address, **_: create_server((address[0], 0)))  # any free port
    project.configure(models=models, methods=["log_probability"])
    recorded(100).write_excel("answers.xlsx")
    (frame := recorded(5, seed=1).drop("correct")).write_csv("new.csv")
    ratings = dict.fromkeys(["helpfulness", "correctness", "coherence", "complexity", "verbosity"], 3)
    write("validation.jsonl.gz", gzip.compress(json.dumps({"prompt": "Hi", "response": "Hello", **ratings}).encode()))

    for command in commands(page for page in PAGES if page not in (TRAINING, TUTORIAL)):
        project.ok(*command)
        monkeypatch.chdir(project.root)
    assert "facts__smol" in Path("demo/warehouse/report.html").read_text()
    assert pl.read_excel("scored.xlsx")["probability"].count() == 5
    for query in [*blocks("sql"), *((study / "table.sql").read_text() for study in STUDIES)]:
        project.sql(query)
    Path("my-project").symlink_to(project.root)
    completion = {"choices": [{"message": {"content": "Paris\nConfidence: 0.9"}, "finish_reason": "stop"}]}
    for code in blocks("python"):
        exec(code, {"frame": frame, "question": "Which city?", "completion": completion})


def test_the_tutorial_gives_the_output_shown(real_project):
    shutil.copytree(CHECKOUT / "examples/tutorial", real_project.root, dirs_exist_ok=True)
    printed = "".join(real_project.ok(*command) for command in commands([TUTORIAL]))
    assert blocks("text", [TUTORIAL])[0] in printed
    scored = {row["question"]: row for row in pl.read_csv("scored.csv").to_dicts()}
    shown = re.findall(r"^\| (.*?) \|.*\| ([\d.]+) \| (answer|escalate) \|$", TUTORIAL.read_text(), re.MULTILINE)
    assert len(shown) == 3
    for question, probability, decision in shown:
        assert scored[question]["decision"] == decision
        assert scored[question]["probability"] == pytest.approx(float(probability), abs=0.05)


def test_the_training_command_shown_runs(project):
    recorded(50).with_columns(split=pl.lit("train")).write_csv("facts.csv")
    # Recorded answers, under the name that the demo's experiment has.
    datasets = {"facts__smol": {"path": "facts.csv", "models": ["smol"], "methods": []}}
    project.configure(models={"smol": {"model": TINY_MODEL}}, datasets=datasets, doubt={"epochs": 1, "layers": 1})
    for command in commands([TRAINING]):
        project.ok(*command)
    assert project.column("SELECT objective FROM ppo_runs ORDER BY run") == ["ppo"]


@pytest.mark.parametrize("study", STUDIES, ids=lambda path: path.name)
def test_a_studys_table_shows_what_its_project_makes(study):
    settings = load_project(study).settings
    methods = {name for each in settings.datasets.values() for name in each.methods or settings.methods}
    assert find_methods(sorted(methods))
    signals = (settings.hedging.signal, *settings.hedging.compare)
    methods |= {f"{stage}_{signal}" for stage in ("beta", "scaled") for signal in signals}
    methods |= {f"text_{strategy}" for strategy in settings.hedging.chosen_strategies}
    shown = set(re.findall(r"'(\w+)'\),?$", (study / "table.sql").read_text().partition("\n)")[0], re.MULTILINE))
    assert len(shown) >= 5
    assert shown <= methods | {"calibrated", "published", "rewarding_doubt"}
