"""Which changes of the settings refit the calibrator, and which make the champion unusable."""

import polars as pl
import pytest

import calibrant
from calibrant.scoring import registry
from calibrant.scoring.custom import as_method
from support.data import recorded

LOGS = {"logs": {"path": "logs.csv"}}


def escalated(project):
    served = calibrant.load(project.root, "logs").predict(recorded(50, seed=5))
    stored = project.value("SELECT avg((decision = 'escalate')::INT) FROM confidences")
    return (served["decision"] == "escalate").mean(), stored


def test_new_costs_change_the_decisions_without_a_refit(fitted):
    probabilities = fitted.column("SELECT probability FROM confidences")
    assert max(escalated(fitted)) < 0.7
    fitted.configure(datasets=LOGS, decisions={"wrong_cost": 1000})
    fitted.ok("run")
    assert fitted.column("SELECT version FROM calibrators") == [1]
    assert fitted.column("SELECT probability FROM confidences") == probabilities
    assert escalated(fitted) == (1, 1)
    assert fitted.written_by("run") == set()


def test_a_rollback_keeps_todays_costs(fitted):
    fitted.configure(datasets=LOGS, decisions={"wrong_cost": 1000}, seed=1)
    fitted.ok("run")
    fitted.ok("rollback", "logs")
    assert calibrant.load(fitted.root, "logs").version == 1
    assert escalated(fitted) == (1, 1)


@pytest.fixture
def install(project, monkeypatch):
    """Installs a version of a user's method. The second gives scores on a scale a hundred times the first's."""

    def installing(version):
        scale = {1: 1, 2: 100}[version]
        custom = calibrant.CustomMethod(description="", score=lambda row: float(row["answer"]) * scale, version=version)
        monkeypatch.setattr(registry, "_plugins", lambda: {"mine": None})
        monkeypatch.setattr(registry, "_load_plugin", lambda _entry: as_method("mine", custom))

    project.configure(datasets=LOGS, methods=["mine"])
    installing(1)
    return installing


def answers(rows):
    return recorded(rows).with_columns(answer=pl.col("score_stated").cast(str)).drop("score_stated")


def test_a_methods_new_version_replaces_the_champion_and_stops_a_service_until_then(project, install):
    answers(300).write_csv("logs.csv")
    project.ok("run")
    install(2)
    with pytest.raises(calibrant.CalibrantError, match="fitted on version 1 of mine"):
        calibrant.load(project.root, "logs").predict(answers(3))

    # A few new labels arrive on the same night, which alone would not be worth a refit.
    pl.concat([answers(300), answers(305).tail(5)]).write_csv("logs.csv")
    assert "Version 2 is the new champion: the method mine changed" in project.ok("run")
    assert calibrant.load(project.root, "logs").predict(answers(3))["probability"].count() == 3


def test_a_pinned_champion_gives_no_confidences_from_scores_on_a_new_scale(project, install):
    answers(300).write_csv("logs.csv")
    project.ok("run")
    project.ok("rollback", "logs", 1)
    install(2)
    assert "needs version 1 of the method mine" in project.ok("run")
    assert project.value("SELECT count(*) FROM confidences") == 0
