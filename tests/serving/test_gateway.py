import json
import random
import re
import socket
import threading
import time
from contextlib import contextmanager

import openai
import polars as pl
import pytest

import calibrant
from calibrant.datasets.system_prompts import describe_system, known_system, name_systems
from support.actions import TOOLS, call
from support.data import doublings, grounded, recorded
from support.server import Refuse, last_turn
from support.serving import serving, wait_until

KEY = "sk-secret-0123456789"
ROUTE = "/v1/experiments/bot/chat/completions"
SYSTEM = {"role": "system", "content": "You double numbers."}


def doubler(body, _index):
    """Sure and right about even numbers. About odd ones it is unsure, and wrong in a new way each time."""
    number = int(re.search(r"twice (\d+)", json.dumps(body["messages"]))[1])
    if "How likely" in str(last_turn(body)):
        return "0.4" if number % 2 else "0.9"
    answer = 2 * number + number % 2 * random.randrange(1, 1000)
    return {"text": str(answer), "logprob": -0.1 - number % 2 - number / 1000}


def asking(number, system=SYSTEM):
    return [system, {"role": "user", "content": f"What is twice {number}?"}]


@pytest.fixture
def gateway(project, server, monkeypatch):
    """Opens the gateway `bot` with some settings, and gives a plain client and OpenAI's."""
    monkeypatch.setenv("THE_KEY", KEY)
    server.reply, server.before_chunk = doubler, lambda _: None

    @contextmanager
    def opened(token=None, model=(), bot=(), **settings):
        models = {
            "m": {
                "engine": "openai",
                "model": "real-name",
                "base_url": server.url,
                "api_key_env": "THE_KEY",
                **dict(model),
            }
        }
        datasets = {"bot": {"gateway": "m", **dict(bot)}, **settings.pop("datasets", {})}
        project.configure(models=models, datasets=datasets, sampling={"samples": 3}, **settings)
        with serving(project.root, token=token) as client:
            url = f"{client.base_url}".rstrip("/") + "/v1/experiments/bot"
            yield client, openai.OpenAI(base_url=url, api_key=token or "the-apps-own", max_retries=0).chat.completions

    return opened


def verdict(client, number, **body):
    reply = client.post(ROUTE, json={"messages": asking(number), **body})
    assert reply.status_code == 200, reply.text
    return reply.json()["calibrant"]


def logged(project, name="bot"):
    return [
        json.loads(line)
        for path in project.root.glob(f"served/{name}/*.jsonl")
        for line in path.read_text().splitlines()
    ]


def teach(client, project, count=14):
    for number in range(count):
        label = {
            "id": verdict(client, number, calibrant={"split": "train"})["id"],
            "correct": number % 2 == 0,
            "audited": True,
        }
        assert client.post("/v1/experiments/bot/feedback", json=label).status_code == 200
    project.ok("run", "bot")
    wait_until(lambda: "bot" in client.get("/v1/experiments").json())


def test_from_an_empty_project_to_probabilities_with_no_restart(project, server):
    server.reply = doubler
    said = project.ok("add", "--gateway", "real-name", "--base-url", server.url, "--name", "bot")
    assert "10 samples and stated" in said
    assert "no answers yet" in project.ok("run")
    project.ok("nightly")
    with serving(project.root) as client:
        firsts = [verdict(client, number) for number in range(24)]
        assert (firsts[0]["decision"], firsts[0]["version"], firsts[0]["percentile"]) == ("escalate", None, None)
        assert "no calibrator yet" in firsts[0]["decision_reason"]
        calls = len(server.bodies)
        assert "Each answer has a percentile" in project.ok("run")
        assert len(server.bodies) == calls
        wait_until(lambda: client.get("/v1/experiments").json())
        sure, unsure = verdict(client, 30), verdict(client, 31)
        assert (sure["probability"], sure["version"]) == (None, 1)
        assert sure["percentile"] > 0.4 > unsure["percentile"]

        labels = [{"id": each["id"], "correct": number % 2 == 0} for number, each in enumerate(firsts)]
        client.post("/v1/experiments/bot/feedback", json={"rows": labels}).raise_for_status()
        project.ok("run")
        wait_until(lambda: client.get("/v1/experiments").json()["bot"]["version"] == 2)
        sure, unsure = verdict(client, 40), verdict(client, 41)
        assert (sure["decision"], unsure["decision"]) == ("answer", "escalate")
        assert verdict(client, 40, model="another")["unfamiliar"]
        client.post(ROUTE, json={"messages": asking(40, {"role": "system", "content": "Double it."})})

    project.call("run", code=(0, 3))
    # The same version scores the logged row. With so few labels, the new traffic then brings a refit.
    on_arrival = project.value(f"SELECT first_probability FROM arrivals WHERE example_id = '{unsure['id']}'")
    assert on_arrival == pytest.approx(unsure["probability"])
    assert project.value("SELECT count(DISTINCT system) FROM examples") == 3
    stored = project.value(f"SELECT probability FROM confidences WHERE example_id = '{sure['id']}'")
    asked = calibrant.load(project.root, "bot").ask(asking(40))
    assert (asked["answer"], asked["probability"]) == ("80", pytest.approx(stored))
    project.ok("rename", "bot", "helper")
    assert "helper: " in project.ok("run")


