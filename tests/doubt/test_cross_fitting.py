"""The calibrator reads the trained model's confidence only from adapters that have not seen the answer's label."""

import json

import polars as pl
import pytest
import transformers

import calibrant
from calibrant.doubt import running
from calibrant.doubt.cross_fitting import deal_folds, fold_jobs, folds_seen
from calibrant.doubt.job import FOLDS, ROWS
from support.data import write
from support.networks import save_network, tokenizer

SCORE = "rewarding_doubt_expected"


def configure(project, network, rows, **doubt):
    write("quiz.jsonl", rows)
    doubt = {"objective": "exact", "epochs": 3, "layers": 2, "validation_share": 0.2, "learning_rate": 0.01} | doubt
    datasets = {"quiz": {"path": "quiz.jsonl", "models": ["tiny"]}}
    project.configure(models={"tiny": {"model": network}}, datasets=datasets, methods=[], doubt=doubt, test_share=0)


@pytest.fixture
def network(tmp_path):
    tokenizer().save_pretrained(folder := save_network(tmp_path / "network", "llama"))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    digits = tokenizer().convert_tokens_to_ids(list("0123456789"))
    model.get_output_embeddings().weight.data[digits] *= 5  # so that some are among its likeliest tokens
    model.save_pretrained(folder)
    return folder


def test_a_group_is_scored_without_its_own_fold_whenever_its_rows_came(tmp_path):
    trained = pl.DataFrame({"example_id": [f"e{n}" for n in range(40)], "group_id": [f"g{n % 20}" for n in range(40)]})
    dealt = deal_folds(trained, 3)
    dealt.write_parquet(tmp_path / FOLDS)
    folds = dealt["fold"].to_list()
    assert folds[:20] == folds[20:]
    assert set(folds) == {0, 1, 2}

    other = next(n for n in range(2, 20) if folds[n] != folds[1])
    today = {"e0": "renamed", "later": "renamed", "new": "new", "e1": "joined", f"e{other}": "joined"}
    seen = dict(folds_seen(tmp_path, pl.DataFrame({"example_id": list(today), "group_id": today.values()})).rows())
    assert (seen["e0"], seen["later"], seen["new"]) == ([folds[0]], [folds[0]], [])
    assert sorted(seen["e1"]) == sorted([folds[1], folds[other]])


def test_the_calibrator_reads_a_cross_fitted_adapter_until_it_is_replaced(project, network, monkeypatch):
    # Seven jobs run here, and a process for each would take a minute longer.
    monkeypatch.setattr(
        "calibrant.assets.step_asset.launch_training", lambda _context, _settings, job: running.main(job)
    )
    rows = [
        {"id": f"q{n}", "question": f"What is {n}?", "answer": "red" if n % 2 else "seven", "correct": n % 2}
        for n in range(90)
    ]
    configure(project, network, rows, folds=2)
    project.ok("train", "quiz")
    assert SCORE in project.value("SELECT methods FROM calibrators WHERE status = 'champion'")
    assert SCORE in project.column("SELECT left_out FROM ablations")
    assert json.loads(project.value("SELECT settings FROM ppo_runs"))["folds"] == 2
    assert project.written_by("nightly", "quiz") == set()
    assert "Removed 0 cache entries" in project.ok("prune")
    # The lineage now has a loop, which its view must leave.
    upstream = project.column("SELECT upstream FROM lineage_upstream WHERE table_name = 'ppo_runs'")
    assert ("doubt_scores" in upstream, "ppo_runs" in upstream) == (True, False)

    # Each label was left out of exactly one job.
    job = (project.root / "warehouse" / project.value("SELECT adapter_path FROM ppo_runs")).parent
    first, second = (set(pl.read_parquet(fold / ROWS)["example_id"]) for fold in fold_jobs(job))
    assert (len(first | second), first & second) == (90, set())

    # So changing labels moves the other fold's scores, and never their own.
    def scores_of(ids):
        found = project.sql(f"SELECT example_id, score FROM scores WHERE method = '{SCORE}' ORDER BY ALL")
        return [row["score"] for row in found if row["example_id"] in ids]

    monkeypatch.setattr("calibrant.monitoring.holding.diagnose_labels", lambda *_: None)  # or they would be held
    before, changed = (scores_of(first), scores_of(second)), sorted(first)[:3]
    rows = [row | {"correct": 1 - row["correct"]} if row["id"] in changed else row for row in rows]
    configure(project, network, rows, folds=2)
    project.ok("train", "quiz")
    assert None not in before[0]
    assert scores_of(first) == before[0]
    assert scores_of(second) != before[1]

    # `predict` asks the adapter that saw every fold, as a run does for a new row.
    new = {"id": "new", "question": "What is next?", "answer": "red"}
    write("new.jsonl", [new])
    project.ok("predict", "quiz", "new.jsonl", "--output", "out.parquet")
    configure(project, network, [*rows, new], folds=2)
    project.ok("run")
    stored = project.value("SELECT probability FROM confidences WHERE example_id = 'new'")
    assert pl.read_parquet("out.parquet")["probability"][0] == pytest.approx(stored, abs=1e-3)
    score = project.value(f"SELECT score FROM scores WHERE example_id = 'new' AND method = '{SCORE}'")
    served = calibrant.load(project.root, "quiz").predict([new | {f"score_{SCORE}": score}])
    assert served["probability"][0] == pytest.approx(stored, abs=1e-3)

    assert str(fold_jobs(job)[1]) in project.ok("forget", "quiz", "q3").replace("\n", "")
    assert not list(job.rglob(ROWS))

    configure(project, network, rows)
    project.ok("train", "quiz")
    champion = project.sql("FROM calibrators WHERE status = 'champion'")[0]
    assert SCORE not in champion["methods"]
    assert champion["reason"] == "the adapter changed"
