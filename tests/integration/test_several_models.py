"""Second opinions and cascades, from files and models to a service."""

import re
from pathlib import Path

import polars as pl
import pytest

import calibrant
from support.data import paired

AUROCS = "SELECT value FROM metrics WHERE experiment = 'small' AND method = 'calibrated' AND "
AUROCS += "metric = 'auroc' AND split = 'train' ORDER BY slice"
PROBABILITIES = "SELECT probability FROM confidences WHERE experiment = 'small' ORDER BY example_id"


def save(frames):
    for name, frame in frames.items():
        frame.write_csv(f"{name}.csv")


def test_opinions_in_columns_are_optional_and_asked_for_only_where_they_matter(project):
    small, large = paired(300).values()
    rows = small.with_columns(opinion_big="It is " + large["answer"], opinion_big_score_stated=large["score_stated"])
    save({"small": rows})
    project.configure(datasets={"small": {"path": "small.csv"}}, decisions={"opinion_cost": 0.1}, test_share=0)
    assert "Without second opinions" in project.ok("run")
    alone, informed = project.column(AUROCS)
    assert informed > alone + 0.03
    assert project.value("SELECT loss_change_low FROM ablations WHERE left_out = 'opinion_big'") > 0

    calibrator = calibrant.load(project.root, "small")
    assert calibrator.optional_inputs == ["opinion_big"]
    row = {"question": "Which number is it?", "answer": "7", "score_stated": 0.6}
    agrees = {"opinion_big": "seven", "opinion_big_score_stated": 0.9}
    results = calibrator.explain([row | agrees, row, row | agrees | {"opinion_big": "8"}, row | {"score_stated": 0.99}])
    first, second, third, _ = results["probability"]
    assert first > 0.85 > second > 0.2 > third
    assert second == pytest.approx(calibrator.predict(row)["probability"][0])
    assert results["ask_opinion"].to_list() == [False, True, False, False]
    assert results["signals"][2][0]["signal"] == "opinion_big"

    # With shuffled labels the opinion adds nothing. A target gives rows without it a threshold of their own.
    save({"small": rows.with_columns(pl.col("correct").shuffle(0))})
    project.configure(
        datasets={"small": {"path": "small.csv"}}, decisions={"target_error": 0.1}, test_share=0, warehouse="other"
    )
    project.ok("run")
    alone, informed = project.column(AUROCS)
    assert informed < alone + 0.02
    assert project.column("SELECT slice FROM thresholds WHERE in_use ORDER BY slice") == ["without_opinions", None]


@pytest.mark.usefixtures("through_dagster")
def test_experiments_read_each_others_answers_and_never_their_labels(project):
    save(frames := paired(120))
    datasets = {
        "small": {"path": "small.csv", "second_opinions": ["large"]},
        "large": {"path": "large.csv", "second_opinions": ["small"]},
    }
    project.configure(datasets=datasets, test_share=0)
    project.ok("run", "small")  # which first builds what it reads of the other
    before = project.column(PROBABILITIES)
    assert project.value("SELECT cost_saved FROM ablations WHERE left_out = 'opinion_large'") == 10
    assert "large/answers" in project.column("SELECT upstream FROM lineage_upstream WHERE table_name = 'confidences'")

    save({"large": frames["large"].with_columns(~pl.col("correct"))})
    assert "opinions: large is behind" in project.ok("status")
    assert "calibrators" not in project.written_by("run", "small")
    assert project.column(PROBABILITIES) == before

    project.ok("forget", "large", "large0-007")
    assert project.value("SELECT count(*) FROM opinions WHERE experiment = 'small'") == 119


def number_model(body, _index):
    """The small model errs on multiples of 3, and the large of 33. The small one also doubts some right answers."""
    number = int(re.search(r"twice (\d+)", str(body["messages"]))[1])
    errs = number % (3 if body["model"] == "small" else 33) == 0
    doubts = errs or (body["model"] == "small" and number % 4 == 0)
    return {"text": str(2 * number + errs), "logprob": -1.5 if doubts else -0.1}


def served(server, name, price):
    return {"engine": "openai", "model": name, "base_url": server.url, "prices": {"prompt": price, "completion": price}}


def questions(numbers):
    return pl.DataFrame({"question": [f"What is twice {n}?" for n in numbers], "gold": [str(2 * n) for n in numbers]})


