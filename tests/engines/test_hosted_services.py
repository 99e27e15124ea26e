"""What hosted services are reported to send, replayed by a loopback server."""

import json
import math
import shutil

import pytest
from ruamel.yaml import YAML

from calibrant import CalibrantError
from calibrant.engines.protocol import Request
from support.data import doublings
from support.doubles import doubler
from support.server import Refuse, last_turn

SCHEMA = json.dumps({"type": "object", "properties": {"p": {"type": "number", "minimum": 0, "maximum": 1}}})


def request(text="hello", **fields):
    return Request((("user", text),), 8, **fields)


def sending(status, body, headers=(), times=math.inf):
    """A server's `reply`, which sends this body so many times and then answers."""
    sent = []

    def reply(_body, _index):
        if len(sent) < times:
            sent.append(body)
            raise Refuse(status, body, headers)
        return "fine"

    return reply


def choice(finish_reason, message=None, **others):
    return {"choices": [{"finish_reason": finish_reason} | ({"message": message} if message else {})], **others}


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Bad request", "code": "context_length_exceeded"}},
        {"error": {"message": "Bad request", "type": "exceed_context_size_error"}},
        {"error": {"message": "Provider returned error", "metadata": {"raw": '{"message": "prompt is too long"}'}}},
        [{"error": {"message": "The input token count exceeds the maximum number of tokens of the context window"}}],
    ],
)
def test_the_cause_is_found_anywhere_in_the_body(server, ask, body):
    server.reply = sending(400, body)
    assert ask([request()])[0].status == "too_long"


def test_openai_without_credit_stops_at_once(server, ask):
    message = "You exceeded your current quota, please check your plan and billing details."
    server.reply = sending(429, {"error": {"message": message, "code": "insufficient_quota"}})
    with pytest.raises(CalibrantError, match="no credit left"):
        ask([request(str(n)) for n in range(100)], concurrency=1)
    assert len(server.bodies) == 1


TOO_LARGE = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 31538."


@pytest.mark.parametrize(("status", "message"), [(429, TOO_LARGE), (413, TOO_LARGE), (413, "Payload Too Large")])
def test_a_request_that_no_wait_will_let_through_is_not_retried(server, ask, status, message):
    server.reply = sending(status, {"error": {"message": message, "code": "rate_limit_exceeded"}})
    (reply,) = ask([request()])
    assert (reply.status, len(server.bodies)) == ("too_long", 1)


def test_samples_that_are_too_large_together_are_asked_for_singly(server, ask):
    def reply(body, index):
        if "n" in body:
            raise Refuse(429, TOO_LARGE)
        return "fine"

    server.reply = reply
    assert [each.text for each in ask([request(temperature=1, sample=n) for n in range(3)])] == ["fine"] * 3
    assert len(server.bodies) == 4


def test_gemini_says_the_same_of_a_quota_that_passes(server, ask):
    error = {"code": 429, "message": "You exceeded your current quota", "status": "RESOURCE_EXHAUSTED"}
    server.reply = sending(429, [{"error": error}], times=2)
    assert ask([request()])[0].text == "fine"


def test_openais_reasoning_models_refuse_three_parameters(server, ask):
    def reply(body, index):
        if "max_tokens" in body:
            raise Refuse(400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'.")
        if "temperature" in body:
            raise Refuse(400, "Unsupported value: 'temperature' does not support 0.0 with this model.")
        if "logprobs" in body:
            raise Refuse(403, "You are not allowed to request logprobs from this model")
        return "fine"

    server.reply = reply
    (answer,) = ask([request(logprobs=True)])
    assert (answer.text, answer.dropped) == ("fine", ["logprobs", "temperature"])


def test_gemini_refuses_unknown_names_in_an_array(server, ask):
    def reply(body, index):
        for name in {"seed", "logprobs"} & body.keys():
            message = f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
            raise Refuse(400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}])
        return "fine"

    server.reply = reply
    assert ask([request(logprobs=True)])[0].text == "fine"
    server.bodies.clear()
    assert ask([request(logprobs=True)], options={"seed": None, "logprobs": None})[0].text == "fine"
    assert len(server.bodies) == 1


def test_geminis_bad_key_is_a_400(server, ask):
    error = {"code": 400, "message": "API key not valid. Please pass a valid API key.", "status": "INVALID_ARGUMENT"}
    server.reply = sending(400, [{"error": error}])
    with pytest.raises(CalibrantError, match="refused the key"):
        ask([request()])


