"""A row's result depends on that row and the calibrator, and not on its batch or the door that it came through."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import calibrant
from calibrant.registry import KIND_NAMES
from support.actions import calls, queries, runs
from support.data import grounded, invoices, recorded, write
from support.serving import serving

ROUTE = "/v1/experiments/logs/predict"
ROW = {"question": "geography rivers maps", "answer": "something", "score_stated": 0.99}
LABEL_COLUMNS = ("correct", "gold", "spans", "claims", "fault")


def with_answers(answers, **columns):
    def rows(count, seed):
        chosen = np.random.default_rng(seed).choice(answers, count)
        return recorded(count, seed).with_columns(answer=pl.Series(chosen), **columns)

    return rows


def choices_and_open_questions(count, seed):
    """The kind of the open ones is told by all of them together, and one of them alone looks like a yes or no."""
    rows = with_answers(["yes", "no", "Paris", "3"], samples=pl.lit(["yes", "3"]))(count, seed)
    is_choice = pl.int_range(pl.len()) % 2 == 0
    return rows.with_columns(
        options=pl.when(is_choice).then(pl.lit(["yes", "no"])),
        answer=pl.when(is_choice).then(pl.lit("A")).otherwise("answer"),
    )


def about_few_shops(count, seed):
    """Each context has few questions in training, and over twenty among the new rows."""
    rows = grounded(count, seed).drop("claims")
    contexts = grounded(30)["context"].gather(np.arange(count) % (30 if seed == 0 else 1))
    return rows.with_columns(context=contexts, question=pl.col("question") + f" ({seed})")


KINDS = {
    "short_answer": (with_answers(["3", "2.5", "Oslo"], feature_plan=pl.lit("3"), samples=pl.lit(["3", "4"])), {}),
    "true_false": (with_answers(["yes", "no"]), {}),
    "multiple_choice": (with_answers(["A", "B"], options=pl.lit(["up", "down"])), {}),
    "mixed": (choices_and_open_questions, {}),
    "classification": (with_answers(["bug", "billing"]), {"labels": ["bug", "billing"]}),
    "ordinal": (with_answers(["1", "2", "3"]), {"rubric": {1: "bad", 2: "fair", 3: "good"}}),
    "answer_set": (with_answers(["Oslo; Bergen", "Lima"]), {"kind": "answer_set"}),
    "long_answer": (about_few_shops, {}),
    "tool_call": (calls, {}),
    "agent": (runs, {}),
    "sql": (queries, {}),
    "record": (lambda count, seed: invoices(count, seed).with_row_index("id", 1000 * seed), {}),
}


def untidy(row, random):
    """The same row as another client might send it, with an input made null now and then."""
    row = dict(row)
    if row.get("answer") in ("1", "2", "3", "2.5") and random.random() < 0.7:
        row["answer"] = float(row["answer"])
    if "feature_plan" in row:
        row["feature_plan"] = [3, 3.0, "3"][random.integers(3)]
    for name in {"samples", "options"} & row.keys():
        if row[name] and random.random() < 0.5:
            row[name] = random.choice(["|", "\n"]).join(row[name])
    nullable = sorted({"score_stated", "feature_plan", "context", "samples"} & row.keys())
    if random.random() < 0.2:
        row[random.choice(nullable)] = None
    if random.random() < 0.2 and "question" in row:
        row["Question"] = row.pop("question")
    return row


def rounded(results):
    """The last bits of a matrix product depend on its size."""
    return json.loads(json.dumps(results), parse_float=lambda number: round(float(number), 6))


@pytest.mark.parametrize("kind", [*KIND_NAMES, "mixed"])
def test_any_row_gets_the_same_result_alone_in_any_batch_and_through_each_door(project, kind):
    make_rows, task = KINDS[kind]
    random = np.random.default_rng(0)
    write("days/0.jsonl", make_rows(120, 0).to_dicts())
    project.configure(datasets={"logs": {"path": "days/*.jsonl", "task": task}})
    project.ok("run")
    calibrator = calibrant.load(project.root, "logs")

    new = make_rows(24, 1).drop(LABEL_COLUMNS, strict=False)
    rows = [untidy(row, random) for row in new.to_dicts()]
    alone = rounded([calibrator.predict([row]).row(0, named=True) for row in rows])
    assert len({result["probability"] for result in alone}) > 2
    for size in (24, 7, 2):
        batch = random.permutation(24)[:size]
        assert rounded(calibrator.predict([rows[n] for n in batch]).to_dicts()) == [alone[n] for n in batch]

    with serving(project.root) as client, ThreadPoolExecutor(12) as clients:
        assert rounded(client.post(ROUTE, json={"rows": rows}).json()["rows"]) == alone
        assert rounded(list(clients.map(lambda row: client.post(ROUTE, json=row).json()["rows"][0], rows))) == alone

    write("new.jsonl", rows)
    project.ok("predict", "logs", "new.jsonl", "--output", "out.jsonl")
    written = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert rounded([{name: row[name] for name in alone[0]} for row in written]) == alone

    write("days/1.jsonl", new.to_dicts())
    project.ok("run")
    query = "SELECT probability, decision FROM confidences JOIN examples USING (example_id) WHERE file = 'days/1.jsonl'"
    stored = project.sql(f"{query} ORDER BY list_position({new['id'].cast(pl.String).to_list()}, example_id)")
    assert rounded(stored) == rounded(calibrator.predict(new).select("probability", "decision").to_dicts())


def test_a_contexts_twenty_first_question_moves_no_stored_row(project):
    def about_twelve_shops(count, seed):
        contexts = grounded(12)["context"].gather(np.arange(count) % 12)
        question = pl.format("{} ({})", "question", "id")
        return grounded(count, seed).with_columns(context=contexts, question=question).to_dicts()

    write("days/0.jsonl", about_twelve_shops(240, 0))
    project.configure(datasets={"logs": {"path": "days/*.jsonl", "methods": ["grounding"]}})
    project.ok("run")
    query = "SELECT example_id, group_id, split FROM examples WHERE file = 'days/0.jsonl' ORDER BY 1"
    before = project.sql(query)
    assert len({row["group_id"] for row in before}) == 12
    write("days/1.jsonl", about_twelve_shops(12, 1))
    project.ok("run")
    assert project.sql(query) == before


@pytest.fixture
def with_feature(project):
    recorded().with_columns(feature_tries=pl.int_range(pl.len()) % 3).write_csv("logs.csv")
    project.ok("add", "logs.csv", "--name", "logs")
    project.ok("run")
    return project


def test_an_absent_input_is_an_error_that_names_its_row_and_a_null_one_is_escalated(with_feature):
    calibrator, complete = calibrant.load(with_feature.root, "logs"), ROW | {"feature_tries": 1}
    for name in ("score_stated", "feature_tries", "answer"):
        without = {key: value for key, value in complete.items() if key != name}
        for row in (without, without | {f"my_{name}": complete[name]}):
            with pytest.raises(calibrant.CalibrantError, match=f"row 2: it lacks {name}"):
                calibrator.predict([complete, row])
        write("new.jsonl", [complete, without])
        assert f"row 2: it lacks {name}" in with_feature.fails("predict", "logs", "new.jsonl", "--output", "out.csv")
        with serving(with_feature.root) as client:
            error = client.post(ROUTE, json={"rows": [complete, without]}).json()["error"]
        assert (error["row"], error["field"]) == (1, name)

    nulls = [{"score_stated": None}, {"feature_tries": None}, {"feature_tries": "many"}]
    results = calibrator.predict([complete, *(complete | null for null in nulls)])
    assert results["decision"].to_list() == ["answer", "escalate", "escalate", "escalate"]
    assert results["missing_scores"].to_list() == [None, "stated", "feature_tries", "feature_tries"]
    assert results["probability"].count() == 1
    assert results["decision_reason"][2].startswith("it lacks feature_tries")


def test_a_nested_input_is_absent_or_null_by_its_own_row(project):
    rows = recorded().select(pl.exclude("score_stated"), meta=pl.struct(sure="score_stated"))
    calibrator = calibrant.fit(rows, columns={"score_stated": "meta.sure"})
    complete, null, absent = (
        {"question": "Why?", "answer": "So.", "meta": meta} for meta in ({"sure": 1}, {"sure": None}, {})
    )
    for rows in ([null], [complete, null]):
        assert calibrator.predict(rows)["probability"][-1] is None
    with pytest.raises(calibrant.CalibrantError, match="row 2: it lacks score_stated"):
        calibrator.predict([complete, absent])


def test_a_claim_that_lacks_its_score_is_treated_as_a_row_is(project):
    def scored(rows):
        claim = pl.element().struct.with_fields(score_judge=pl.element().struct.field("correct") * 0.8 + 0.1)
        return rows.drop("spans").with_columns(pl.col("claims").list.eval(claim))

    calibrator = calibrant.fit(scored(grounded()))
    complete = scored(grounded(20, seed=1)).filter("correct").row(0, named=True)
    first, *others = complete["claims"]
    with pytest.raises(calibrant.CalibrantError, match="row 2: it lacks a score_judge for each claim"):
        calibrator.predict([complete, complete | {"claims": [{"text": first["text"]}, *others]}])

    results = calibrator.predict([complete, complete | {"claims": [first | {"score_judge": None}, *others]}])
    assert results["decision"].to_list() == ["answer", "escalate"]
    assert results["decision_reason"][1].startswith("it lacks a claim's score_judge")
    claims = results["claims"][1].struct.unnest()
    assert (claims["probability"][0], claims["decision"].to_list()) == (None, ["escalate", "answer", "answer"])


def test_claims_heed_escalate_if_missing(project):
    rows = grounded().with_columns(score_mine=pl.when(pl.int_range(pl.len()) % 2 == 0).then(0.5))
    calibrator = calibrant.fit(rows, decisions={"escalate_if_missing": ["mine"]})
    claims = calibrator.predict(rows.filter("correct", pl.col("score_mine").is_null()))["claims"].explode()
    assert set(claims.struct.field("decision")) == {"escalate"}


def test_a_list_gets_its_weakest_items_result_from_a_calibrator_that_was_fitted_on_items(project):
    rows = recorded(100).drop("correct").with_columns(answer=pl.lit("Oslo; Atlantis"), gold=pl.lit(["Oslo", "Lima"]))
    calibrator = calibrant.fit(rows, task="answer_set")
    right, wrong, both = calibrator.predict(
        [ROW | {"answer": each} for each in ("Oslo", "Atlantis", "Oslo; Atlantis")]
    ).rows()
    assert (right[1], wrong[1], both) == ("answer", "escalate", wrong)
