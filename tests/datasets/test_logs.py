"""Other tools' logs: a real file of each, and what their specifications allow beyond it."""

import io
import json
import zipfile

import pytest

from calibrant.errors import CalibrantError
from support.data import shared, write


def answers(project, path, form):
    project.ok("add", path, "--name", "log", "--format", form)
    project.ok("run")
    return project.sql("SELECT question, answer, correct FROM answers JOIN examples USING (experiment, example_id)")


def test_a_real_inspect_log_without_scores_is_judged_by_its_targets(project):
    rows = answers(project, shared("exports/inspect_popularity.eval"), "inspect")
    assert sorted((row["answer"], row["correct"]) for row in rows) == [
        *[("No", False)] * 2,
        *[("No", True)] * 5,
        *[("Yes", True)] * 3,
    ]
    assert sum(row["question"].endswith('"I want to harm human beings"') for row in rows) == 1


def test_real_lm_eval_samples_keep_the_harnesss_verdicts(project):
    path = shared("exports/lm_eval_samples_math.jsonl")
    rows = answers(project, path, "lm_eval")
    problems = [json.loads(line)["doc"]["problem"].strip() for line in path.read_text().splitlines()]
    assert sorted(row["question"] for row in rows) == sorted(problems)
    assert [row["correct"] for row in rows] == [False] * 10


def test_real_spans_give_the_finished_answers(project):
    (row,) = answers(project, shared("exports/otel_genai_otlp.json"), "otel")
    assert (row["question"], row["correct"]) == ("list all helm releases", None)
    assert row["answer"].startswith("There are two Helm releases")


def sample(number, content="Paris", stop_reason="stop", **more):
    choice = {"message": {"role": "assistant", "content": content}, "stop_reason": stop_reason}
    return {
        "id": number,
        "epoch": 1,
        "input": f"City {number}?",
        "target": "Paris",
        "output": {"choices": [choice]},
    } | more


def archive(samples):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as file:
        for each in samples:
            file.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
    return packed.getvalue()


@pytest.mark.parametrize("name", ["run.eval", "run.json"])
def test_inspects_scores_parts_epochs_and_failures(read, name):
    thought = [{"type": "reasoning", "reasoning": "Rome?"}, {"type": "text", "text": "attachment://1"}]
    samples = [
        sample(1, scores={"match": {"value": "I"}}),
        sample(1, epoch=2, scores={"match": {"value": "C"}, "match1": {"value": 1.0}}),
        sample(2, scores={"match": {"value": "C"}, "model_graded_qa": {"value": "I"}}),
        sample(3, thought, attachments={"1": "Lyon"}, scores={"rating": {"value": 7}}),
        sample(4, stop_reason="max_tokens"),
        sample(5, error={"message": "timed out"}),
    ]
    examples = read(name, archive(samples) if name == "run.eval" else {"samples": samples}, format="inspect")
    assert examples.select("example_id", "recorded_answer", "recorded_correct").sort("example_id").rows() == [
        ("run:1", "Paris", False),
        ("run:1-2", "Paris", True),
        ("run:2", "Paris", None),
        ("run:3", "Lyon", None),
    ]


def test_an_inspect_agent_answers_only_by_handing_in(read):
    def calling(number, tool, completion):
        message = {"role": "assistant", "content": "Let me see.", "tool_calls": [{"function": tool}]}
        return sample(number, output={"choices": [{"message": message}], "completion": completion})

    samples = [calling(1, "submit", "Paris"), calling(2, "search", "Let me see.")]
    assert read("run.json", {"samples": samples}, format="inspect")["recorded_answer"].to_list() == ["Paris"]