def test_the_request_and_the_reply_pass_unchanged_and_the_extra_calls_use_the_apps_chat(gateway, server, project):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 100_000}}
    messages = [SYSTEM, {"role": "user", "content": [{"type": "text", "text": "What is twice 4?"}, image]}]
    tools = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]
    sent = {
        "model": "real-name",
        "messages": messages,
        "tools": tools,
        "temperature": 0.2,
        "seed": 7,
        "max_completion_tokens": 9,
    }
    with gateway(token="a-token-of-the-server") as (_, chat):
        replies = [chat.create(**sent).to_dict() for _ in range(2)]
        with_logprobs = chat.create(**sent, logprobs=True)
    assert server.bodies[0] == {**sent, "logprobs": True, "top_logprobs": 5}
    assert replies[0].pop("calibrant")["id"] == logged(project)[0]["id"]
    assert replies[0] == server.completion(sent)
    assert with_logprobs.choices[0].logprobs.content[0].token == "8"
    assert server.keys == {f"Bearer {KEY}"}

    samples = [body for body in server.bodies if body.get("n")]
    assert len({body.pop("seed") for body in samples}) == 3
    assert samples[0] == {name: sent[name] for name in sent.keys() - {"seed"}} | {"temperature": 1, "n": 3}
    follow_up = next(body for body in server.bodies if "How likely" in str(last_turn(body)))
    assert follow_up["messages"][:3] == [*messages, {"role": "assistant", "content": "8"}]
    assert "QUJD" not in json.dumps(logged(project))


def test_the_extra_calls_are_made_side_by_side_even_if_the_server_ignores_n(gateway, server, project):
    server.delay, server.honours_n = 0.15, False
    with gateway() as (client, _):
        verdict(client, 2)
    assert server.most_in_flight >= 2
    assert len(json.loads(logged(project)[0]["completion"])["choices"]) == 4


@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_usage": True}}])
def test_a_stream_passes_as_it_comes_and_ends_with_the_verdict(gateway, server, project, options):
    server.reply, has_first = lambda *_: "It is eight", threading.Event()
    server.before_chunk = lambda number: number == 1 and (has_first.wait(10) or pytest.fail("it was held back"))
    with gateway() as (_, chat):
        stream = chat.create(model="m", messages=asking(4), stream=True, **options)
        chunks = [next(stream)]
        has_first.set()
        chunks += stream
    *earlier, last = chunks
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices) == "It is eight"
    assert not any(choice.logprobs for chunk in chunks for choice in chunk.choices)
    assert (last.usage is not None) if options else last.choices[0].finish_reason == "stop"
    assert not any(hasattr(chunk, "calibrant") for chunk in earlier)
    (row,) = logged(project)
    assert (row["id"], len(json.loads(row["completion"])["choices"][0]["logprobs"]["content"])) == (
        last.calibrant["id"],
        3,
    )


def test_a_stream_that_breaks_off_is_an_error_and_no_row(gateway, server, project):
    def cut(number):
        if number == 1:
            raise ConnectionResetError

    server.before_chunk = cut
    with gateway() as (_, chat), pytest.raises(openai.APIError, match="broke off"):
        list(chat.create(model="m", messages=asking(4), stream=True))
    assert not logged(project)


