"""The docs' commands, queries, code and settings are run as they stand."""

import gzip
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from socket import create_server

import polars as pl
import pytest
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

from calibrant.config.project import load_project, parse_yaml, read_config, validate
from calibrant.config.services import Service
from calibrant.datasets.formats import READERS
from calibrant.scoring.registry import find_methods
from support.data import CHECKOUT, TINY_MODEL, paired, recorded, write
from support.serving import serving

PAGES = [CHECKOUT / "README.md", CHECKOUT / "examples/README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
TRAINING = CHECKOUT / "docs/training.md"
TUTORIAL = CHECKOUT / "docs/tutorial.md"
COMPARING = CHECKOUT / "docs/comparing.md"
GATEWAY = CHECKOUT / "docs/gateway.md"
CASCADES = CHECKOUT / "docs/several_models.md"
CONTRIBUTING = CHECKOUT / "docs/contributing.md"
STUDIES = sorted(path.parent for path in CHECKOUT.glob("examples/*/calibrant.yaml"))
PYTHON = "py(?:thon)?"
# What the code for contributors takes from the module that it would stand in.
CONTRIBUTORS_NAMES = """
import polars as pl
from calibrant.steps.step import StepContext, step
from calibrant.tables import EXAMPLES
from calibrant.tables.table import EXAMPLE_ID, TEXT, Column, Table
"""


def blocks(language, pages=PAGES):
    found = [text for page in pages for text in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]
    assert found
    return found


def commands(pages):
    """Less their comments and redirections. `make` and `pip` are what CI itself runs."""
    lines = re.findall(r"(?:^|bin/)calibrant (.*?)(?: >.*)?$", "".join(blocks("sh", pages)), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


def completion(answer, confidence):
    return {"choices": [{"message": {"content": f"{answer}\nConfidence: {confidence}"}, "finish_reason": "stop"}]}


def test_the_reference_pages_are_current():
    for path, text in runpy.run_path(CHECKOUT / "docs/generate.py")["pages"]().items():
        assert path.read_text() == text, "run `make docs`"


def test_links_lead_somewhere():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]*)#?(.*?)\)", page.read_text())]
    assert links
    for page, path, anchor in links:
        assert (target := page.parent / path if path else page).exists(), (page.name, path)
        assert not anchor or anchor in anchors(target), (page.name, anchor)


def test_the_index_links_to_every_page():
    linked = set(re.findall(r"\]\((\w+\.md)", (CHECKOUT / "docs/README.md").read_text()))
    assert linked == {page.name for page in CHECKOUT.glob("docs/*.md")} - {"README.md"}


def test_every_format_is_described():
    assert set(READERS) <= set(re.findall(r"`(\w+)`", (CHECKOUT / "docs/formats.md").read_text()))


def test_the_settings_shown_are_valid():
    models = {name: {"model": name} for name in ("llama", "qwen", "gemma")}
    for text in blocks("yaml"):
        shown = parse_yaml(text)
        if shown.keys().isdisjoint({"storage", "resources"}):  # those are Dagster's
            assert validate({"models": models, **shown}).model_fields_set >= set(shown)


@pytest.fixture
def results_bucket(monkeypatch):
    """s3://results, on a loopback server. Without these settings, the client would ask a cloud's metadata service."""
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    S3FileSystem.clear_instance_cache()
    S3FileSystem().mkdir("results")
    yield
    S3FileSystem.clear_instance_cache()
    server.stop()


@pytest.fixture
def servers_stop_at_once(monkeypatch):
    monkeypatch.setattr("uvicorn.Server.run", lambda _, sockets: sockets[0].close())
    monkeypatch.setattr("socket.create_server", lambda address, **_: create_server((address[0], 0)))  # any free port