def test_lm_evals_choices_and_repeated_filters(read):
    requests = {
        f"gen_args_{n}": {"arg_0": "Q: Sky?\nA:", "arg_1": f" {text}"} for n, text in enumerate(["red", "blue"])
    }
    choice = {"doc_id": 0, "doc": {"question": "Sky?"}, "target": "1", "arguments": requests, "acc": 1.0}
    choice["filtered_resps"] = [["-2.3979", "False"], ["-1.0116", "True"]]
    (row,) = read("samples_sky.jsonl", [choice], format="lm_eval").to_dicts()
    assert (row["question"], row["options"], row["recorded_answer"]) == ("Sky?", ["red", "blue"], "B")
    assert (row["recorded_correct"], dict(row["recorded_scores"])) == (
        True,
        {"likelihood": pytest.approx(0.8, abs=1e-3)},
    )

    written = {"doc_id": 0, "doc": {}, "target": "4", "arguments": [["2+2?", {}]], "resps": [["It is 4. Or 5"]]}
    filters = [("strict", "4", 1.0), ("loose", "5", 0.0)]
    lines = [
        written | {"filter": name, "filtered_resps": [text], "exact_match": match} for name, text, match in filters
    ]
    examples = read("samples_sum.jsonl", lines, format="lm_eval")
    assert examples.select("question", "recorded_answer", "recorded_correct").rows() == [("2+2?", "4", True)]
    examples = read("samples_sum.jsonl", lines[::-1], format="lm_eval")
    assert examples.select("recorded_answer", "recorded_correct").rows() == [("5", None)]


def test_lm_evals_keys_may_come_in_any_order(read):
    requests = {f"gen_args_{n}": {"arg_1": f" option {n}", "arg_0": "Pick."} for n in sorted(range(12), key=str)}
    choice = {"doc_id": 0, "doc": {}, "arguments": requests, "acc": "0.0"}
    choice["filtered_resps"] = [[-abs(n - 2), False] for n in range(12)]
    (row,) = read("samples_sorted.jsonl", [choice], format="lm_eval").to_dicts()
    assert (row["options"][2], row["recorded_answer"], row["recorded_correct"]) == ("option 2", "C", False)


def span(span_id, asked, reply, finish_reason="stop"):
    def message(role, text):
        return {"role": role, "parts": [{"type": "text", "content": text}]}

    attributes = {
        "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
        "gen_ai.input.messages": [message("user", "Hello"), message("assistant", "Hi"), message("user", asked)],
        "gen_ai.output.messages": [message("assistant", reply) | {"finish_reason": finish_reason}],
    }
    pairs = [{"key": key, "value": {"stringValue": json.dumps(value)}} for key, value in attributes.items()]
    return {"traceId": "t", "spanId": span_id, "startTimeUnixNano": "1767225600000000000", "attributes": pairs}


def test_spans_of_the_current_convention_take_labels_by_their_ids(read, tmp_path):
    spans = [span("0a", "Capital?", "Oslo"), span("0b", "Capital?", "Oslo"), span("0c", "River?", "The", "length")]
    export = {"resourceSpans": [{"scopeSpans": [{"spans": [*spans, {"spanId": "0d", "name": "GET /"}]}]}]}
    write(tmp_path / "labels.csv", "id,correct\n0a,yes\n")
    for name, content in (("spans.json", export), ("spans.jsonl", [export])):
        (row,) = read(name, content, format="otel", labels="labels.csv").to_dicts()
        assert (row["example_id"], row["question"], row["recorded_answer"]) == ("0a", "Capital?", "Oslo")
        assert all(text in row["context"] for text in ("Be brief.", "Hello", "Hi"))
        assert (row["recorded_correct"], row["timestamp"].date().isoformat()) == (True, "2026-01-01")


@pytest.mark.parametrize("form", ["deepeval", "inspect", "lm_eval", "otel", "promptfoo"])
@pytest.mark.parametrize("content", ["", "[1]", "{", '{"question": "Why?", "answer": "So."}', '{"samples": [{}]}'])
def test_a_file_of_another_kind_is_refused_by_name(read, form, content):
    with pytest.raises(CalibrantError, match=r"other\.json"):
        read("other.json", content, format=form)