@pytest.mark.parametrize("message", [{"role": "assistant", "content": "It was the best of"}, None])
def test_geminis_recitation_is_a_refusal_and_is_not_retried(server, ask, message):
    server.reply = sending(200, choice("content_filter: RECITATION", message))
    (answer,) = ask([request()])
    assert (answer.status, len(server.bodies)) == ("refused", 1)
    assert "RECITATION" in answer.reason


def test_thinking_that_is_only_in_the_total_counts_against_the_budget(server, ask):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 1000}
    server.reply = sending(200, choice("stop", {"content": "fine"}, usage=usage))
    assert ask([request()])[0].completion_tokens == 990
    server.bodies.clear()
    with pytest.raises(CalibrantError, match="is used up"):
        ask([request(str(n)) for n in range(100)], {"cost": 0.02}, prices={"prompt": 1, "completion": 1})
    assert len(server.bodies) <= 20


def test_claude_through_openrouter_gets_a_schema_without_bounds(server, ask):
    def reply(body, index):
        if "maximum" in json.dumps(body["response_format"]):
            cause = "output_format.schema: For 'number' type, properties maximum, minimum are not supported"
            raw = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": cause}})
            raise Refuse(400, {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}})
        return '{"p": 0.5}'

    server.reply = reply
    (answer,) = ask([request(schema=SCHEMA)])
    assert (answer.text, answer.dropped) == ('{"p": 0.5}', None)


def test_openrouters_error_under_200_keeps_its_message(server, ask):
    server.reply = sending(200, {"error": {"code": 400, "message": "No endpoints take this image"}})
    assert "No endpoints take this image" in ask([request()])[0].reason


def test_openrouters_broken_reply_is_never_cached(server, ask):
    server.reply = sending(200, choice("error", {"content": "The capital is Pa"}), times=1)
    (broken,) = ask([request()], max_retries=0)
    assert (broken.status, broken.text) == ("failed", None)
    assert ask([request()])[0].text == "fine"


def test_openrouters_402_passes_if_it_says_when(server, ask):
    body = {"error": {"code": 402, "message": "This request would exceed your available credits"}}
    server.reply = sending(402, body, [("Retry-After", "0.01")], times=2)
    assert ask([request()])[0].text == "fine"
    server.reply = sending(402, body)
    with pytest.raises(CalibrantError, match="no credit left"):
        ask([request("another")])


def test_mistral_writes_in_parts(server, ask):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Lyon?"}]}, {"type": "text", "text": "Paris"}]
    server.reply = sending(200, choice("stop", {"content": parts}))
    (answer,) = ask([request()])
    assert (answer.text, answer.reasoning) == ("Paris", "Lyon?")


def test_azures_older_address_keeps_its_version(server, ask, monkeypatch):
    monkeypatch.setenv("KEY", "sesame")
    ask([request()], base_url=f"{server.url}/deployments/d?api-version=2024-10-21", api_key_env="KEY")
    ((path, headers),) = server.calls
    assert (path, headers["api-key"]) == ("/v1/deployments/d/chat/completions?api-version=2024-10-21", "sesame")
    with pytest.raises(ValueError, match="api_key_env"):
        ask([request()], base_url=f"{server.url}?key=sesame")


@pytest.mark.parametrize("odd", [None, -math.inf])
def test_sglangs_odd_log_probabilities_and_tokens(server, ask, odd):
    rivals = [{"token": "Z", "logprob": -0.1}, {"token": "Y", "logprob": odd}]
    tokens = [
        {"token": "Z", "logprob": -0.1, "top_logprobs": rivals},
        {"token": "", "logprob": -0.2, "bytes": [0xC3]},
        {"token": "\ufffd", "logprob": -0.3, "bytes": [0xBC]},
        {"token": "rich", "logprob": -0.4},
    ]
    server.reply = lambda body, index: {"text": "Zürich", "tokens": tokens}
    (answer,) = ask([request(logprobs=True, alternatives=True)])
    assert (answer.tokens, answer.logprobs) == (["Z", "", "ü", "rich"], [-0.1, -0.2, -0.3, -0.4])


@pytest.fixture
def configure(project, server):
    doublings(40).write_csv("sums.csv")

    def write(**model):
        api = {"engine": "openai", "model": "thinker", "base_url": server.url, **model}
        project.configure(models={"m": api}, datasets={"d": {"path": "sums.csv"}}, methods=["stated"])

    write()
    return write


