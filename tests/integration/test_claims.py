"""Long answers and records, from a file to a service."""

import json
import re
from pathlib import Path

import polars as pl
import pytest

import calibrant
from support.data import grounded, invoices, write
from support.server import last_turn

SHOP = {"question": "What about it?", "context": "Zed sells lamps. A lamp costs 40 pounds. The shop is in York."}
AUROC = "SELECT value FROM metrics WHERE slice = 'claims' AND metric = 'auroc' AND split = 'train'"


def start(project, rows, **settings):
    rows.write_ndjson("rows.jsonl")
    project.configure(datasets={"shops": {"path": "rows.jsonl", **settings.pop("dataset", {})}}, **settings)
    return project.ok("run")


def truth(rows):
    return rows.sort("id")["claims"].explode().struct.field("correct").to_list()


def probabilities(calibrator, answer):
    return [claim["probability"] for claim in calibrator.predict([SHOP | {"answer": answer}]).to_dicts()[0]["claims"]]


def test_an_answer_whose_context_is_missing_gets_no_probability(project):
    """Retrieval found nothing, which is when a model makes things up. Typical signals would pass it as supported."""
    rows = grounded(100).drop("spans").with_row_index()
    lost = (pl.col("index") < 4).alias("lost")
    rows = rows.with_columns(
        context=pl.when(~lost).then("context"), correct=pl.when(pl.col("index") > 1).then("correct")
    )
    start(
        project, rows.with_columns(claims=pl.when(~lost).then("claims")).drop("index"), decisions={"target_error": 0.2}
    )
    for table in ("confidences", "claims"):
        query = (
            f"SELECT DISTINCT example_id FROM {table} WHERE probability IS NULL AND decision = 'escalate' ORDER BY 1"
        )
        assert project.column(query) == ["0-0", "0-1", "0-2", "0-3"]
    assert project.value(AUROC) > 0.95
    assert project.value("SELECT count(*) FROM metrics WHERE isnan(value)") == 0
    project.ok("report")
    new = [SHOP | {"answer": "Zed sells lamps."} | change for change in ({"context": " "}, {})]
    calibrator = calibrant.load(project.root, "shops")
    without, grounded_one = calibrator.explain(new).to_dicts()
    assert (without["probability"], without["claims"][0]["probability"], without["decision"]) == (
        None,
        None,
        "escalate",
    )
    assert (without["missing_scores"], without["filtered"]) == ("grounding, grounding_nli", None)
    assert grounded_one["probability"] > 0.5
    assert calibrator.hedge(new)["hedged"][0] is None


def test_spans_label_sentences_which_are_then_scored_filtered_hedged_and_shown(project):
    rows = grounded(100)
    marked = rows.drop("claims", "correct").with_columns(pl.col("answer") + " <b>Thanks</b>!")
    assert re.search(r"Keeping claims from .* keeps \d+%", start(project, marked, decisions={"target_error": 0.2}))
    assert project.column("SELECT correct FROM claims WHERE claim_index < 3 ORDER BY example_id, claim_index") == truth(
        rows
    )
    assert project.column("SELECT correct FROM answers ORDER BY example_id") == rows.sort("id")["correct"].to_list()
    assert project.value(AUROC) > 0.95
    assert project.column("SELECT slice FROM thresholds WHERE in_use ORDER BY slice") == ["claims", None]

    calibrator = calibrant.load(project.root, "shops")
    row = SHOP | {"answer": "Zed sells lamps. A lamp costs 90 pounds. The shop is in York."}
    (result,) = calibrator.explain([row]).to_dicts()
    assert result["filtered"] == "Zed sells lamps. The shop is in York."
    assert result["claims"][1]["evidence"] == "A lamp costs 40 pounds."
    assert result["claims"][1]["signals"][0]["effect"] < 0
    assert (
        result["probability"]
        < 0.3
        < 0.7
        < calibrator.predict([SHOP | {"answer": result["filtered"]}])["probability"][0]
    )
    # No training row has a negation.
    assert (
        probabilities(calibrator, "The shop is not in York.")[0]
        < 0.3
        < probabilities(calibrator, "The shop is in York.")[0]
    )
    hedged = calibrator.hedge([row])["hedged"][0]
    assert re.fullmatch(r"Zed sells lamps\. \w.* a lamp costs 90 pounds.* The shop is in York\.", hedged)
    assert calibrator.predict([SHOP | {"answer": ""}]).select("probability", "decision", "claims").row(0) == (
        None,
        "escalate",
        None,
    )

    project.ok("hedge", "shops")
    assert set(project.column("SELECT path FROM rewrites")) == {"by_sentence", "unchanged"}
    project.ok("report")
    page = Path("warehouse/report.html").read_text()
    assert re.search(r'<mark class="escalate">(A lamp costs 6|The shop is in Naples|Shop\w+ repairs)', page)
    assert "<b>Thanks" not in page

    project.ok("forget", "shops", "0-3")
    assert not any(b'"0-3"' in path.read_bytes() for path in Path("warehouse/calibrators").rglob("*.json"))
    assert project.value("SELECT count(*) FROM claims WHERE example_id = '0-3'") == 0


