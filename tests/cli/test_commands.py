"""Configuring, adding and querying."""

from pathlib import Path

import pytest

from calibrant.config.project import load_project
from support.data import doublings, recorded


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("method: [stated]", "unknown key 'method'. Did you mean 'methods'?"),
        ("models: {a: {model: m, worker: 2}}", "models.a: unknown key 'worker'. Did you mean 'workers'?"),
        ("methods: [statd]", "Did you mean 'stated'?"),
        ("models: {a: {model: m, engine: openai}}", "needs a base_url"),
        ("models: {a: {model: m, engine: openai, base_url: 'http://me:pw@127.0.0.1/v1'}}", "may hold no secret"),
        ("datasets: {../up: {path: a.csv}}", "cannot name one of the datasets"),
        ("datasets: {a: a.csv}", "datasets.a: expected keys with values"),
        ("datasets: {a: {path: a.csv, models: [b]}}", "there is no model 'b'"),
        ("seed: 1\nseed: 2", "line 2"),
        ("seed: [", "calibrant.yaml, line"),
    ],
)
def test_a_mistake_in_the_config_is_named(project, config, message):
    Path("calibrant.yaml").write_text(config)
    assert message in project.fails("run")


def test_outside_a_project_the_remedy_is_given(project):
    assert "calibrant init" in project.fails("status")


def test_add_keeps_comments_and_init_overwrites_nothing(project):
    project.ok("init")
    assert {path.name for path in project.root.iterdir()} == {"calibrant.yaml", "dagster.yaml", "workspace.yaml"}
    recorded(10).rename({"question": "Prompt"}).with_columns(note=1).write_csv("logs.csv")
    assert "--column question=HEADER" in project.fails("add", "logs.csv", "--name", "logs")
    assert not load_project().settings.datasets
    said = project.ok("add", "logs.csv", "--name", "logs", "--column", "question=prompt")
    assert all(part in said for part in ("10 rows", "question (from Prompt)", "Ignored:    note", " right, "))
    project.ok("init")
    assert Path("calibrant.yaml").read_text().startswith("# A Calibrant project")
    assert load_project().settings.datasets["logs"].columns == {"question": "prompt"}


def test_a_name_is_replaced_only_on_request(project):
    for name in ("a.csv", "b.csv"):
        recorded(5).write_csv(name)
    project.ok("add", "a.csv", "--name", "logs")
    assert "--replace" in project.fails("add", "b.csv", "--name", "logs")
    project.ok("add", "b.csv", "--name", "logs", "--replace", "--set", "scores.stated.scale=10")
    assert load_project().settings.datasets["logs"].scores["stated"].scale == 10


def test_questions_wait_for_a_model(project):
    doublings(5).write_csv("sums.csv")
    assert "no model to answer them" in project.ok("add", "sums.csv", "--name", "sums")
    assert "calibrant run more__tiny" in project.ok("add", "sums.csv", "--name", "more", "--model", "org/Tiny")
    assert "Did you mean 'sums__tiny'?" in project.fails("run", "sum__tiny")


def test_answers_without_labels_are_not_guessed_at(project):
    doublings(5).rename({"gold": "answer"}).write_csv("sums.csv")
    assert "--column gold=answer" in project.ok("add", "sums.csv", "--name", "sums")
    project.ok("run")
    assert project.column("SELECT correct FROM answers") == [None] * 5


def test_sql_works_before_any_run_and_keeps_text_as_text(project):
    project.ok("init")
    assert project.sql("-- a comment\nFROM metrics") == []
    query = "SELECT '=1+1' AS a, '-5' AS b, '[bold]x' || chr(27) AS c"
    assert project.ok("sql", query, "--format", "csv") == "a,b,c\n'=1+1,-5,[bold]x\x1b\n"
    assert r"[bold]x\x1b" in project.ok("sql", query)
    assert "metricz does not exist" in project.fails("sql", "FROM metricz")


def test_the_demo_does_not_take_over_another_project(project):
    project.ok("init", "mine")
    assert "holds another project" in project.fails("demo", "mine")
