"""Servers that answer only as a stream, in the form of OpenAI's chunks."""

import json

import pytest

from calibrant.engines.protocol import Request
from support.server import Garble, Refuse

DONE = b"data: [DONE]\n\n"


def request(text="hello", **fields):
    return Request((("user", text),), 8, **fields)


def event(**fields):
    return f"data: {json.dumps(fields, ensure_ascii=False)}\r\n\r\n".encode()


def chunk(index=0, finish_reason=None, **delta):
    logprobs = {"content": [{"token": delta["content"], "logprob": -0.5}]} if delta.get("content") else None
    return event(choices=[{"index": index, "delta": delta, "logprobs": logprobs, "finish_reason": finish_reason}])


def streaming(*events):
    def reply(body, index):
        raise Garble(*events)

    return reply


def test_a_stream_that_comes_unasked_is_joined_sample_by_sample(server, ask):
    server.reply = streaming(
        b": OPENROUTER PROCESSING\n\n",
        chunk(role="assistant", content="", refusal=None),
        chunk(reasoning_content="Lyon"),
        chunk(reasoning_content="?"),
        chunk(content="Par"),
        chunk(1, content="Zü\u2028"),
        chunk(content="is"),
        chunk(1, "length", content="rich"),
        chunk(0, "stop"),
        event(choices=[], usage={"prompt_tokens": 10, "completion_tokens": 6}),
        DONE,
    )
    first, second = ask([request(logprobs=True, temperature=1, sample=n) for n in range(2)])
    assert (first.text, first.reasoning, first.status, first.completion_tokens) == ("Paris", "Lyon?", "ok", 6)
    assert (first.tokens, first.logprobs) == (["Par", "is"], [-0.5, -0.5])
    assert (second.text, second.status) == ("Zü\u2028rich", "truncated")


def test_a_tool_call_is_joined(server, ask):
    pieces = [{"name": "reply", "arguments": '{"answ'}, {"name": "", "arguments": 'er": 4}'}]
    server.reply = streaming(*(chunk(tool_calls=[{"index": 0, "function": piece}]) for piece in pieces), DONE)
    assert ask([request()])[0].text == '{"answer": 4}'


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        (b"", "broke off"),
        (b'data: {"choi', "not a chat completion"),
        (b"data: [1]\n\n", "not a chat completion"),
        (event(error={"message": "The provider went away"}) + DONE, "went away"),
    ],
)
def test_half_a_stream_is_no_answer(server, ask, ending, reason):
    server.reply = streaming(chunk(content="The capital is Pa"), ending)
    (reply,) = ask([request()], max_retries=1)
    assert (reply.status, reply.text, len(server.bodies)) == ("failed", None, 2)
    assert reason in reply.reason


@pytest.mark.parametrize("knows_stream_options", [True, False])
def test_a_server_that_insists_on_a_stream_is_asked_for_one(server, ask, knows_stream_options):
    def reply(body, index):
        if not body.get("stream"):
            raise Refuse(400, "parameter.enable_thinking must be set to false for non-streaming calls")
        if "stream_options" in body and not knows_stream_options:
            raise Refuse(400, "Unknown parameter: stream_options")
        raise Garble(chunk(0, "stop", content="fine"))

    server.reply = reply
    assert {reply.text for reply in ask([request(str(n)) for n in range(5)], concurrency=1)} == {"fine"}
    assert len(server.bodies) == (6 if knows_stream_options else 7)
    assert ("stream_options" in server.bodies[-1]) == knows_stream_options
