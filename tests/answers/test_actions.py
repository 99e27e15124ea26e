"""Tool calls, agents' runs and queries: how each is told, read, compared and checked."""

import json
import time

import polars as pl
import pytest

from calibrant.answers.agreement import measure_agreement
from calibrant.answers.extraction import extract_answers, read_reply
from calibrant.answers.judges import JudgeRunner, judge_answers
from calibrant.answers.kinds import KINDS
from calibrant.calibration.rows import signatures_of
from calibrant.config import Dataset, Judge
from calibrant.datasets.messages import in_openai_format
from calibrant.errors import CalibrantError
from calibrant.grounding.claim import Grounds
from calibrant.grounding.runs import Run
from calibrant.judging.results import is_error
from calibrant.tables import GENERATIONS
from support.actions import TOOLS, call, calling, calls, queries, run, runs, verdicts
from support.data import write

CALL = KINDS["tool_call"]
RECORD = '{"$tool": "refund", "order": 12}'


def answered(examples):
    return extract_answers(examples, GENERATIONS.empty()).join(examples, on="example_id").sort("example_id")


def call_row(answer, question="Refund order 12, it was late.", tools=TOOLS):
    (read,) = CALL.read({"question": question}, answer, False, True).answers
    return {"question": question, "context": None, "answer": read, "tools": json.dumps(tools)}


@pytest.mark.parametrize(
    ("rows", "kind"), [(calls, "tool_call"), (runs, "agent"), (queries, "sql"), (verdicts, "classification")]
)
def test_each_kind_is_inferred(read, rows, kind):
    assert set(read("rows.jsonl", rows(12).to_dicts())["kind"]) == {kind}


def test_calls_among_texts_tell_their_own_kind(read):
    texts = [{"id": n, "question": "Hi", "answer": 'f({"a": 1})' if n else "Hello", "tools": None} for n in range(4)]
    examples = read("rows.jsonl", [*texts, *calls(2).drop("score_stated", "correct").to_dicts()])
    assert examples.sort("question")["kind"].to_list() == ["short_answer"] * 4 + ["tool_call"] * 2


def test_columns_that_a_kind_does_not_read_change_no_signature(read):
    rows = [{"id": 1, "question": "Who?", "answer": "Ada"}]
    further = {"result": "pass", "tools": "hammer", "messages": run(1)[:4], "answer_swapped": "Bo"}
    plain, more = (answered(read(name, each)) for name, each in (("a.jsonl", rows), ("b.jsonl", [rows[0] | further])))
    assert signatures_of(plain).to_list() == signatures_of(more).to_list()
    first, second = (
        answered(read("c.jsonl", queries(1).with_columns(result=pl.lit(each)).to_dicts())) for each in "12"
    )
    assert signatures_of(first)[0] != signatures_of(second)[0]


@pytest.mark.parametrize(
    "reply",
    [
        RECORD,
        '[{"name": "refund", "arguments": {"order": 12}}]',
        json.dumps({"role": "assistant", "tool_calls": [call("refund", order=12)]}),
        '```json\n{"type": "tool_use", "id": "a", "name": "refund", "input": {"order": 12}}\n```',
        'Sure.<tool_call>{"name": "refund", "arguments": {"order": 12}}</tool_call>',
        "[refund(order=12)]",
        "[{'name': 'refund', 'arguments': {'order': 12}}]",
    ],
)
def test_every_form_of_a_call_is_read_alike(reply):
    assert call_row(reply)["answer"] == RECORD


@pytest.mark.parametrize(
    "reply", ['{"$tool": "refund", "order": ', '[{"name": "f", "arguments": ' + '{"a": ' * 20 + "1" + "}" * 21 + "]"]
)
def test_a_broken_call_is_unreadable(reply):
    assert read_reply({"kind": "tool_call", "question": "?"}, reply).status == "unreadable"


@pytest.mark.parametrize(
    ("answer", "gold", "correct"),
    [
        ("[refund(order=1), track(order=2)]", "[track(order=2), refund(order=1)]", True),
        ("refund(order=1, notify=True)", "refund(order=1.0)", True),
        ("refund(order=1)", "refund(order=1, notify=True)", True),
        ("refund(order=1, notify=False)", "refund(order=1)", False),
        ("refund(order=1)", "[refund(order=1), refund(order=2)]", False),
        ("[refund(order=1), refund(order=1)]", "refund(order=1)", False),
        ("track(order=1)", "refund(order=1)", False),
        ("Which order?", "refund(order=1)", False),
        ("Which order?", "[]", True),
        ("refund(order=1)", "[]", False),
        ("refund(order=1)", '{"refund": {"order": [1]}}', None),
    ],
)
def test_calls_are_judged_in_any_order_and_with_their_defaults(read, answer, gold, correct):
    examples = read("rows.jsonl", [{"question": "?", "answer": answer, "gold": gold, "tools": TOOLS}], task="tool_call")
    answers = judge_answers(extract_answers(examples, GENERATIONS.empty()), examples, JudgeRunner(Judge(), None))
    assert answers["correct"].to_list() == [correct]


