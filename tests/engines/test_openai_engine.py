"""The openai engine and the cache, against a loopback server."""

import random
import time
from collections import Counter
from dataclasses import replace
from email.utils import formatdate

import pytest
from urllib3.exceptions import ReadTimeoutError

from calibrant import CalibrantError
from calibrant.engines import pacing
from calibrant.engines.protocol import Request
from support.server import Garble, Refuse, last_turn


def numbered(count, **fields):
    return [request(str(n), **fields) for n in range(count)]


def request(text="hello", **fields):
    return Request((("user", text),), 8, **fields)


def refusing(status, message):
    def reply(body, index):
        raise Refuse(status, message)

    return reply


def test_throttling_is_waited_out_with_bounded_concurrency(server, ask):
    server.capacity, server.delay, server.reply = 4, 0.01, lambda body, index: last_turn(body)
    replies = ask([request(str(n)) for n in range(50)], concurrency=6, max_retries=50)
    assert [reply.text for reply in replies] == [str(n) for n in range(50)]
    assert server.most_in_flight <= 6


@pytest.mark.parametrize("honours_n", [True, False])
def test_samples_stay_distinct_through_the_cache(server, ask, honours_n):
    server.honours_n, server.reply = honours_n, lambda body, index: f"{body['seed']}/{index}"
    samples = [request(temperature=1, sample=n) for n in range(5)]
    first = ask(samples)
    assert len({reply.text for reply in first}) == 5
    assert ask(samples) == first
    assert len(server.bodies) == (1 if honours_n else 5)


def test_the_cache_minds_sampling_but_not_operation(server, ask):
    ask([request()])
    ask([request()], timeout=3, concurrency=1)
    assert len(server.bodies) == 1
    ask([request(temperature=0.7), replace(request(), max_tokens=9)])
    assert len(server.bodies) == 3


@pytest.mark.parametrize(
    ("status", "message", "remedy"),
    [
        (401, "no", "refused the key"),
        (403, "Invalid API key", "refused the key"),
        (400, "API key not valid.", "refused the key"),
        (404, "no", "does not serve 'm'"),
        (400, "Invalid model name passed in", "does not serve 'm'"),
    ],
)
def test_a_wrong_key_or_name_stops_at_once(server, ask, status, message, remedy):
    server.reply = refusing(status, message)
    with pytest.raises(CalibrantError, match=remedy):
        ask([request(str(n)) for n in range(100)], concurrency=2)
    assert len(server.bodies) <= 2


def test_an_overlong_prompt_is_told_from_other_failures(server, ask):
    server.reply = refusing(400, "This model's maximum context length is 8 tokens")
    assert ask([request()])[0].status == "too_long"


def test_a_key_that_the_server_quotes_is_not_stored(server, ask, monkeypatch):
    monkeypatch.setenv("KEY", "sesame")
    server.reply = refusing(400, "bad request from sesame")
    assert "from [key]" in ask([request()], api_key_env="KEY")[0].reason