def test_errors_keep_their_status_and_body_but_not_the_key(gateway, server):
    def refuse(status, message, headers=()):
        def reply(*_):
            raise Refuse(status, message, headers)

        server.reply = reply
        return client.post(ROUTE, json={"messages": asking(1)})

    with gateway() as (client, _):
        throttled = refuse(429, "slow down", [("Retry-After", "7"), ("Set-Cookie", "a=b")])
        assert (throttled.status_code, throttled.json()) == (429, {"error": {"message": "slow down"}})
        assert (throttled.headers["retry-after"], throttled.cookies) == ("7", {})
        assert len(server.bodies) == 1
        assert (
            refuse(401, f"Bad key {KEY}, or sk-secr****6789.").json()["error"]["message"] == "Bad key [key], or [key]."
        )
        assert client.post(ROUTE, json={"prompt": "Hello"}).status_code == 400
        assert client.post(ROUTE.replace("bot", "bot__m"), json={"messages": []}).status_code == 404
        assert client.post(ROUTE, json={"messages": []}, headers={"Host": "example.org"}).status_code == 403


def test_log_probabilities_are_asked_for_only_where_the_service_allows(gateway, server):
    def reply(body, index):
        if "logprobs" in body:
            raise Refuse(400, "logprobs is not supported")
        return doubler(body, index)

    server.reply = reply
    with gateway(methods=["log_probability"]) as (client, _):
        assert all(verdict(client, number)["id"] for number in range(2))
        assert ["logprobs" in body for body in server.bodies] == [True, False, False]
        assert client.post(ROUTE, json={"messages": asking(1), "logprobs": True}).status_code == 400


@pytest.mark.parametrize(
    ("settings", "fault", "reason"),
    [
        (
            {"bot": {"gateway": {"model": "m", "deadline": 0.3, "on_escalate": "replace"}}},
            "slow",
            "deadline of 0.3 seconds",
        ),
        ({"model": {"max_retries": 0}}, "down", "failed: broken"),
        ({"budget": {"calls": 3}}, None, "budget (calls: 3) is used up"),
        ({"model": {"requests_per_minute": 1}}, None, "rate limit"),
    ],
)
def test_the_app_gets_its_answer_whatever_happens_to_the_scoring(gateway, server, project, settings, fault, reason):
    def reply(body, index):
        if fault and "seed" in body:
            time.sleep(1 if fault == "slow" else 0)
            raise Refuse(500, "broken")
        return doubler(body, index)

    server.reply = reply
    with gateway(**settings) as (_, chat):
        completion = chat.create(model="m", messages=asking(4))
    assert (completion.choices[0].message.content, completion.calibrant["decision"]) == ("8", "escalate")
    assert reason in completion.calibrant["decision_reason"]
    assert [row["id"] for row in logged(project)] == [completion.calibrant["id"]]
    assert fault or len(server.bodies) <= 2


def test_a_budget_outlasts_a_restart(gateway, server):
    for reason in ("no calibrator", "budget"):
        with gateway(budget={"calls": 6}) as (client, _):
            assert reason in verdict(client, 2)["decision_reason"]


def test_a_tool_call_and_a_log_that_cannot_be_written_cost_no_answer(gateway, server, project):
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    with gateway(methods=["log_probability"]) as (client, chat):
        (project.root / "served").write_text("a file is in the way")
        assert "was not logged" in verdict(client, 2)["warnings"][0]
        server.reply = lambda *_: {
            "text": None,
            "tokens": [],
            "message": {"tool_calls": [call]},
            "finish_reason": "tool_calls",
        }
        completion = chat.create(model="m", messages=asking(4))
    assert completion.choices[0].message.tool_calls[0].to_dict() == call
    assert completion.calibrant["decision"] == "escalate"


def refunder(body, _index):
    """Calls a tool for an order, and doubles any other number. It makes up a new order for each odd one."""
    if not (order := re.search(r"order (\d+)", body["messages"][-1]["content"])):
        return doubler(body, 0)
    made = call("refund", order=int(order[1]) + int(order[1]) % 2 * random.randrange(1, 1000))
    return {"text": None, "tokens": [], "message": {"tool_calls": [made]}, "finish_reason": "tool_calls"}