@pytest.mark.parametrize(
    ("answer", "lowered"),
    [
        ("refund(order=12, reason='damaged', notify=None)", set()),
        ("erase(order=12)", {"tool_exists", "tool_suits"}),
        ("track(order=12)", {"tool_suits"}),
        ("refund(order='12')", {"arguments_valid"}),
        ("refund(order=12, late=True)", {"arguments_valid"}),
        ("refund(reason='late')", {"arguments_valid", "request_covered"}),
        ("refund(order=21)", {"arguments_given", "request_covered"}),
    ],
)
def test_each_fault_of_a_call_lowers_its_own_checks(answer, lowered):
    scores = CALL.check(call_row(answer))
    assert scores.keys() == {check.name for check in CALL.checks}
    assert {name for name, score in scores.items() if score < 1} == lowered


def test_a_schemas_reference_is_not_fetched(server):
    tools = [{"name": "refund", "parameters": {"$ref": f"{server.url}/schema"}}]
    server.RequestHandlerClass = lambda *_: pytest.fail("it was fetched")
    assert "arguments_valid" not in CALL.check(call_row(RECORD, tools=tools))


def test_each_argument_has_its_own_signals():
    row = call_row("[refund(order=12, reason='lost'), refund(order=99)]")
    claims = CALL.claims(row)
    CALL.add_signals(claims, row, Grounds(None, [RECORD, '{"$tool": "refund", "order": 3}'], [], Dataset(path="x")))
    names = ("fits_schema", "words_found", "samples_words_found")
    assert {claim.path: tuple(claim.signals[name] for name in names) for claim in claims} == {
        "calls[0].$tool": (1, 1, 1),
        "calls[0].order": (1, 1, 0.5),
        "calls[0].reason": (0, 0, 0),
        "calls[1].$tool": (1, 1, 1),
        "calls[1].order": (1, 0, 0),
    }
    assert CALL.keep(row["answer"], claims[1:]) is None


def test_the_runs_of_a_task_share_its_question_and_its_group(read):
    examples = read("rows.jsonl", runs(8).to_dicts())
    assert examples["question"][0] == "Please refund order 500."
    assert examples["recorded_answer"][0] == "The refund of $120.5 has been issued."
    assert examples.select("question", "group_id", "split").n_unique() == examples["group_id"].n_unique() == 4


def test_unlabelled_runs_that_end_with_the_user_join_labelled_ones(read, tmp_path):
    write(tmp_path / "2.jsonl", runs(2, seed=1).drop("correct", "score_stated").to_dicts())
    write(tmp_path / "1.jsonl", runs(2).to_dicts())
    assert read("*.jsonl")["kind"].to_list() == ["agent"] * 4


def test_one_look_up_is_no_run_and_a_run_needs_its_messages(read):
    assert read("a.jsonl", [{"messages": [*run(1)[:4], run(1)[6]]}])["kind"][0] != "agent"
    with pytest.raises(CalibrantError, match="row 1: an agent's run needs messages"):
        read("b.jsonl", [{"question": "?", "answer": "Done", "messages": "hello"}], task="agent")


def test_anthropics_messages_are_converted_with_their_errors():
    use = {"type": "tool_use", "id": "a", "name": "refund", "input": {"order": 1}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "Denied", "is_error": True}
    assert in_openai_format([{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]) == [
        {"role": "assistant", "content": "", "tool_calls": [call("refund", "a", order=1)]},
        {"role": "tool", "content": "Error: Denied", "tool_call_id": "a"},
    ]


@pytest.mark.parametrize(
    ("messages", "step", "reason"),
    [
        (run(100), None, None),
        (run(100, "Error: no"), 6, "it says that the work is done"),
        (run(100, "Error: no", "Sorry, I could not do that."), 4, "refund failed, and never"),
        (run(100, said="You get $999 back."), 6, "it states 999"),
        ([*run(100)[:6], *calling("refund", "ok", order=100)], 6, "it repeats a call"),
        ([*run(100)[:2], *calling("track", "[]", order=100)], 2, "track returned nothing"),
        ([*run(100)[:2], *calling("track", "ok", order=555)], 2, "it passes 555"),
    ],
)
def test_the_most_doubtful_step(messages, step, reason):
    doubt = Run(json.dumps(in_openai_format(messages))).most_doubtful()
    assert (doubt and (doubt.step, doubt.reason[: len(reason)])) == (step and (step, reason))


def test_a_long_run_is_read_in_a_moment():
    messages = [*run(100)[:2], *(each for n in range(3500) for each in calling(f"t{n}", f"Error: {n}", order=n))]
    row, start = {"messages": json.dumps(in_openai_format(messages))}, time.process_time()
    assert KINDS["agent"].check(row)["calls_worked"] == 0
    assert time.process_time() - start < 3


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("ValueError: no", True),
        ('{"ok": false}', True),
        ('{"id": 1, "error": "denied"}', True),
        ('{"error": null, "rows": 3}', False),
        ("[('error', 3)]", False),
        ("Errors found: 0", False),
    ],
)
def test_errors_are_told_from_data(result, expected):
    assert is_error(result) == expected


