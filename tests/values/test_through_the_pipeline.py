"""What the reader of values changes for a user: verdicts, accuracies, agreement and the probabilities of claims."""

import json
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import calibrant
from calibrant.engines import nli
from calibrant.report.results import Results
from calibrant.store.warehouse import Warehouse
from support.answers import judged
from support.data import shared, write

CASES = Path(__file__).with_name("cases")


def cases(name):
    return [json.loads(line) for line in (CASES / f"{name}.jsonl").read_text().splitlines()]


def run(project, rows, **dataset):
    write("rows.jsonl", rows)
    project.configure(datasets={"rows": {"path": "rows.jsonl", **dataset}})
    return project.ok("run")


@pytest.mark.parametrize("name", ["judged_answers", "fields"])
def test_each_case_gets_its_verdict(project, name):
    run(project, [{"id": case["name"], **case, "right": None} for case in cases(name)])
    found = {row["example_id"]: row["correct"] for row in project.sql("SELECT example_id, correct FROM answers")}
    assert [case["name"] for case in cases(name) if found[case["name"]] not in case["right"]["correct"]] == []


@pytest.mark.parametrize("methods", [None, ["grounding"]])
def test_each_case_of_claims_holds_with_sixty_labelled_answers(real_project, methods):
    rows = pl.read_parquet(shared("long/ragtruth.parquet")).filter(split="train").unique("group", keep="first")
    rows = rows.filter(pl.col("answer").str.len_chars() < 500).sort("id").group_by("correct").head(30)
    run(real_project, rows.select("question", "context", "answer", "spans", "split").to_dicts(), methods=methods)
    calibrator = calibrant.load(real_project.root, "rows")
    for case in cases("claims"):
        result = calibrator.predict([{key: case[key] for key in ("question", "context", "answer")}]).row(0, named=True)
        if case["right"].get("withheld"):
            assert (result["probability"], result["decision"]) == (None, "escalate"), case["name"]
            continue
        wanted = [(each["text"], each["is"]) for each in case["right"]["sentences"] if each["is"] != "no_claim"]
        found = [
            (each["text"], "supported" if each["probability"] > 0.5 else "contradicted") for each in result["claims"]
        ]
        assert found == wanted, case["name"]
        assert result["probability"] < 0.5 or "contradicted" not in dict(wanted).values(), case["name"]


def test_another_spelling_of_a_value_costs_nothing(project):
    row = {"question": "How much?", "context": "Zed sells lamps. A lamp costs 40 pounds. It weighs 2,500 g."}
    answers = ["A lamp costs 40 pounds. It weighs 2,500 g.", "A lamp costs forty pounds [1]. It weighs 2.5 kg."]
    run(project, [{"id": f"x{n}", **row, "answer": answer} for n, answer in enumerate(answers)], task="long_answer")
    first, second = (
        project.column(f"SELECT signals FROM claim_signals WHERE example_id = 'x{n}' ORDER BY claim_index")
        for n in (0, 1)
    )
    assert first == second


def test_a_real_multilingual_model_reads_other_languages_and_says_so(real_project):
    row = {"question": "¿Abre?", "context": "La tienda está en el centro. La tienda abre todos los lunes del año."}
    answers = ["La tienda abre todos los lunes del año.", "La tienda cierra todos los lunes del año."]
    nli._say_which_reads.cache_clear()
    write("rows.jsonl", [row | {"id": str(n), "answer": a} for n, a in enumerate(answers)])
    real_project.configure(datasets={"rows": {"path": "rows.jsonl", "task": "long_answer"}})
    assert "multilingual NLI model MoritzLaurer/mDeBERTa" in real_project.call("run").err
    assert real_project.column("SELECT signals['no_changed_word'] FROM claim_signals ORDER BY example_id") == [1, 0]


@pytest.mark.parametrize("judge", ["exact", "f1", "nli", "match"])
@pytest.mark.parametrize(
    ("gold", "answer"),
    [
        ("SELECT name FROM staff WHERE age > 30", "SELECT name FROM staff WHERE age < 30"),
        ("a fee of $40 a day", "a fee of €40 a day"),
    ],
)
def test_no_judge_passes_a_changed_operator_or_currency(judge, gold, answer):
    assert judged(answer, [gold], judge)["correct"].item() is False


def test_samples_agree_by_value_and_not_by_words(project):
    query = "SELECT name FROM staff WHERE age {} 30"
    rows = [
        {"id": "opposite", "question": "Who?", "answer": query.format(">"), "samples": [query.format("<")] * 2},
        {"id": "respelled", "question": "When?", "answer": "4:30 PM", "samples": ["16:30", "4:30 p.m."]},
    ]
    run(project, rows)
    for method in ("self_consistency", "embedding_agreement"):
        assert project.column(f"SELECT score FROM scores WHERE method = '{method}' ORDER BY example_id") == [0, 1]


def test_a_few_distinct_answers_are_a_closed_set_of_labels(project):
    labels = ["positive", "very positive", "negative"]
    rows = [
        {
            "question": f"Review {n}?",
            "gold": labels[n % 3],
            "answer": labels[n % 3 if n % 4 else 1],
            "score_p": n % 4 / 4,
        }
        for n in range(120)
    ]
    run(project, rows)
    assert project.column("SELECT DISTINCT judge FROM answers") == ["option"]
    assert project.value("SELECT count(*) FROM answers WHERE correct") == 100
    new = [{"question": "New?", "answer": answer, "score_p": 0.5} for answer in ("negative", "mixed")]
    assert calibrant.load(project.root, "rows").predict(new)["probability"].null_count() == 0


