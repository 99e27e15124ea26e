"""Other tools' files, as `calibrant add` reads them. `exports/expected.json` has the right result of each."""

import json
from pathlib import Path

import polars as pl
import pytest

import calibrant
from calibrant.config.project import load_project
from calibrant.datasets.reading import read_dataset

EXPORTS = Path(__file__).parent / "exports"
CASES = json.loads((EXPORTS / "expected.json").read_text())


def agrees(value, wanted):
    if isinstance(wanted, dict):
        return wanted["has"] in value
    return value in wanted if isinstance(wanted, list) else value == wanted


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "add" in case])
def test_each_export_gives_its_rows(project, name):
    case = CASES[name]
    project.ok("add", EXPORTS / name, "--name", "log", *case["add"][0])
    examples = read_dataset(project.root, load_project().settings.datasets["log"], 0.3).examples
    assert examples.height == case["count"]
    for wanted in case["rows"]:
        (row,) = [row for row in examples.to_dicts() if agrees(row["question"], wanted["question"])]
        correct = row["recorded_correct"]
        if correct is None and row["gold"]:
            correct = row["recorded_answer"] in row["gold"]
        assert agrees(row["recorded_answer"], wanted["answer"])
        assert agrees(correct, wanted["correct"])
        assert row["gold"] == wanted.get("gold", row["gold"])
        assert all(text in f"{row['question']} {row['context']} {row['options']}" for text in wanted.get("shows", []))


@pytest.mark.parametrize(("right", "wrong"), [("yes", "no"), ("correct", "incorrect")])
def test_the_estimator_keeps_its_labels_in_whichever_order_they_sort(project, right, wrong):
    rows = pl.read_csv(EXPORTS / "estimator_yes_no.csv")
    frame, labels = rows.drop("label"), rows["label"].replace({"yes": right, "no": wrong})
    estimator = calibrant.Estimator().fit(frame, labels)
    assert estimator.classes_.tolist() == sorted([right, wrong])
    assert estimator.score(frame, labels) > 0.8
    assert (estimator.classes_[estimator.predict_proba(frame).argmax(axis=1)] == estimator.predict(frame)).all()


def test_the_estimator_refuses_two_labels_of_one_meaning():
    with pytest.raises(calibrant.CalibrantError, match="one label for right and one for wrong"):
        calibrant.Estimator().fit([{"question": "Why?"}] * 3, ["yes", "true", "no"])