def thinker(tokens):
    """A model that writes nothing until it has reasoned for so many tokens."""

    def reply(body, index):
        if body["max_tokens"] >= tokens:
            return doubler(body, index)
        usage = {"prompt_tokens": 10, "completion_tokens": body["max_tokens"]}
        raise Refuse(200, choice("length", {"content": ""}, usage=usage))

    return reply


def test_the_allowance_for_reasoning_is_raised_said_and_remembered(project, server, configure):
    server.reply = thinker(2000)
    outcome = project.call("run")
    assert "ran out of tokens while reasoning" in outcome.err
    assert "4,096" in outcome.out
    assert project.value("SELECT count(correct) FROM answers") == 40
    assert project.value("SELECT count(score) FROM scores WHERE method = 'stated'") == 40
    assert len(server.bodies) == 80 + 2 * 8  # only the first calls climb the steps
    doublings(45).write_csv("sums.csv")
    project.ok("run")
    project.ok("prune")
    shutil.rmtree("warehouse/tables")
    project.ok("run")
    assert len(server.bodies) == 96 + 10


def test_the_allowance_stays_within_its_limit_and_the_run_stops_early(project, server, configure):
    server.reply = thinker(2000)
    configure(max_thinking_tokens=1500)
    message = project.fails("run")
    assert "None of the first 8 calls" in message
    assert "max_thinking_tokens" in message
    assert len(server.bodies) == 3 * 8
    assert max(body["max_tokens"] for body in server.bodies) < 1600
    configure()
    project.ok("run")
    assert project.value("SELECT count(correct) FROM answers") == 40


def test_the_allowance_stays_within_the_budget(project, server, configure):
    server.reply = thinker(10**6)
    assert "is used up" in project.call("run", "--budget", "tokens=12000", code=1).err
    assert sum(body["max_tokens"] + 10 for body in server.bodies) <= 12000


def test_one_hard_question_alone_gets_more_tokens(project, server, configure):
    server.reply = lambda body, index: thinker(500 if "twice 7?" in last_turn(body) else 0)(body, index)
    project.ok("run")
    assert project.value("SELECT count(correct) FROM answers") == 40
    assert all("twice 7?" in last_turn(body) for body in server.bodies if body["max_tokens"] > 500)


def test_a_firewalls_403_costs_one_prompt_and_a_403_for_all_stops_the_run(project, server, configure):
    server.reply = sending(403, "Forbidden")
    assert "api_key_env" in project.fails("run")
    assert len(server.bodies) == 8

    def firewall(body, index):
        if "twice 7?" in str(body):
            raise Refuse(403, "Sorry, you have been blocked")
        return doubler(body, index)

    server.reply = firewall
    project.ok("run")
    assert project.value("SELECT count(correct) FROM answers") == 39
    assert "you have been blocked" in project.value("SELECT reason FROM generations WHERE status = 'failed'")


def test_blank_first_replies_stop_the_run_and_are_not_kept(project, server, configure):
    server.reply = lambda body, index: ""
    assert "the other 32 were not made" in project.fails("run")
    assert len(server.bodies) == 8
    server.reply = doubler
    project.ok("run")
    assert project.value("SELECT count(correct) FROM answers") == 40


@pytest.mark.parametrize(
    ("name", "host", "key"),
    [
        ("gpt-4o-mini", "api.openai.com", "OPENAI_API_KEY"),
        ("claude-haiku-4-5", "api.anthropic.com", "ANTHROPIC_API_KEY"),
        ("gemini-2.5-flash", "generativelanguage.googleapis.com", "GEMINI_API_KEY"),
        ("anthropic/claude-haiku-4.5", "openrouter.ai", "OPENROUTER_API_KEY"),
        ("llama3.2:3b", "127.0.0.1:11434", None),
    ],
)
def test_add_writes_the_entry_of_a_hosted_model(project, name, host, key):
    doublings(4).write_csv("sums.csv")
    project.ok("add", "sums.csv", "--name", "d", "--model", name)
    (entry,) = YAML().load(project.root / "calibrant.yaml")["models"].values()
    assert (entry["model"], entry["base_url"].split("/")[2], entry.get("api_key_env")) == (name, host, key)


def test_add_asks_for_the_address_of_a_model_that_it_cannot_place(project):
    doublings(4).write_csv("sums.csv")
    refusal = project.call("add", "sums.csv", "--name", "d", "--model", "mistral-large", code=1)
    assert "--base-url" in refusal.err
    assert "mistral-large" in refusal.err
