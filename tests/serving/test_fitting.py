import shutil
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import cross_val_score

import calibrant
from support.data import doublings, grounded, recorded, write
from support.doubles import doubler

NEW = recorded(40, seed=1).drop("correct")


def probabilities(calibrator, rows=NEW):
    return calibrator.predict(rows)["probability"].to_list()


def test_a_frame_a_path_and_a_project_give_the_same_probabilities(fitted):
    expected = probabilities(calibrant.load(fitted.root, "logs"))
    for rows in (recorded(), recorded().to_arrow(), recorded().to_pandas(), recorded().to_dicts(), "logs.csv"):
        assert probabilities(calibrant.fit(rows)) == pytest.approx(expected)


def test_it_has_the_projects_figures_and_shows_them(fitted):
    calibrator = calibrant.fit(recorded())
    query = "SELECT value FROM metrics WHERE method = 'calibrated' AND metric = 'auroc' AND slice IS NULL"
    aurocs = calibrator.metrics.filter(pl.col("slice").is_null(), method="calibrated", metric="auroc").sort("split")
    assert aurocs["value"].to_list() == pytest.approx(fitted.column(f"{query} ORDER BY split"))
    assert f"test AUROC {aurocs['value'][0]:.3f}" in repr(calibrator)
    page = calibrator._repr_html_()
    assert all(part in page for part in ("<svg", "test rows", "out of fold"))


def test_settings_of_a_dataset_and_of_a_project_apply(project):
    rows = recorded().rename({"question": "Prompt"}).with_columns(pl.col("score_stated") * 5)
    settings = {"columns": {"question": "Prompt"}, "scores": {"stated": {"scale": 5}}}
    calibrator = calibrant.fit(rows, **settings, test_share=0, decisions={"wrong_cost": 1000})
    assert calibrator.metrics.filter(pl.col("n") > 0)["split"].unique().to_list() == ["train"]
    explained = calibrator.explain({"Prompt": ["law courts"], "answer": ["something"], "score_stated": [4]})
    assert explained["decision"].item() == "escalate"
    assert {signal["signal"]: signal["value"] for signal in explained["signals"][0]}["score_stated"] == "4"


def test_pandas_may_mix_types_in_a_column_and_give_one_row(fitted):
    calibrator = calibrant.load(fitted.root, "logs")
    clean = NEW.head(3).with_columns(answer=pl.Series(["1", "x", "2.5"]), score_stated=pl.Series([0.9, 0.4, None]))
    mixed = clean.to_pandas().assign(answer=[1, "x", 2.5], score_stated=["90%", 0.4, np.nan], seen=datetime.now(UTC))
    assert probabilities(calibrator, mixed) == probabilities(calibrator, clean)
    assert probabilities(calibrator, mixed.iloc[2]) == pytest.approx(probabilities(calibrator, clean)[2:])


def test_long_answers_are_fitted_claim_by_claim(project):
    new = grounded(30, seed=1)
    claims = calibrant.fit(grounded()).predict(new.select("question", "context", "answer"))["claims"].explode()
    is_right = new["claims"].explode().struct.field("correct")
    given = claims.struct.field("probability")
    assert given.filter(is_right).min() > given.filter(~is_right).max()


def test_a_saved_one_loads_whole_and_spares_other_files(project):
    calibrator = calibrant.fit(recorded())
    for _ in range(2):
        calibrator.save("models/support")
    loaded = calibrant.load(shutil.move("models/support", "elsewhere"))
    assert probabilities(loaded) == probabilities(calibrator)
    assert loaded.metrics.equals(calibrator.metrics)
    write("notes/todo.txt", "keep me")
    with pytest.raises(calibrant.CalibrantError, match="holds other files"):
        calibrator.save("notes")
    assert (project.root / "notes/todo.txt").read_text() == "keep me"


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (recorded().clear(), {}, "has no rows"),
        (recorded().with_columns(correct=True), {}, "Add some wrong ones"),
        (recorded().drop("question"), {}, "question"),
        (recorded().drop("answer", "correct", "score_stated").with_columns(gold=pl.lit("x")), {}, "answer"),
        (recorded().with_columns(score_stated=pl.lit("high")), {}, "row 1"),
        (recorded().to_numpy(), {}, "not this ndarray"),
        (recorded(), {"target_error": 0.1}, "Pass decisions="),
        (recorded(), {"colums": {}}, "Did you mean 'columns'"),
        (recorded(), {"test_share": 7}, "test_share"),
    ],
)
def test_a_mistake_is_named_with_no_word_of_a_project(project, rows, settings, message):
    with pytest.raises(calibrant.CalibrantError, match=message) as raised:
        calibrant.fit(rows, **settings)
    assert not any(word in str(raised.value) for word in ("parquet", "yaml", "calibrant "))


def test_the_estimator_works_in_scikit_learns_model_selection(project):
    rows = recorded()
    scores = cross_val_score(calibrant.Estimator(), rows.drop("correct"), rows["correct"], cv=2, scoring="roc_auc")
    assert np.all(scores > 0.75)


def test_labels_may_be_in_memory_and_no_file_of_the_callers_is_touched(project):
    write("frame.parquet", "mine")
    rows, expected = recorded(100).drop("correct"), probabilities(calibrant.fit(recorded(100)))
    labels = recorded(100).select("id", "correct")
    for given in (labels.to_dicts(), labels.to_pandas(), [labels.head(50), labels.tail(50).to_dicts()]):
        assert probabilities(calibrant.fit(rows, labels=given)) == pytest.approx(expected)
    assert [(path.name, path.read_text()) for path in project.root.iterdir()] == [("frame.parquet", "mine")]


def test_replies_are_paid_for_once(project, server):
    server.reply = doubler
    models = {"api": {"engine": "openai", "model": "m", "base_url": server.url}}
    counts = []
    for seed in (0, 1):
        calibrant.fit(doublings(60), models=models, methods=["log_probability"], seed=seed)
        counts.append(len(server.bodies))
    assert counts == [60, 60]
