"""Logs of chats, logs of which only some rows are answers, and rows that lie within a list."""

import json

import polars as pl
import pytest

import calibrant
from calibrant.errors import CalibrantError
from support.data import recorded, shared, write

SHOWN = ("question", "context", "recorded_answer")


def chat(*texts, roles=("system", "user", "assistant")):
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def test_a_log_of_messages_needs_no_setting(read):
    called = {"role": "assistant", "content": [{"type": "text", "text": "Wait."}, {"type": "tool_use", "name": "map"}]}
    returned = {"role": "user", "content": [{"type": "tool_result", "content": "Oslo"}]}
    thought = {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Oslo"}],
    }
    chats = [
        chat("Be brief.", "Who?", "Ada"),
        [*chat("", "Where?"), called, returned, thought],
        [*chat("", "How?"), called],
    ]
    assert read("a.jsonl", [{"messages": each} for each in chats]).select(SHOWN).rows() == [
        ("Who?", "System: Be brief.", "Ada"),
        ("Where?", "Assistant: Wait.\n\nTool: Oslo", "Oslo"),
        ("How?", None, '[{"name": "map", "arguments": "{}"}]'),
    ]


@pytest.mark.parametrize(
    ("row", "columns", "expected"),
    [
        ({"messages": chat("S", "Who?")}, {}, ("Who?", "System: S", None)),
        ({"messages": chat("S", "Who?"), "answer": "Bo"}, {}, ("Who?", "System: S", "Bo")),
        ({"messages": chat("S", "Who?", "Ada"), "question": "Own?"}, {}, ("Own?", "System: S", "Ada")),
        ({"messages": chat("S", "Who?", "Ada"), "question": "Own?"}, {"messages": None}, ("Own?", None, None)),
        ({"messages": chat("S", "Who?", "Ada"), "question": "Own?", "answer": "Bo"}, {}, ("Own?", None, "Bo")),
        ({"messages": chat("S", "Who?", "Ada")}, {"question": "messages[1].content"}, ("Who?", None, None)),
        ({"call": {"turns": chat("S", "Who?", "Ada")}}, {"messages": "call.turns"}, ("Who?", "System: S", "Ada")),
    ],
)
def test_messages_supply_only_what_a_row_lacks(read, row, columns, expected):
    assert read("a.json", row, columns=columns).select(SHOWN).rows() == [expected]


def test_a_calibrator_of_chats_scores_a_chat_as_it_does_a_plain_row(project):
    rows = recorded(60).to_dicts()
    chats = [{"messages": chat("S", row.pop("question"), row.pop("answer")), **row} for row in rows]
    calibrator = calibrant.fit(chats)
    as_chat = calibrator.predict({"messages": chat("S", "Who?", "Ada"), "score_stated": 0.9})
    plain = calibrator.predict({"question": "Who?", "context": "System: S", "answer": "Ada", "score_stated": 0.9})
    assert as_chat["probability"].item() == pytest.approx(plain["probability"].item())


OBSERVATIONS = [
    {"type": "SPAN", "input": {"query": "x"}, "level": "DEFAULT"},
    {"type": "GENERATION", "input": json.dumps(chat("S", "Who?")), "output": {"content": "Ada"}, "tags": {"app": 1}},
    {"type": "GENERATION", "input": json.dumps(chat("S", "Why?")), "output": {"content": "So"}, "level": "ERROR"},
]
LANGFUSE = {"messages": "input", "answer": "output.content"}


@pytest.mark.parametrize(
    ("where", "answers"),
    [
        ({"Type": "generation"}, ["Ada", "So"]),
        ({"type": ["GENERATION", "EVENT"], "level": None}, ["Ada"]),
        ({"tags.app": 1}, ["Ada"]),
    ],
)
def test_where_keeps_some_rows(read, where, answers):
    examples = read("a.json", {"data": OBSERVATIONS, "meta": {}}, columns=LANGFUSE, where=where)
    assert examples["recorded_answer"].to_list() == answers


@pytest.mark.parametrize(
    ("where", "message"), [({"kind": "x"}, "a.jsonl has no column 'kind'"), ({"type": "x"}, "No row of a.jsonl")]
)
def test_a_where_that_finds_nothing_is_an_error(read, where, message):
    with pytest.raises(CalibrantError, match=message):
        read("a.jsonl", OBSERVATIONS, columns=LANGFUSE, where=where)


def test_the_generations_of_a_real_langfuse_trace(read):
    columns = {field: f"observations[*].{path}" for field, path in LANGFUSE.items()}
    path = str(shared("exports/langfuse_langgraph.trace.json"))
    examples = read(path, columns=columns, where={"observations[*].type": "GENERATION"})
    assert examples["question"].to_list() == ["Search the web for 'example' and summarize."] * 2
    assert sorted(answer[:10] for answer in examples["recorded_answer"]) == ["", "The search"]


NESTED = {"question": "pages[*].items[*].asked", "answer": "pages[*].items[*].said", "context": "pages[*].text"}


def test_each_item_of_nested_lists_is_a_row_with_what_lies_around_it(read):
    pages = [{"text": f"Page {n}", "items": [{"asked": f"Q{n}{m}", "said": "A"} for m in range(2)]} for n in range(2)]
    examples = read(
        "a.jsonl", [{"category": "x", "pages": pages[:1]}, {"category": "y", "pages": pages[1:]}], columns=NESTED
    )
    assert examples.select("question", "context", "category").rows() == [
        ("Q00", "Page 0", "x"), ("Q01", "Page 0", "x"), ("Q10", "Page 1", "y"), ("Q11", "Page 1", "y"),
    ]  # fmt: skip


def test_a_list_of_rows_may_be_longer_than_a_cell(read):
    items = [{"asked": f"Q{n} " + "x" * 1000, "said": "A"} for n in range(1100)]
    assert read("a.json", {"pages": [{"text": "T", "items": items}]}, columns=NESTED).height == 1100


def test_a_list_of_rows_is_predicted_from_a_file_and_refused_as_one_row(project):
    write("a.json", {"run": {"items": recorded(60).to_dicts()}})
    flags = [f"--column={field}=run.items[*].{field}" for field in ("question", "answer", "correct", "score_stated")]
    project.ok("add", "a.json", "--name", "logs", *flags)
    project.ok("run")
    project.ok("predict", "logs", "a.json", "--output", "out.csv")
    assert pl.read_csv("out.csv")["probability"].count() == 60
    with pytest.raises(CalibrantError, match="has a list of rows at run"):
        calibrant.load(project.root, "logs").predict({"run": {"items": recorded(2).to_dicts()}})


def test_a_column_of_pandas_that_lacks_a_row_is_still_a_column(read):
    document = {"question": {"0": "Who?", "1": "Why?"}, "answer": {"1": "So"}}
    assert read("a.json", document).select("question", "recorded_answer").rows() == [("Who?", ""), ("Why?", "So")]


def test_labels_may_lie_in_a_list(read, tmp_path):
    write(tmp_path / "labels.json", {"review": {"items": [{"of": 1, "ok": True}, {"of": 2, "ok": False}]}})
    columns = {"id": "review.items[*].of", "correct": "review.items[*].ok"}
    examples = read("a.csv", "id,question,answer\n1,Who?,Ada\n2,Why?,So", labels="labels.json", label_columns=columns)
    assert examples["recorded_correct"].to_list() == [True, False]
