"""A real HTTP server on loopback that speaks OpenAI's chat completions."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Refuse(Exception):  # noqa: N818
    def __init__(self, status, message="no", headers=()):
        self.status, self.message, self.headers = status, message, headers


class Server(ThreadingHTTPServer):
    """`reply(body, index)` gives a choice's text, or a dict of its fields, or raises `Refuse`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reply = lambda body, index: "ok"
        self.honours_n, self.delay, self.capacity = True, 0, 1000
        self.bodies, self.keys = [], set()
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()

    def complete(self, body):
        if "messages" not in body:  # a webhook's
            return self.reply(body, 0)
        if self.in_flight > self.capacity:
            raise Refuse(429, "slow down", [("Retry-After", "0.05")])
        time.sleep(self.delay)
        count = body.get("n", 1) if self.honours_n else 1
        choices = [choice(self.reply(body, index), body) for index in range(count)]
        return {"choices": choices, "usage": {"prompt_tokens": 10, "completion_tokens": 2 * count}}


def choice(reply, body):
    fields = {"text": reply} if isinstance(reply, str) else reply
    tokens = fields.get("tokens", [{"token": fields["text"], "logprob": fields.get("logprob", -0.1)}])
    return {
        "message": {"role": "assistant", "content": fields["text"]},
        "finish_reason": fields.get("finish_reason", "stop"),
        "logprobs": {"content": tokens} if body.get("logprobs") and tokens else None,
    }


def last_turn(body):
    return body["messages"][-1]["content"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.bodies.append(body)
            server.keys.add(self.headers["Authorization"])
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            status, headers, answer = 200, (), server.complete(body)
        except Refuse as refusal:
            status, headers, answer = refusal.status, refusal.headers, {"error": {"message": refusal.message}}
        with server.lock:
            server.in_flight -= 1
        self.send_response(status)
        for header in (("Content-Type", "application/json"), *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass
