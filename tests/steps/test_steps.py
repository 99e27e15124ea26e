"""What is derived from a step's declaration: freshness, dry runs, budgets, pruning and status."""

import json
from unittest.mock import patch

import polars as pl
import pytest

from calibrant.engines.protocol import Request
from calibrant.steps.graph import all_steps
from calibrant.steps.step import STEPS, AdaptedModel, step
from calibrant.tables import CALIBRATORS, EXAMPLES, METRICS, TEXT, Table
from calibrant.tables.listing import TABLES
from calibrant.tables.table import EXAMPLE_ID, Column
from support.data import doublings, recorded
from support.doubles import doubler


def served(server, name="doubler"):
    return {"engine": "openai", "model": name, "base_url": server.url, "max_retries": 0}


def estimated_calls(project):
    _name, _stale, calls, *_ = project.ok("run", "--dry-run").splitlines()[-1].split()
    return int(calls)


@pytest.fixture
def topics_step():
    """A new table with a paid call: its declaration and its step, and nothing else."""
    all_steps()  # the features declare theirs only once, so that must not be undone
    with patch.dict(TABLES), patch.dict(STEPS):
        topics = Table("topics", "One row per example.", ("example_id",), (EXAMPLE_ID, Column("topic", TEXT, "")))
        TABLES["topics"] = topics

        def topics_vary(topics):
            """There is more than one topic."""
            return "Every question has the same topic." if topics.collect()["topic"].n_unique() == 1 else None

        def tagger(experiment):
            return experiment.project.settings.models["tagger"]

        @step(topics, [EXAMPLES], calls=lambda experiment: [tagger(experiment)], checks=[topics_vary])
        def build_topics(context):
            examples = context.read(EXAMPLES)
            requests = [Request((("user", f"Name the topic: {question}"),), 8) for question in examples["question"]]
            replies = context.model_pool.client(tagger(context.experiment)).ask(requests, "Tagging")
            return examples.select("example_id", topic=pl.Series([reply.text for reply in replies], dtype=TEXT))

        yield


def test_a_new_paid_step_shows_in_the_dry_run_the_budget_prune_and_status(project, server, topics_step):
    recorded(20).write_csv("logs.csv")
    project.configure(models={"tagger": served(server)}, datasets={"logs": {"path": "logs.csv"}})
    assert estimated_calls(project) == 20
    assert not server.bodies

    assert "8 calls of this step to go" in project.fails("run", "--budget", "calls=12")
    assert "topics: not built" in project.ok("status")
    assert "The cache is left alone" in project.ok("prune")
    assert estimated_calls(project) == 8

    project.ok("run")
    assert (len(server.bodies), project.value("SELECT count(topic) FROM topics")) == (20, 20)
    assert "Every question has the same topic." in project.ok("status")
    assert "Removed 0 cache entries" in project.ok("prune")
    recorded(20).head(15).write_csv("logs.csv")
    project.ok("run")
    assert "Removed 10 cache entries" in project.ok("prune")  # five replies and five embeddings


@pytest.mark.parametrize("budget", [10, 25])
def test_prune_keeps_the_replies_of_a_hedge_that_its_budget_cut_short(project, server, budget):
    """The raters take 19 calls, so the smaller budget ends among theirs and the larger among the editor's."""
    server.reply = lambda body, index: "70" if body["model"] == "rater" else "It is probably something."
    recorded(40).with_columns(answer=pl.format("item {}", "id")).write_csv("logs.csv")
    hedging = {"raters": [served(server, "rater")], "editor": served(server, "editor"), "ratings": 1, "sentences": 1}
    hedging |= {"signal": "stated", "platt": False}
    project.configure(datasets={"logs": {"path": "logs.csv"}}, hedging=hedging, budget={"calls": budget})
    project.ok("run")
    assert "is used up" in project.fails("hedge", "logs")
    assert len(server.bodies) == budget
    assert "Removed 0 cache entries" in project.ok("prune")


@pytest.mark.parametrize("method", ["top_2", "mcs"])
def test_the_dry_run_counts_a_judges_calls_on_a_methods_own_predictions(project, server, method):
    def reply(body, index):
        if body["model"] == "judge":
            return "CORRECT"
        if "response_format" not in body:
            return "A"
        guesses = {"guesses": [{"guess": "B", "probability": 0.6}, {"guess": "A", "probability": 0.4}]}
        return json.dumps(guesses if method == "top_2" else {"A": 0.4, "B": 0.6})

    server.reply = reply
    doublings(10).with_columns(A=pl.lit("even"), B=pl.lit("odd"), gold=pl.lit("A")).write_csv("sums.csv")
    sums = {"path": "sums.csv", "judge": {"model": served(server, "judge")}}
    project.configure(models={"api": served(server)}, datasets={"sums": sums}, methods=[method])
    assert estimated_calls(project) == 40
    project.ok("run")
    assert len(server.bodies) == 40


def test_rollback_and_promote_call_no_model(project, server, monkeypatch):
    server.reply = doubler
    settings = {"models": {"api": served(server)}, "datasets": {"sums": {"path": "sums.csv"}}, "methods": ["stated"]}
    doublings().write_csv("sums.csv")
    for seed in (0, 1):
        project.configure(**settings, seed=seed)
        project.ok("run")
    # An adapter appears, which makes `doubt_scores` stale. Building that table would ask the adapted model.
    (folder := project.root / "warehouse/adapters/new").mkdir(parents=True)

    def find_adapter(experiment, *_):
        return AdaptedModel(experiment.model, folder), None

    monkeypatch.setattr("calibrant.doubt.steps.find_adapter", find_adapter)
    calls = len(server.bodies)
    project.ok("rollback", "sums__api")
    assert project.column("SELECT DISTINCT version FROM confidences") == [1]
    project.ok("promote", "sums__api", 2)
    assert project.column("SELECT DISTINCT version FROM confidences") == [2]
    assert len(server.bodies) == calls
    assert "doubt_scores" in project.ok("status")


def test_a_step_cannot_read_a_table_that_it_has_not_declared(fitted):
    with patch.dict(STEPS):
        step(METRICS, [EXAMPLES], code_version=0)(lambda context: context.read(CALIBRATORS))
        assert "reads calibrators of logs, and does not declare it" in fitted.fails("run")
