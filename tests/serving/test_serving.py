"""The champion on new rows: `calibrant.load` and `calibrant predict`."""

import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import calibrant
from calibrant.hedging.lexicon import shipped_lexicon
from calibrant.hedging.phrases import hedge_answer
from support.data import embedded, recorded
from support.doubles import WordEncoder


def test_load_takes_rows_in_any_form_and_agrees_with_the_warehouse(fitted):
    stored = pl.DataFrame(fitted.sql("FROM confidences WHERE split = 'test'"))
    rows = recorded().join(stored.select(id="example_id"), on="id").sort("id", descending=True).drop("correct")
    calibrator = calibrant.load(fitted.root, "logs")
    assert calibrator.required_inputs == ["question", "answer", "score_stated"]
    for form in (rows, rows.to_dicts(), rows.to_dict(as_series=False), rows.to_arrow()):
        assert calibrator.predict(form)["probability"].to_list() == pytest.approx(
            stored["probability"].reverse().to_list()
        )


def test_a_null_score_is_handled_and_a_missing_column_refused(fitted):
    calibrator = calibrant.load(fitted.root, "logs")
    row = {"question": "law courts", "answer": "yes"}
    results = calibrator.predict([{**row, "score_stated": None}, {**row, "score_stated": np.float32(0.5)}])
    assert results["probability"].is_between(0, 1).all()
    assert results["missing_scores"].to_list() == ["stated", None]
    assert calibrator.predict([]).is_empty()
    with pytest.raises(calibrant.CalibrantError, match="lacks score_stated"):
        calibrator.predict([row])
    with pytest.raises(calibrant.CalibrantError, match="Did you mean 'logs'"):
        calibrant.load(fitted.root, "log")


def test_a_prediction_loads_no_heavy_library(project):
    embedded().write_csv("logs.csv")
    project.ok("add", "logs.csv", "--name", "logs")
    project.ok("run")
    script = """
import sys, calibrant
row = {"question": "law courts", "answer": "yes", "score_stated": 0.9, "embedding": [-1, 0, 0, 0]}
assert 0 < calibrant.load(".", "logs").predict([row])["probability"][0] < 1
print({"altair", "dagster", "duckdb", "ray", "sklearn", "sympy", "torch", "transformers"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_hedge_keeps_to_peoples_phrases_where_that_is_set(fitted):
    new = recorded(60, seed=4)
    by_models = shipped_lexicon().filter(source="model-labelled")

    def model_labelled_hedges():
        hedged = set(calibrant.load(fitted.root, "logs").hedge(new)["hedged"])
        return hedged & {hedge_answer(frame, "something") for frame in by_models["frame"]}

    assert model_labelled_hedges()
    fitted.configure(datasets={"logs": {"path": "logs.csv"}}, hedging={"people_only": True})
    fitted.ok("run")
    assert not model_labelled_hedges()


READERS = {
    "csv": lambda path: pl.read_csv(path, schema_overrides={"id": pl.String}),
    "jsonl": pl.read_ndjson,
    "json": pl.read_json,
    "parquet": pl.read_parquet,
    "xlsx": lambda path: pl.read_excel(path, schema_overrides={"missing_scores": pl.String}),
}


def test_predict_keeps_the_rows_their_order_and_their_text(fitted):
    rows = recorded(12).drop("correct").with_columns(id=pl.lit("007"), note=pl.lit("=HYPERLINK(1)"))
    rows.write_csv("new.csv")
    for extension, read in READERS.items():
        fitted.ok("predict", "logs", "new.csv", "--output", f"out.{extension}")
        written = read(f"out.{extension}")
        assert written.columns == [
            *rows.columns,
            "probability",
            "decision",
            "unfamiliar",
            "missing_scores",
            "decision_reason",
            "percentile",
        ]
        assert written.select("id", "question").equals(rows.select("id", "question"))
        assert written["note"][0] == "'" * (extension == "csv") + "=HYPERLINK(1)"
        assert ((written["probability"] >= 0.5) == (written["decision"] == "answer")).all()


def test_a_version_travels_alone_and_refuses_a_changed_encoder(fitted, tmp_path_factory, monkeypatch):
    rows, elsewhere = recorded(20, seed=5), tmp_path_factory.mktemp("service") / "calibrator"
    expected = calibrant.load(fitted.root, "logs").predict(rows)
    shutil.copytree(fitted.root / "warehouse" / fitted.value("SELECT path FROM calibrators"), elsewhere)
    shutil.rmtree(fitted.root / "warehouse")
    assert calibrant.load(elsewhere).predict(rows).equals(expected)
    monkeypatch.setattr(WordEncoder, "encode", lambda self, texts, **_: np.full((len(texts), 64), 1 / 8, np.float32))
    with pytest.raises(calibrant.CalibrantError, match="has changed since"):
        calibrant.load(elsewhere).predict(rows)
    with pytest.raises(calibrant.CalibrantError, match="name the experiment too"):
        calibrant.load(fitted.root)


def test_explain_gives_signals_and_similar_questions_and_flags_a_stranger(fitted):
    known = fitted.sql("FROM examples WHERE split = 'train' AND question LIKE 'law%' LIMIT 1")[0]
    rows = [{"question": text, "answer": "something", "score_stated": 0.4} for text in (known["question"], "zebra")]
    familiar, stranger = calibrant.load(fitted.root, "logs").explain(rows).to_dicts()
    assert (familiar["unfamiliar"], stranger["unfamiliar"]) == (False, True)
    strongest = familiar["signals"][0]
    assert (strongest["signal"], strongest["value"], strongest["effect"] < -0.1) == ("score_stated", "0.4", True)
    same = next(each for each in familiar["similar"] if each["example_id"] == known["example_id"])
    assert (same["correct"], same["similarity"]) == (known["recorded_correct"], pytest.approx(1))
    assert all(each["question"].startswith("law") for each in familiar["similar"])
    pl.DataFrame(rows).write_csv("new.csv")
    fitted.ok("predict", "logs", "new.csv", "--output", "out.csv", "--explain")
    assert '"signal": "score_stated"' in pl.read_csv("out.csv")["signals"][0]


def test_predict_refuses_to_lose_its_input(fitted):
    assert "is the input" in fitted.fails("predict", "logs", "logs.csv", "--output", "./logs.csv")
    assert "unknown extension" in fitted.fails("predict", "logs", "logs.csv", "--output", "out.doc")


def test_the_command_does_without_a_category_and_says_so(project):
    recorded(80).with_columns(category=pl.col("question").str.head(3)).write_csv("logs.csv")
    project.ok("add", "logs.csv", "--name", "logs")
    project.ok("run")
    recorded(3).write_csv("new.csv")
    assert "has no category" in project.call("predict", "logs", "new.csv", "--output", "out.csv").err
    assert pl.read_csv("out.csv")["probability"].count() == 3