@pytest.mark.parametrize("as_object", [False, True])
def test_probabilities_name_the_labels(project, as_object):
    def row(n, spam):
        probabilities = {"spam": spam, "not_spam": 1 - spam}
        given = {"probabilities": probabilities} if as_object else {f"prob_{k}": p for k, p in probabilities.items()}
        return {"id": str(n), "question": f"Mail {n}?", "gold": "Not spam", **given}

    run(project, [row(0, 0.25), row(1, 0.875)])
    assert project.column("SELECT correct FROM answers ORDER BY example_id") == [True, False]
    assert project.column("SELECT score FROM scores WHERE method = 'mcs' ORDER BY example_id") == [0.75, 0.875]


def test_with_many_unclear_answers_there_are_bounds_and_no_accuracy_until_people_label(project):
    def row(n):
        gold = f"SELECT name FROM t{n} WHERE age > 30"
        answer = [gold, gold, gold, gold.replace(">", "<"), f"{gold} LIMIT 1", f"{gold} AND 1"][n % 6]
        return {"id": str(n), "question": f"Query {n}?", "gold": gold, "answer": answer, "score_p": n % 7 / 7}

    output = " ".join(run(project, list(map(row, range(300))), labels="labels.csv").split())
    assert "only known to lie between 50% and 83%" in output
    assert "75%" not in output
    overall = "SELECT estimate FROM accuracy WHERE slice IS NULL"
    assert project.value(overall) is None
    assert project.column("SELECT status FROM calibrators") == ["held"]
    project.ok("report")
    with closing(Results(Warehouse(project.root / "warehouse"), "rows")) as results:
        assert results.outcomes.labelled == 0  # or the report would compare it by its judged answers

    queue = pl.DataFrame(project.sql("SELECT example_id AS id, audited FROM review_queue LIMIT 80"))
    queue.with_columns(correct=pl.col("id").cast(int) % 6 == 5).write_csv("labels.csv")
    project.ok("run")
    assert project.value(overall) == pytest.approx(4 / 6, abs=0.08)
    assert "champion" in project.column("SELECT status FROM calibrators")


@pytest.mark.parametrize(
    "gold", ['refund({"order": 1})', '{"name": "refund", "arguments": {"order": 1}}', '{"$tool": "refund", "order": 1}']
)
@pytest.mark.parametrize("as_completion", [False, True])
def test_a_tools_name_is_a_part_of_the_answer(project, gold, as_completion):
    def row(tool):
        call = {"function": {"name": tool, "arguments": '{"order": 1}'}}
        completion = {"completion": {"choices": [{"message": {"tool_calls": [call]}}]}}
        answer = completion if as_completion else {"answer": f'{tool}({{"order": 1}})'}
        return {"id": tool, "question": f"Undo it with {tool}", "gold": gold, **answer}

    run(project, [row("delete_order"), row("refund")])
    assert project.column("SELECT correct FROM answers ORDER BY example_id") == [False, True]


def test_a_users_own_phrase_declines(project):
    answers = ["Let me hand you over to a colleague.", "Oslo"]
    rows = [{"id": str(n), "question": f"Where {n}?", "gold": "Oslo", "answer": a} for n, a in enumerate(answers)]
    run(project, rows)
    assert project.column("SELECT correct FROM answers ORDER BY example_id") == [False, True]
    assert "1 of 2 labels changed" in run(project, rows, task={"declining": ["Hand you over"]})
    assert project.column("SELECT status FROM answers ORDER BY example_id") == ["refused", "ok"]


def test_each_item_of_a_list_has_its_probability_and_a_usual_field_is_missed(project):
    def row(n, *names, **record):
        return {"question": f"Ada{n} met Bo{n} in York.", "answer": json.dumps({"people": names, **record})}

    def labelled(n):
        gold = {"people": [f"Ada{n}", f"Bo{n}"], "town": "York"}
        return row(n, f"Ada{n}", f"Bo{n}" if n % 3 else "Zed", town="York") | {"gold": gold}

    run(project, list(map(labelled, range(120))))
    new = [
        row(500, "Ada500", "Zed", town="York"),
        row(500, "Ada500", "Bo500"),
        row(500, "Ada500", "Bo500", town="York"),
    ]
    invented, lacking, whole = calibrant.load(project.root, "rows").predict(new).to_dicts()
    assert [(each["field"], each["probability"] > 0.5) for each in invented["claims"]] == [
        ("people[0]", True), ("people[1]", False), ("town", True)
    ]  # fmt: skip
    assert json.loads(invented["filtered"]) == {"people": ["Ada500"], "town": "York"}
    assert (lacking["decision"], whole["decision"]) == ("escalate", "answer")
    assert {key: lacking["claims"][-1][key] for key in ("field", "text", "probability", "decision")} == {
        "field": "town", "text": None, "probability": None, "decision": "escalate"
    }  # fmt: skip
