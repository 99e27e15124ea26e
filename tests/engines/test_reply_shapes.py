"""Recorded responses of every usual shape, and the tokens that spell their answers."""

import math

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import calibrant
from calibrant.engines.completions import compact, read_recorded
from calibrant.engines.token_text import decode_tokens, token_indices_of_span
from support.data import write


def chat(message, finish_reason="stop", tokens=None):
    logprobs = tokens and {"content": [{"token": token, "logprob": value} for token, value in tokens]}
    return {"choices": [{"message": message, "finish_reason": finish_reason, "logprobs": logprobs}]}


def tool(arguments):
    return {"content": None, "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}


def response(part, **others):
    return {"output": [{"type": "reasoning", "summary": []}, {"type": "message", "content": [part]}], **others}


OSLO = {"type": "output_text", "text": "Oslo", "logprobs": [{"token": "Oslo", "logprob": -0.5}]}
TWICE = [("Oslo", -3), ("? Or Bergen. The answer is", -1), (" Os", -0.25), ("lo", -0.25), (".", -2)]
# Each with its answer's status, and its log-probability.
SHAPES = {
    "chat": (chat({"content": "Oslo"}, tokens=[("Oslo", -0.5)]), "ok", -0.5),
    "last mention": (chat({"content": "".join(token for token, _ in TWICE)}, tokens=TWICE), "ok", -0.5),
    "null log-probability": (chat({"content": "Oslo"}, tokens=[("Os", None), ("lo", -0.1)]), "ok", None),
    "other tokens": (chat({"content": "Oslo"}, tokens=[("Bergen", -0.1)]), "ok", None),
    "legacy": (
        {"choices": [{"text": " Oslo", "logprobs": {"tokens": [" Oslo"], "token_logprobs": [-0.5]}}]},
        "ok",
        -0.5,
    ),
    "responses": (response(OSLO, status="completed"), "ok", -0.5),
    "responses, cut off": (response(OSLO, status="incomplete"), "truncated", None),
    "responses, refused": (response({"type": "refusal", "refusal": "No."}), "refused", None),
    "anthropic": (
        {"type": "message", "content": [{"type": "thinking", "thinking": "Bergen"}, {"type": "text", "text": "Oslo"}]},
        "ok",
        None,
    ),
    "anthropic's tool": ({"type": "message", "content": [{"type": "tool_use", "input": {"q": 1}}]}, "tool_call", None),
    "tool": (chat(tool('{"query": "Oslo"}'), "tool_calls"), "tool_call", None),
    "answer by tool": (chat(tool('{"answer": "Oslo"}'), "tool_calls"), "ok", None),
    "error": ({"error": {"message": "overloaded"}}, "failed", None),
    "no choices": ({"choices": []}, "failed", None),
    "unknown": ({"choices": "Oslo"}, "failed", None),
}


def test_one_file_may_mix_every_shape(project):
    rows = [{"id": name, "question": name, "gold": "Oslo", "completion": shape[0]} for name, shape in SHAPES.items()]
    write("logs.jsonl", rows)
    project.ok("add", "logs.jsonl", "--name", "logs")
    project.ok("run")
    found = project.sql(
        """SELECT a.*, score FROM answers a
        LEFT JOIN scores s ON s.example_id = a.example_id AND method = 'sequence_probability'"""
    )
    assert {row["example_id"]: (row["status"], row["score"] and math.log(row["score"])) for row in found} == {
        name: (status, value and pytest.approx(value)) for name, (_, status, value) in SHAPES.items()
    }
    assert all(row["correct"] if row["status"] == "ok" else row["correct"] is None and row["reason"] for row in found)


KEYS = st.sampled_from(
    [
        "choices",
        "message",
        "content",
        "text",
        "output",
        "type",
        "logprobs",
        "tokens",
        "token_logprobs",
        "top_logprobs",
        "token",
        "logprob",
        "bytes",
        "usage",
        "prompt_tokens",
        "total_tokens",
        "finish_reason",
        "tool_calls",
        "function",
        "error",
        "role",
        "status",
    ]
)
JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from(["message", "text", "assistant", "\ud800", "stop"]),
    lambda parts: st.lists(parts, max_size=2) | st.dictionaries(KEYS, parts, max_size=3),
)


@given(JSON, KEYS, st.sampled_from(["body", "choice", "message"]))
def test_no_odd_part_of_a_response_raises(odd, key, place):
    body = chat({"content": "Oslo"}, tokens=[("Oslo", -0.5)])
    {"body": body, "choice": body["choices"][0], "message": body["choices"][0]["message"]}[place][key] = odd
    for reply in read_recorded(compact(body)):
        assert reply.status == "ok" or reply.reason


@given(st.lists(st.text("aé北😀", min_size=1, max_size=4), min_size=3, max_size=3), st.data())
def test_tokens_are_aligned_by_bytes(words, data):
    parts = [f"{words[0]}: ".encode(), words[1].encode(), f". {words[2]}".encode()]
    pieces = []
    for part in parts:
        cuts = sorted({0, len(part), *data.draw(st.lists(st.integers(0, len(part)), max_size=4))})
        pieces.append([part[start:end] for start, end in zip(cuts, cuts[1:], strict=False)])  # noqa: RUF007
    raw = [token for part in pieces for token in part]
    tokens = decode_tokens([token.decode(errors="replace") for token in raw], raw)
    start = len(words[0]) + 2
    found = token_indices_of_span((start, start + len(words[1])), b"".join(parts).decode(), tokens)
    assert found == list(range(len(pieces[0]), len(pieces[0]) + len(pieces[1])))


@pytest.mark.parametrize(
    ("tokens", "places"),
    [
        (["It", "Ġis", "ĠZ", "\\xc3", "\\xbc", "rich"], [2, 3, 4, 5]),
        (["It", "▁is", "▁Z", "<0xC3>", "<0xBC>", "rich", "</s>"], [2, 3, 4, 5]),
        (["It", " is", " Z", "\ufffd", "\ufffd", "rich"], [2, 3, 4, 5]),
        (["<think>", "Zürich", "</think>", "It is", " Zürich"], [4]),
        (["It", " is", " Bern"], []),
    ],
)
def test_tokens_as_servers_write_them(tokens, places):
    assert token_indices_of_span((6, 12), "It is Zürich", tokens) == places


@pytest.mark.parametrize("answers", [["", "  ", "Lo siento, no lo sé.", "<think>Hmm"], [""]])
def test_what_is_no_answer_is_escalated_by_a_served_calibrator(fitted, answers):
    calibrator = calibrant.load(fitted.root, "logs")
    known = pl.read_csv("logs.csv").drop("correct", "gold", "id", strict=False)
    rows = known.head(len(answers)).with_columns(answer=pl.Series(answers))
    predicted = calibrator.predict(rows)
    assert predicted["probability"][0] is None
    for results in (predicted, calibrator.explain(rows), calibrator.hedge(rows)):
        assert results["decision"].to_list() == ["escalate"] * len(answers)
    rows.write_csv("new.csv")
    fitted.ok("predict", "logs", "new.csv", "--output", "out.csv")
    assert set(pl.read_csv("out.csv")["decision"]) == {"escalate"}