def test_a_trace_gives_its_run(read):
    def parts(message):
        if message["role"] == "tool":
            return [{"type": "tool_call_response", "id": "1", "response": message["content"]}]
        made = [{"type": "tool_call", "id": "1", **each["function"]} for each in message.get("tool_calls", ())]
        return made or [{"type": "text", "content": message["content"]}]

    *asked, reply = ({"role": each["role"], "parts": parts(each)} for each in run(100)[:-1])
    attributes = {"gen_ai.input.messages": asked, "gen_ai.output.messages": [reply]}
    listed = [{"key": key, "value": {"stringValue": json.dumps(value)}} for key, value in attributes.items()]
    trace = {"resourceSpans": [{"scopeSpans": [{"spans": [{"spanId": "a", "attributes": listed}]}]}]}
    examples = read("trace.jsonl", [trace], format="otel")
    assert examples["kind"].to_list() == ["agent"]
    assert json.loads(examples["messages"][0]) == in_openai_format(run(100)[:-1])


def test_an_inspect_run_that_met_its_limit_is_kept(read):
    used = {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": "ls", "arguments": {"a": 1}}]}
    failed = {"role": "tool", "content": "", "tool_call_id": "1", "error": {"message": "Timed out"}}
    sample = {
        "id": 1,
        "input": "Find it.",
        "target": "flag",
        "messages": [{"role": "user", "content": "Find it."}, used, failed, used, failed],
        "output": {"choices": [{"message": used, "stop_reason": "tool_calls"}]},
        "scores": {"includes": {"value": "I"}},
        "limit": {"type": "message"},
    }
    (row,) = read("log.json", json.dumps({"eval": {}, "samples": [sample]}), format="inspect").to_dicts()
    assert (row["kind"], row["recorded_correct"]) == ("agent", False)
    assert Run(row["messages"]).most_doubtful() == (3, "ls failed, and never worked after that")


@pytest.mark.parametrize(
    ("reply", "query"),
    [
        ("Here it is:\n```sql\nSELECT a FROM t\n```\nIt lists a.", "SELECT a FROM t"),
        ("The query is: SELECT a\nFROM t\n\nDone.", "SELECT a\nFROM t"),
        ("SELECT `a b` FROM t", "SELECT `a b` FROM t"),
        ("SELEC a FORM t", "SELEC a FORM t"),
    ],
)
def test_a_query_is_found_in_its_reply(reply, query):
    assert read_reply({"kind": "sql", "question": "?"}, reply).answers == [query]


@pytest.mark.parametrize(
    ("query", "result", "lowered"),
    [
        ("SELECT o.total AS t FROM orders o WHERE id = 12 ORDER BY t", "[[1]]", set()),
        ("WITH x AS (SELECT total FROM orders) SELECT TOP 1 total FROM x", "[]", {"result_filled"}),
        ("SELECT name FROM orders", "error: no column", {"names_in_schema", "query_ran", "result_filled"}),
        ("SELECT name FROM people WHERE name = 'Ada'", "[[1]]", {"literals_given"}),
        ("SELECT FROM WHERE (", "[[1]]", {"query_parses", "names_in_schema"}),
    ],
)
def test_each_fault_of_a_query_lowers_its_own_checks(query, result, lowered):
    schema = "CREATE TABLE orders (id INT, total REAL);\nCREATE TABLE people (name TEXT);"
    scores = KINDS["sql"].check({"question": "Order 12?", "context": schema, "answer": query, "result": result})
    assert {name for name, score in scores.items() if 0 <= score < 1} == lowered


@pytest.mark.parametrize(
    ("other", "results", "agreement"),
    [
        ("select x.a from T x", (None, None), 1),
        ("SELECT b FROM t", (None, None), 0),
        ("SELECT b FROM t", ("[[1, 2], [3, 4]]", "[(4, 3.0), (2, 1)]"), 1),
        ("SELECT b FROM t", ("[[1]]", "[[2]]"), 0),
        ("SELECT b FROM t", ("[]", "[]"), 0.5),
        ("SELECT b FROM t", ("error: no", "error: no"), 0),
    ],
)
def test_queries_agree_by_their_form_or_their_result(read, other, results, agreement):
    rows = answered(read("rows.jsonl", [{"question": "?", "answer": "SELECT a FROM t", "result": results[0]}]))
    pairs = rows.with_columns(other=pl.lit(other), other_result=pl.lit(results[1], pl.String))
    assert measure_agreement(pairs, Judge(), None)["agreement"].to_list() == [agreement]