def test_an_app_that_calls_tools_on_some_turns_learns_each_arguments_probability(gateway, server, project):
    def ordering(number):
        return {"messages": [SYSTEM, {"role": "user", "content": f"Refund order {number}."}], "tools": TOOLS}

    bot = {"gateway": {"model": "m", "on_escalate": "filter", "message": "Let me check."}}
    with gateway(bot=bot, methods=["log_probability", "self_consistency"], test_share=0) as (client, chat):
        server.reply = refunder
        for number in range(100, 112):
            label = {"id": verdict(client, number, **ordering(number))["id"], "correct": number % 2 == 0}
            assert client.post("/v1/experiments/bot/feedback", json=label | {"audited": True}).status_code == 200
        assert all(body["tools"] == TOOLS for body in server.bodies)
        teach(client, project, 12)
        sure, unsure = (chat.create(model="m", **ordering(number)) for number in (200, 201))
        text = chat.create(model="m", messages=asking(40), tools=TOOLS)
    assert project.column("SELECT count(*) FROM examples GROUP BY kind") == [12, 12]
    assert sure.choices[0].message.tool_calls[0].to_dict() == call("refund", order=200)
    assert (unsure.choices[0].message.content, unsure.choices[0].message.tool_calls) == ("Let me check.", None)
    tool, order = unsure.calibrant["claims"]
    assert (order["field"], order["decision"]) == ("order", "escalate")
    assert order["probability"] < min(tool["probability"], sure.calibrant["claims"][1]["probability"])
    assert (text.choices[0].message.content, text.calibrant["decision"]) == ("80", "answer")