def test_a_models_opinion_is_counted_budgeted_and_asked_only_where_it_matters(project, server):
    server.reply = number_model
    save({"facts": questions(range(100)), "new": questions([300, 301, 304, 305]).drop("gold")})
    project.configure(
        models={"small": served(server, "small", 1), "large": served(server, "large", 10)},
        datasets={"facts": {"path": "facts.csv", "models": ["small"], "second_opinions": ["large"]}},
        methods=["log_probability"],
        decisions={"opinion_cost": 0.05},
        test_share=0,
    )
    assert project.ok("run", "--dry-run").splitlines()[-1].split()[2] == "200"
    assert "is used up" in project.fails("run", "--budget", "calls=150")
    project.ok("run")
    assert len(server.bodies) == 200
    assert "Removed 0 cache entries" in project.ok("prune")
    project.ok("predict", "facts__small", "new.csv", "--output", "scored.csv")
    assert pl.read_csv("scored.csv")["decision"].to_list() == ["escalate", "answer", "answer", "answer"]
    assert sorted(
        re.findall(r"twice (\d+)", str([body for body in server.bodies[200:] if body["model"] == "large"]))
    ) == ["300", "304"]

    pl.concat([questions(range(100)), questions([600, 601]).drop("gold")], how="diagonal").write_csv("facts.csv")
    project.ok("run")
    assert project.value("SELECT count(*) FROM opinions") == 101


def test_a_cascade_is_fitted_reported_served_and_rolled_back(project, server):
    server.reply = number_model
    save({"facts": questions(range(150)), "new": questions([300, 301]).drop("gold")})
    settings = {
        "models": {"small": served(server, "small", 1), "large": served(server, "large", 10)},
        "datasets": {"facts": {"path": "facts.csv"}},
        "methods": ["log_probability"],
        "cascades": {"both": {"stages": ["facts__small", "facts__large"]}},
    }
    project.configure(**settings)
    assert re.search(r"The cascade both is right .* costs \d+% less than facts__large", project.ok("run", "both"))
    rows = {
        row["policy"]: row for row in project.sql("SELECT policy, accuracy, cost FROM cascades WHERE split = 'test'")
    }
    assert rows["facts__large"]["cost"] == pytest.approx(12 * 10 / 1e6)
    assert rows["chosen"]["accuracy"] >= rows["facts__large"]["accuracy"] - 0.03 > rows["facts__small"]["accuracy"]
    assert project.value("SELECT count(*) FROM cascade_frontier WHERE split = 'test'") >= 2
    project.ok("report")
    assert "What does a cascade save?" in Path("warehouse/report.html").read_text()
    assert project.written_by("nightly") == set()

    cascade, row = calibrant.load(project.root, "both"), {"question": "What is twice 300?"}
    unsure, sure = ({"answer": "601", "score_log_probability": score} for score in (0.22, 0.9))
    later = {"facts__small": unsure, "facts__large": sure | {"answer": "600"}}
    results = cascade.predict([row, row | {"facts__small": unsure}, row | {"facts__small": sure}, row | later])
    assert results.select("decision", "ask", "answer").rows() == [
        ("ask", "facts__small", None), ("ask", "facts__large", "601"), ("answer", None, "601"), ("answer", None, "600"),
    ]  # fmt: skip
    project.ok("predict", "both", "new.csv", "--output", "answers.csv")
    assert pl.read_csv("answers.csv").select("answer", "answered_by").rows() == [
        (600, "facts__large"),
        (602, "facts__small"),
    ]

    settings["cascades"]["both"]["max_accuracy_loss"] = 0.5
    project.configure(**settings, publish="copy")
    assert "no cascade beats facts__small alone" in project.ok("nightly", "facts__small")
    assert calibrant.load((project.root / "copy").as_uri(), "both").stages == ["facts__small"]
    project.ok("rollback", "both")
    assert calibrant.load(project.root, "both").version == 1


def test_a_cascade_says_what_it_lacks(project):
    save({name: frame.drop("cost") for name, frame in paired(60).items()})
    datasets = {name: {"path": f"{name}.csv"} for name in ("small", "large")}
    project.configure(datasets=datasets, cascades={"both": {"stages": ["small", "lage"]}})
    assert "no experiment 'lage'" in project.ok("status")
    project.configure(datasets=datasets, cascades={"both": {"stages": ["small", "large"]}})
    assert "The cascade both was not fitted: small has no costs" in project.ok("run")