@pytest.mark.usefixtures("real_history", "results_bucket", "servers_stop_at_once")
def test_the_commands_queries_and_code_shown_run(project, server, monkeypatch):
    """They share one project, in which the servers stop as they start. test_unattended runs the daemon."""
    server.reply = lambda body, index: "3"
    monkeypatch.setattr("os.execve", lambda *_: sys.exit(0))
    models = {"smol": {"engine": "openai", "model": "m", "base_url": server.url}}
    project.configure(models=models, methods=["log_probability"])
    recorded(100).write_excel("answers.xlsx")
    (frame := recorded(5, seed=1).drop("correct")).write_csv("new.csv")
    ratings = dict.fromkeys(["helpfulness", "correctness", "coherence", "complexity", "verbosity"], 3)
    write("validation.jsonl.gz", gzip.compress(json.dumps({"prompt": "Hi", "response": "Hello", **ratings}).encode()))

    shown = commands(page for page in PAGES if page not in (TRAINING, TUTORIAL, COMPARING))
    for command in (each for each in shown if "assistant" not in each):  # the gateway's have a test of their own
        project.ok(*command)
        monkeypatch.chdir(project.root)
    assert pl.read_excel("scored.xlsx")["probability"].count() == 5
    for query in [*blocks("sql"), *((study / "table.sql").read_text() for study in STUDIES)]:
        project.sql(query)

    project.configure(**read_config(project.root / "calibrant.yaml"), publish="s3://results/support")
    project.ok("run", "support")
    Path("my-project").symlink_to(project.root)
    for code in blocks(PYTHON, [page for page in PAGES if page not in (CASCADES, CONTRIBUTING, GATEWAY)]):
        exec(code, {"frame": frame, "question": "Which city?", "completion": completion("Paris", 0.9)})


@pytest.mark.usefixtures("servers_stop_at_once")
def test_the_commands_for_a_comparison_run(project):
    for name, frame in zip(("old", "new"), paired(30).values(), strict=True):
        frame.write_csv(f"{name}.csv")
        project.ok("add", f"{name}.csv", "--name", name)
    project.ok("run")
    compared, _reviewed = (project.ok(*command) for command in commands([COMPARING]))
    assert "points of accuracy" in compared


def test_the_gateways_loop_runs_as_the_readme_has_it(project, server, monkeypatch):
    add, serve, run, review = commands(PAGES[:1])[-4:]
    server.reply = lambda body, _: {"text": "0.5", "logprob": -len(str(body)) / 1000}
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    monkeypatch.setattr("calibrant.config.services.SERVICES", [Service("gpt.*", server.url, "OPENAI_API_KEY")])
    client_code, ask_code = blocks(PYTHON, [GATEWAY])
    project.ok(*add)
    with serving(project.root) as client:
        names = {}
        for number in range(5):
            exec(client_code.replace("8000", str(client.base_url.port)).replace("Emma", "Emma" + "!" * number), names)
        assert names["reply"].calibrant["decision"] == "escalate"
    monkeypatch.setattr("uvicorn.Server.run", lambda _, sockets: sockets[0].close())
    for command in ([*serve, "--port", 0], run, [*review, "--port", 0]):
        project.ok(*command)
    Path("my-project").symlink_to(project.root)
    exec(ask_code, names)
    assert names["result"]["percentile"] is not None


@pytest.mark.usefixtures("project")
def test_the_cascades_loop_asks_until_it_is_sure():
    """A released project has a cascade that is fitted already."""
    shutil.copytree(CHECKOUT / "tests/released/claims_and_cascades", "my-project")
    replies = {"small": completion("1001", 0.05), "large": completion("1000", 0.95)}
    names = {"question": "Which number is 0x0?", "call_model": lambda stage, _: replies.pop(stage)}
    (code,) = blocks(PYTHON, [CASCADES])
    exec(code.replace("cheapest_first", "both"), names)
    assert not replies
    assert [names["result"][key] for key in ("decision", "answer", "answered_by")] == ["answer", "1000", "large"]


def test_the_rows_shown_for_each_kind_are_of_that_kind(read):
    shown = blocks("json", [CHECKOUT / "docs/actions.md"])
    kinds = [read("rows.jsonl", rows * 10)["kind"].unique().to_list() for rows in shown]
    assert kinds == [["tool_call"], ["agent"], ["sql"], ["short_answer"], ["classification"]]  # classes take more rows


def test_the_code_for_contributors_runs():
    """In a process of its own, since what it declares stays registered."""
    for code in blocks(PYTHON, [CONTRIBUTING]):
        subprocess.run([sys.executable, "-c", CONTRIBUTORS_NAMES + code], check=True)


@pytest.mark.usefixtures("servers_stop_at_once")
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