def test_labels_of_whole_answers_are_enough_to_find_the_wrong_claim(project, monkeypatch):
    monkeypatch.setattr("calibrant.engines.nli._load", lambda name: pytest.fail("the free signals need no model"))
    rows = grounded().drop("claims", "spans")
    rows.write_csv("rows.csv")
    longer = rows.with_columns(pl.col("answer") + " It has been there for a good many years by now.")
    longer.write_csv("longer.csv")
    assert "80 long_answer" in project.ok("add", "longer.csv", "--name", "longer")
    assert "--set task=long_answer" in project.ok("add", "longer.csv", "--name", "bare", "--column", "context=")
    printed = start(project, rows, dataset={"task": "long_answer", "methods": ["grounding"]})
    assert "inferred from the labels of whole answers" in printed
    assert project.value("SELECT count(*) FROM claims WHERE NOT correct") == 0  # none is guessed
    assert project.column(AUROC) == []
    right, wrong = probabilities(calibrant.load(project.root, "shops"), "Zed sells lamps. The shop is in Naples.")
    assert wrong < 0.5 < right


def test_claims_labelled_later_in_a_spreadsheet_pass_the_gate(project):
    rows = grounded(100)
    unlabelled = pl.int_range(pl.len()) >= 50
    given = rows.select("id", "question", "context", "answer", spans=pl.when(~unlabelled).then("spans"))
    start(project, given, dataset={"labels": "labels.csv"}, test_share=0)
    sheet = pl.DataFrame(project.sql("SELECT example_id, claim_index, text FROM claims ORDER BY ALL"))
    sheet = sheet.with_columns(correct=pl.Series(truth(rows)))
    right_id = rows.filter(unlabelled, "correct")["id"][0]
    sheet.remove(example_id=right_id, claim_index=2).write_csv("labels.csv", separator=";")
    assert "and on its claims log loss" in project.ok("nightly")
    labels = dict(map(dict.values, project.sql("SELECT example_id, correct FROM answers")))
    assert labels == dict(rows.select("id", "correct").rows()) | {right_id: None}
    assert project.written_by("nightly") == set()


def test_a_users_claims_and_scores_are_used_as_given_and_shuffled_labels_show_no_skill(project):
    rows = grounded(100).drop("context", "spans", "correct")
    claim = pl.struct(
        text="Reworded: " + pl.element().struct.field("text"),
        correct=pl.element().struct.field("correct"),
        score_odd=pl.int_range(pl.len()),
    )
    shuffled = rows["claims"].explode().struct.field("correct").shuffle(0).to_list()
    records = rows.with_columns(pl.col("claims").list.eval(claim)).to_dicts()
    for each in (each for record in records for each in record["claims"]):
        each["correct"] = shuffled.pop()
    start(project, pl.DataFrame(records), test_share=0)
    assert project.value("SELECT bool_and(text LIKE 'Reworded: %' AND signals['odd'] = claim_index) FROM claim_signals")
    assert project.value(AUROC) < 0.6
    with pytest.raises(calibrant.CalibrantError, match="lacks claims"):
        calibrant.load(project.root, "shops").predict([SHOP | {"answer": "It is."}])