def test_no_key_is_sent_unless_named(server, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for another server")
    ask([request()])
    assert server.keys == {"Bearer none"}


def test_the_window_finds_a_limit_and_survives_a_quota():
    window, sizes = pacing.ConcurrencyWindow(None), []
    for _ in range(30):  # rounds against a server that takes 40 at once
        sizes.append(sent := window.size)
        for _ in range(sent - 40):
            window.narrow(sent)
        for _ in range(min(sent, 40)):
            window.widen(0.01)
    assert sizes[:3] == [8, 32, 128]
    assert set(sizes[5:]) <= {39, 40, 41}
    for _ in range(sent := window.size):
        window.narrow(sent)
    assert window.size == 20


def test_a_server_says_how_long_to_wait():
    assert pacing.retry_delay(0, {"retry-after": "7"}) == 7
    assert pacing.retry_delay(0, {"retry-after": "1", "retry-after-ms": "250"}) == 0.25
    assert pacing.retry_delay(0, {"retry-after": formatdate(time.time() + 90, usegmt=True)}) == pytest.approx(90, abs=5)
    assert pacing.retry_delay(0, {"retry-after": "inf"}) == 600
    for useless in ("soon", "nan", "-3", "0"):
        assert 2 <= pacing.retry_delay(3, {"retry-after": useless}) <= 4


@pytest.mark.parametrize("limit", [{"requests_per_minute": 3000}, {"tokens_per_minute": 3000 * 13}])
def test_a_rate_limit_spaces_the_calls(server, ask, limit):
    arrivals = []
    server.reply = lambda body, index: arrivals.append(time.monotonic()) or "ok"
    start = time.monotonic()
    ask(numbered(11), **limit)
    assert max(arrivals) - start >= 0.2


def test_every_kind_of_mishap_is_retried_and_no_reply_goes_astray(server, ask):
    mishaps, draw = [Refuse(429), Refuse(500), Refuse(503), Garble(), Garble(b'{"choices": [')], random.Random(0)
    answered = Counter()

    def reply(body, index):
        if draw.random() < 0.25:
            raise draw.choice(mishaps)
        answered[last_turn(body)] += 1
        return last_turn(body)

    server.reply = reply
    assert [reply.text for reply in ask(numbered(300), max_retries=15)] == [str(n) for n in range(300)]
    assert set(answered.values()) == {1}


def test_retries_are_bounded_and_an_outage_stops_the_run(server, ask):
    server.reply = refusing(500, "this one breaks me")
    assert ask([request()], max_retries=2)[0].status == "failed"
    assert len(server.bodies) == 3
    server.reply = refusing(503, "restarting")
    with pytest.raises(CalibrantError, match=r"stopped answering.*restarting"):
        ask(numbered(1000), max_retries=1)
    assert len(server.bodies) < 50


def test_a_slow_reply_is_asked_for_again(server, ask):
    server.reply = lambda body, index: time.sleep(1.5 if len(server.bodies) == 1 else 0) or "late"
    assert ask([request()], timeout=0.5)[0].text == "late"
    assert len(server.bodies) >= 2


@pytest.fixture
def waits(monkeypatch):
    """Makes every call time out at once, and lists the seconds that each would have waited."""

    def urlopen(pool, method, url, timeout, **options):
        seconds.append(timeout.read_timeout)
        raise ReadTimeoutError(None, None, "timed out")

    seconds = []
    monkeypatch.setattr("urllib3.PoolManager.urlopen", urlopen)
    return seconds


@pytest.mark.parametrize(
    ("settings", "first"),
    [({}, 120), ({"thinking_tokens": 8184}, 480), ({"options": {"max_completion_tokens": 4096}, "timeout": 10}, 20)],
)
def test_the_wait_grows_with_reasoning_and_after_each_of_a_few_time_outs(ask, waits, settings, first):
    (reply,) = ask([request()], **settings)
    assert (reply.status, reply.reason) == ("failed", "Request timed out.")
    assert waits == [first, 2 * first, 4 * first, 8 * first]


@pytest.mark.parametrize("budget", [{"calls": 2}, {"tokens": 2100}])
def test_tries_that_time_out_are_paid_from_the_budget(ask, waits, budget):
    with pytest.raises(CalibrantError, match="is used up"):
        ask([request()], budget, thinking_tokens=1000)
    assert len(waits) == 2


def test_a_server_that_hangs_stops_the_run(ask, waits):
    with pytest.raises(CalibrantError, match=r"stopped answering.*timed out"):
        ask(numbered(1000))
    assert len(waits) < 50


def test_what_a_server_refuses_is_learnt_once_and_recorded(server, ask):
    complaints = {
        "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        "temperature": "'temperature' does not support 0.5 with this model.",
        "logprobs": "This model does not support logprobs.",
        "response_format": "json_schema is not supported.",
        "n": "Only one completion choice is allowed",
    }

    def reply(body, index):
        for name in complaints.keys() & body.keys():
            raise Refuse(400, complaints[name])
        return f"{body['max_completion_tokens']} {'top_logprobs' in body}"

    server.reply, wishes = reply, {"temperature": 0.5, "logprobs": True, "alternatives": True, "schema": "{}"}
    replies = ask([*numbered(10, **wishes), *numbered(10, sample=1, **wishes)], concurrency=1)
    assert {reply.text for reply in replies} == {"8 False"}
    assert replies[-1].dropped == ["logprobs", "response_format", "temperature", "top_logprobs"]
    assert len(server.bodies) == 20 + len(complaints)


def test_an_error_that_only_quotes_a_question_teaches_nothing(server, ask):
    def reply(body, index):
        if "temperature" in last_turn(body):
            raise Refuse(400, f"cannot handle {last_turn(body)}")
        return str(body["temperature"])

    server.reply = reply
    replies = ask([request("What is the temperature?"), request()], concurrency=1)
    assert [(reply.text, reply.dropped) for reply in replies] == [(None, None), ("0.0", None)]


def test_a_filtered_prompt_is_a_refusal_and_not_a_wrong_key(server, ask):
    server.reply = refusing(403, "flagged by moderation")
    assert ask([request()])[0].status == "refused"


def test_reasoning_that_comes_apart_is_kept_apart(server, ask):
    tokens = [{"token": token, "logprob": -at} for at, token in enumerate(["Paris", "?", "<|final|>", "Par", "is"])]
    server.reply = lambda body, index: {"text": "Paris", "tokens": tokens, "message": {"reasoning_content": "Paris?"}}
    (reply,) = ask([request(logprobs=True)])
    assert (reply.text, reply.reasoning, reply.tokens, reply.logprobs) == ("Paris", "Paris?", ["Par", "is"], [-3, -4])


def test_a_prompt_that_is_cut_is_flagged(server, ask):
    server.prompt_tokens, long = 2048, request("word " * 5000)
    cut, whole = ask([long, request("word " * 2000)])
    assert (cut.status, cut.text, whole.status) == ("too_long", None, "ok")
    assert "read 2048 tokens of 5000 words" in cut.reason
    assert [reply.status for reply in ask([long, request()], max_model_len=2048)] == ["too_long"] * 2
    assert len(server.bodies) == 3  # one that cannot fit is not sent


@pytest.mark.parametrize("budget", [{"calls": 25}, {"tokens": 310}, {"cost": 0.00045}])
def test_a_budget_is_used_but_never_passed_and_the_next_run_goes_on(server, ask, budget):
    prices = {"prompt": 1, "completion": 4}  # each call: 12 tokens, and 18 millionths
    with pytest.raises(CalibrantError, match="is used up"):
        ask(numbered(40), budget, prices=prices)
    assert 22 <= len(server.bodies) <= 25
    assert len(ask(numbered(40), budget, prices=prices)) == len(server.bodies) == 40


def test_a_budget_for_cost_needs_prices(ask):
    with pytest.raises(CalibrantError, match="has no prices"):
        ask([request()], {"cost": 1})


def test_the_window_stops_short_of_time_outs_at_a_server_that_queues():
    window = pacing.ConcurrencyWindow(None)
    for _ in range(10):  # the server takes one call at a time, each in a hundredth of the time-out
        for _ in range(sent := window.size):
            window.widen(sent / 100)
    assert 25 <= window.size <= 50