@pytest.mark.parametrize("is_during_answer", [True, False])
def test_a_client_that_hangs_up_cancels_its_calls(gateway, server, monkeypatch, is_during_answer):
    waiting, closed = threading.Event(), threading.Event()
    handle = server.RequestHandlerClass.do_POST

    def wait_for_close(handler):
        if not (is_during_answer or server.bodies):
            return handle(handler)
        handler.rfile.read(int(handler.headers["Content-Length"]))
        waiting.set()
        return handler.rfile.read(1) or closed.set()

    monkeypatch.setattr(server.RequestHandlerClass, "do_POST", wait_for_close)
    body = json.dumps({"messages": asking(2)})
    with gateway() as (client, _), socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        head = (
            f"POST {ROUTE} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        )
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        assert waiting.wait(20)
        connection.close()
        assert closed.wait(10)


def test_an_escalated_answer_is_replaced_hedged_or_passed_on(gateway, server, project):
    with gateway(test_share=0) as (client, _):
        teach(client, project)

    def answers(action, **settings):
        with gateway(
            test_share=0, bot={"gateway": {"model": "m", "on_escalate": action, "message": "Ask us."}}, **settings
        ) as (_, chat):
            whole = chat.create(model="m", messages=asking(51))
            chunks = list(chat.create(model="m", messages=asking(51), stream=True))
            assert chat.create(model="m", messages=asking(50)).choices[0].message.content == "100"
        assert whole.calibrant["action"] == chunks[-1].calibrant["action"] == action
        return whole.choices[0].message.content, "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    assert answers("replace") == ("Ask us.", "Ask us.")
    assert all(re.search(r"[a-z].*\d|\d.*[a-z]", text) for text in answers("hedge"))
    assert all(
        text.isdigit()
        for text in answers("cascade", datasets={"big": {"gateway": "m"}}, cascades={"c": {"stages": ["bot", "big"]}})
    )
    assert len(logged(project, "big")) == 2


def test_a_rag_answer_gets_its_claims_from_the_system_message_and_can_lose_the_doubtful_ones(gateway, server, project):
    shops = grounded(12).with_columns(pl.col("answer") + " A lamp is what the shop sells, and the shop sells lamps.")
    server.reply = lambda body, _: shops.filter(question=last_turn(body))["answer"][0]

    def ask(chat, shop):
        messages = [
            {"role": "system", "content": f"Answer from this: {shop['context']}"},
            {"role": "user", "content": shop["question"]},
        ]
        return chat.create(model="m", messages=messages)

    bot = {"gateway": {"model": "m", "on_escalate": "filter"}}
    with gateway(bot=bot, methods=["log_probability"], decisions={"review_share": 0.3}) as (client, chat):
        for shop in shops.iter_rows(named=True):
            ask(chat, shop)
        project.ok("run")
        wait_until(lambda: client.get("/v1/experiments").json())
        replies = [ask(chat, shop) for shop in shops.iter_rows(named=True)]
    assert project.value("SELECT count(DISTINCT system) FROM examples") == 1
    assert all(len(reply.calibrant["claims"]) == 4 for reply in replies)
    filtered = [reply.choices[0].message.content for reply in replies if "action" in reply.calibrant]
    assert filtered
    assert not any("Naples" in text or "violins" in text for text in filtered)


def test_extra_calls_are_skipped_where_they_are_not_worth_their_cost(gateway, server, project, monkeypatch):
    monkeypatch.setattr("calibrant.serving.gateway.gateway.FEW_LABELS", 10)
    monkeypatch.setattr("calibrant.serving.gateway.gateway.EXPLORED_SHARE", 0)
    with gateway(test_share=0, decisions={"opinion_cost": 0.2}) as (client, _):
        teach(client, project)
        server.bodies.clear()
        sure = verdict(client, 6)
    assert (sure["decision"], sure["missing_opinions"], len(server.bodies)) == ("answer", "own", 1)
    assert sum("opinion_own_score_stated" in row for row in logged(project)) == 14


def test_an_experiment_that_was_fitted_on_a_models_answers_has_a_gateway_too(project, server):
    server.reply = doubler
    doublings(40).write_csv("sums.csv")
    model = {"engine": "openai", "model": "real-name", "base_url": server.url}
    project.configure(models={"m": model}, datasets={"sums": {"path": "sums.csv"}}, sampling={"samples": 3})
    project.ok("run")
    fitted_prompts = {last_turn(body) for body in server.bodies}
    server.bodies.clear()
    route = "/v1/experiments/sums__m/chat/completions"
    with serving(project.root) as client:
        sure, unsure = (client.post(route, json={"messages": asking(n)[1:]}).json()["calibrant"] for n in (4, 5))
        other = client.post(route, json={"messages": asking(4), "model": "another"}).json()["calibrant"]
        document = client.get("/openapi.json").json()["paths"]["/v1/experiments/sums__m/predict"]
        example = document["post"]["requestBody"]["content"]["application/json"]["example"]
        assert client.post("/v1/experiments/sums__m/predict", json=example).json()["rows"][0]["probability"]
        assert client.get("/v1/experiments").json()["sums__m"]["stand_ins"]["score_self_consistency"] == ["samples"]
    assert sure["probability"] > 0.7 > 0.3 > unsure["probability"]
    assert {last_turn(body) for body in server.bodies if "How likely" in last_turn(body)} <= fitted_prompts
    assert (other["probability"], other["decision_reason"]) == (None, "the calibrator is for the answers of real-name")
    server.bodies.clear()
    asked = calibrant.load(project.root, "sums__m").ask("What is twice 4?")
    assert (asked["answer"], asked["decision"]) == ("8", "answer")
    assert {last_turn(body) for body in server.bodies} <= fitted_prompts


def test_glue_that_sends_a_constant_score_or_a_bad_row_is_told_so(fitted):
    rows = recorded(150, 5).select("question", "answer", "score_stated")

    def post(frame):
        return client.post("/v1/experiments/logs/predict", json={"rows": frame}).json()

    with serving(fitted.root) as client:
        assert "warnings" not in post(rows.to_dicts())
        post(recorded(200, 6).select("question", "answer", score_stated=0.9).to_dicts())
        assert (
            "score_stated is nearly always 0.9" in post(rows.with_columns(score_stated=0.9).to_dicts())["warnings"][0]
        )
        assert 'calibrant_unlike_fit{name="logs",score="score_stated"} 1.0' in client.get("/metrics").text
        for bad in ({"answer": "a", "score_stated": 0.5}, {"question": "Q?", "answer": "a", "score_stated": 90}):
            error = post([*rows.head(2).to_dicts(), bad])["error"]
            assert error["row"] == 2
            assert "--" not in error["message"]


def test_a_system_is_a_model_and_the_part_of_its_prompt_that_stays_the_same():
    filled = [describe_system("m", f"Be brief.\nDocuments: number {n}. More.") for n in range(30)]
    revised = [describe_system("m", f"Be thorough.\nDocuments: number {n}.") for n in range(30)]
    fixed = [
        describe_system("other", prompt) for prompt in ("Be kind. Be brief.", "Be kind. Be long.", "Be kind.") * 10
    ]
    names = name_systems(pl.Series([*filled, *revised, *fixed, "plain", None]))
    assert names.unique_counts().to_list() == [30, 30, 10, 10, 10, 1, 1]
    known = set(names)
    assert known_system(describe_system("m", "Be brief.\nDocuments: new ones."), known) == names[0]
    assert known_system(fixed[0], known) == names[60]
    assert known_system(describe_system("m", "Be rude.\nDocuments: number 1."), known) not in known