def test_records_are_judged_scored_and_certified_field_by_field(project):
    rows = invoices(200)
    start(project, rows, decisions={"target_error": 0.1}, dataset={"keep": ["fault"]})
    assert project.value(
        "SELECT bool_and(correct = (kept['fault'] = 'none')) FROM answers JOIN examples USING (example_id)"
    )
    wrong = project.sql(
        "SELECT field, count(*) AS n, count(probability) AS scored FROM claims WHERE NOT correct GROUP BY 1 ORDER BY 1"
    )
    dates, totals = ((rows["fault"] == fault).sum() for fault in ("date", "total"))
    assert wrong == [{"field": "date", "n": dates, "scored": 0}, {"field": "total", "n": totals, "scored": totals}]
    assert project.value("SELECT min(value) FROM metrics WHERE slice = 'field=total' AND metric = 'auroc'") > 0.95
    assert (
        project.value("SELECT max(value) FROM metrics WHERE slice = 'field=date' AND metric = 'missing_share'") > 0.05
    )
    coverage = dict(map(dict.values, project.sql("SELECT slice, coverage FROM thresholds WHERE in_use")))
    assert coverage["field=total"] < 0.85 < coverage["field=vendor.name"]

    faulty = rows.filter(fault="total").head(1).drop("gold")
    faulty.write_csv("new.csv")
    project.ok("predict", "shops", "new.csv", "--output", "scored.jsonl")
    assert json.loads(json.loads(Path("scored.jsonl").read_text())["filtered"]).keys() == {"date", "vendor"}


def test_a_models_answers_get_signals_from_tokens_samples_a_splitter_and_a_judge(project, server):
    def reply(body, index):
        prompt = last_turn(body)
        if "atomic claims" in prompt:
            return json.dumps(
                {"claims": ["Zed sells lamps.", "Zed sells rugs."] if 'rugs."' in prompt else ["It is cheap."]}
            )
        if "Grade the answer" in prompt:
            return "INCORRECT" if "rugs." in prompt.rpartition('"answer"')[2] else "CORRECT"
        tokens = [("Zed sells", -0.1), (" lamps and rugs.", -2.0), (" It costs 40.", -0.5)]
        if body["temperature"]:
            return "Zed sells lamps."
        return {"text": "".join(text for text, _ in tokens), "tokens": [{"token": t, "logprob": p} for t, p in tokens]}

    server.reply = reply
    write("rows.jsonl", [SHOP])
    dataset = {"path": "rows.jsonl", "task": "long_answer", "claims": {"splitter": "m", "judge": "m"}}
    models = {"m": {"engine": "openai", "model": "m", "base_url": server.url}}
    project.configure(models=models, datasets={"shops": dataset}, methods=["self_consistency"], sampling={"samples": 2})
    assert "did not split" in project.ok("run")  # the second sentence's claims lose its number
    found = project.sql(
        "SELECT text, signals['judge'] AS judge, signals['samples_words_found'] AS support, "
        "round(ln(signals['tokens_least']), 1) AS least FROM claim_signals ORDER BY claim_index"
    )
    assert [tuple(row.values()) for row in found] == [
        ("Zed sells lamps.", 1, 1, -2), ("Zed sells rugs.", 0, pytest.approx(2 / 3), -2), ("It costs 40.", 1, 0, -0.5),
    ]  # fmt: skip


def test_a_tool_calls_fields_get_their_agreement_among_samples(project):
    def call(total):
        arguments = json.dumps({"total": total, "vendor": "Acme"})
        return {"message": {"tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}}

    write(
        "rows.jsonl",
        [
            {
                "question": "Acme: 3",
                "completion": {"choices": [*map(call, (3, "3.0", 4))]},
                "gold": {"total": 4, "vendor": "acme"},
            }
        ],
    )
    project.ok("add", "rows.jsonl", "--name", "calls")
    project.ok("run")
    found = project.sql("SELECT field, correct, signals['samples_words_found'] FROM claim_signals ORDER BY claim_index")
    assert [tuple(row.values()) for row in found] == [("$tool", None, 1), ("total", False, 0.5), ("vendor", True, 1)]
