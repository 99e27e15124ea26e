"""A real HTTP server on loopback that speaks OpenAI's chat completions."""

import json
import re
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Refuse(Exception):  # noqa: N818
    """Sends a status with a whole body, or with a message in OpenAI's form."""

    def __init__(self, status, body="no", headers=()):
        self.status, self.headers = status, headers
        self.body = {"error": {"message": body}} if isinstance(body, str) else body


class Garble(Exception):  # noqa: N818
    """Sends these bytes as the response, or with none, cuts the connection."""


class Server(ThreadingHTTPServer):
    """`reply(body, index)` gives a choice's text, or a dict of its fields, or raises `Refuse` or `Garble`."""

    request_queue_size = 2048

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reply = lambda body, index: "ok"
        self.honours_n, self.delay, self.capacity = True, 0, 1000
        self.retry_after, self.prompt_tokens = "0.05", 10
        self.bodies, self.keys, self.calls = [], set(), []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.before_chunk = None  # if set, a stream is sent when asked for, and this is called with each chunk's number

    def complete(self, body):
        if "messages" not in body:  # a webhook's
            return self.reply(body, 0)
        if self.in_flight > self.capacity:
            raise Refuse(429, "slow down", [("Retry-After", self.retry_after)])
        time.sleep(self.delay)
        return self.completion(body)

    def completion(self, body):
        count = body.get("n", 1) if self.honours_n else 1
        choices = [choice(self.reply(body, index), body) for index in range(count)]
        return {"choices": choices, "usage": {"prompt_tokens": self.prompt_tokens, "completion_tokens": 2 * count}}

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a client that gave up
            super().handle_error(request, client_address)


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def choice(reply, body):
    fields = {"text": reply} if isinstance(reply, str) else reply
    tokens = fields.get("tokens", [{"token": fields["text"], "logprob": fields.get("logprob", -0.1)}])
    return {
        "message": {"role": "assistant", "content": fields["text"], **fields.get("message", {})},
        "finish_reason": fields.get("finish_reason", "stop"),
        "logprobs": {"content": tokens} if body.get("logprobs") and tokens else None,
    }


def chunks_of(completion, body):
    first = completion["choices"][0]
    for word in re.findall(r" ?\S+", first["message"]["content"]):
        logprobs = first["logprobs"] and {"content": [{**first["logprobs"]["content"][0], "token": word}]}
        yield {"id": "c", "choices": [{"index": 0, "delta": {"content": word}, "logprobs": logprobs}]}
    yield {"id": "c", "choices": [{"index": 0, "delta": {}, "finish_reason": first["finish_reason"]}]}
    if body.get("stream_options"):
        yield {"id": "c", "choices": [], "usage": completion["usage"]}


def last_turn(body):
    return body["messages"][-1]["content"]


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.bodies.append(body)
            server.calls.append((self.path, self.headers))
            server.keys.add(self.headers["Authorization"])
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            status, headers, answer = 200, (), json.dumps(server.complete(body)).encode()
        except Refuse as refusal:
            status, headers = refusal.status, refusal.headers
            answer = json.dumps(refusal.body).encode()
        except Garble as garbled:
            status, headers, answer = 200, (), b"".join(garbled.args)
        with server.lock:
            server.in_flight -= 1
        if status == 200 and answer and body.get("stream") and server.before_chunk:
            self.stream(json.loads(answer), body)
            return
        if not answer:
            self.close_connection = True
            return
        self.send_response(status)
        for header in (("Content-Type", "application/json"), ("Content-Length", len(answer)), *headers):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer)

    def stream(self, completion, body):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for number, chunk in enumerate([*map(json.dumps, chunks_of(completion, body)), "[DONE]"]):
            self.server.before_chunk(number)
            event = f"data: {chunk}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
