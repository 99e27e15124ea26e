"""The gateway beside direct calls to the same stand-in for a model, with the real encoder and a fitted calibrator.

Usage: python benchmarks/gateway.py PROJECT [CALLS]
PROJECT is made. CALLS is how many to watch the memory over. The client, the stand-in and the gateway share the machine.
"""

import asyncio
import json
import multiprocessing
import random
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import aiohttp
import numpy as np
import psutil
from aiohttp import web

from measuring import CALIBRANT, cost, write_project

PROJECT, CALLS = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 50_000
TIMED, IN_FLIGHT, SLOW_SECONDS = 300, 200, 3


async def stand_in(request: web.Request) -> web.StreamResponse:
    """Answers in three tokens, after `user` seconds."""
    body = await request.json()
    await asyncio.sleep(float(body.get("user", 0)))
    tokens = [{"token": text, "logprob": -random.random()} for text in ("It", " is", f" {random.randrange(999)}")]
    tokens = [{**token, "top_logprobs": [token] * body.get("top_logprobs", 0)} for token in tokens]

    def choice(part: str, own: list[dict], finish: str | None) -> dict:
        logprobs = {"content": own} if body.get("logprobs") else None
        return {
            "index": 0,
            part: {"content": "".join(each["token"] for each in own)},
            "logprobs": logprobs,
            "finish_reason": finish,
        }

    if not body.get("stream"):
        return web.json_response({"choices": [choice("message", tokens, "stop")]})
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for each in [*(choice("delta", [token], None) for token in tokens), choice("delta", [], "stop")]:
        await response.write(f"data: {json.dumps({'choices': [each]})}\n\n".encode())
    await response.write(b"data: [DONE]\n\n")
    return response


def run_stand_in(listener: socket.socket) -> None:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", stand_in)
    web.run_app(app, sock=listener, print=None)


@contextmanager
def gateway() -> Iterator[tuple[subprocess.Popen, str]]:
    with subprocess.Popen(
        [CALIBRANT, "serve", "--port", "0"], cwd=PROJECT, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, next(found[1] for line in process.stderr if (found := re.search(r"base_url (\S+)", line)))
        finally:
            process.kill()


def chat(**parameters: object) -> dict:
    return {
        "model": "m",
        "messages": [{"role": "user", "content": f"What is twice {random.randrange(10**9)}?"}],
        **parameters,
    }


async def ask(session: aiohttp.ClientSession, url: str, **parameters: object) -> dict:
    async with session.post(f"{url}/chat/completions", json=chat(**parameters)) as response:
        return await response.json()


async def milliseconds(session: aiohttp.ClientSession, url: str, stream: bool) -> float:
    """Until a stream's first token, or the whole of another reply."""
    start = time.perf_counter()
    async with session.post(f"{url}/chat/completions", json=chat(stream=stream)) as response:
        await (response.content.readline() if stream else response.read())
        taken = time.perf_counter() - start
        await response.read()
    return 1000 * taken


async def teach(session: aiohttp.ClientSession, url: str) -> None:
    replies = await asyncio.gather(*(ask(session, url) for _ in range(300)))
    labels = [{"id": reply["calibrant"]["id"], "correct": random.random() < 0.7} for reply in replies]
    (await session.post(f"{url}/feedback", json={"rows": labels})).raise_for_status()
    cost([CALIBRANT, "run"], PROJECT)


async def time_replies(session: aiohttp.ClientSession, direct: str, url: str) -> None:
    for name, stream in (("A stream's first token", True), ("A whole answer", False)):
        pairs = [[await milliseconds(session, each, stream) for each in (direct, url)] for _ in range(TIMED)]
        (own, ours), (own_slow, ours_slow) = np.quantile(pairs, [0.5, 0.95], axis=0)
        print(f"{name}: {own:.1f} ms direct, {ours:.1f} ms through the gateway.")
        print(f"At the 95th percentile: {own_slow:.1f} and {ours_slow:.1f} ms.")
    for name, each in (("direct", direct), ("through the gateway", url)):
        start = time.perf_counter()
        replies = await asyncio.gather(*(ask(session, each, user=str(SLOW_SECONDS)) for _ in range(IN_FLIGHT)))
        scored = sum(reply.get("calibrant", {}).get("probability") is not None for reply in replies)
        taken = time.perf_counter() - start
        print(f"{IN_FLIGHT} calls of {SLOW_SECONDS} s at once, {name}: {taken:.1f} s, {scored} scored")


async def watch_memory(session: aiohttp.ClientSession, url: str, process: subprocess.Popen) -> None:
    sizes, start = [], time.perf_counter()
    for _ in range(CALLS // IN_FLIGHT):
        replies = await asyncio.gather(*(ask(session, url) for _ in range(IN_FLIGHT)))
        assert all(reply["calibrant"]["probability"] is not None and reply["calibrant"]["id"] for reply in replies)
        sizes.append(psutil.Process(process.pid).memory_info().rss // 2**20)
    rate, tenth = CALLS / (time.perf_counter() - start), len(sizes) // 10
    print(f"{rate:.0f} calls a second. MiB at each tenth: {sizes[tenth - 1 :: tenth]}")


async def kill(session: aiohttp.ClientSession, url: str, process: subprocess.Popen) -> set[str]:
    """Return the ids that clients were given before the gateway was killed."""
    ids: set[str] = set()

    async def keep_asking() -> None:
        with suppress(aiohttp.ClientError):
            while True:
                ids.add((await ask(session, url))["calibrant"]["id"])

    asyncio.get_running_loop().call_later(2 + random.random(), process.kill)
    await asyncio.gather(*(keep_asking() for _ in range(32)))
    return ids


async def main(direct: str) -> None:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        with gateway() as (process, url):
            await teach(session, url)
        with gateway() as (process, url):
            await time_replies(session, direct, url)
            await watch_memory(session, url, process)
        given: set[str] = set()
        for _ in range(5):
            with gateway() as (process, url):
                given |= await kill(session, url, process)
    lines = (line for path in PROJECT.glob("served/bot/*.jsonl") for line in path.read_text().split("\n")[:-1])
    print(
        f"After five kills, {len(given - {json.loads(line)['id'] for line in lines})} of {len(given):,} rows are lost."
    )


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        multiprocessing.Process(target=run_stand_in, args=(listener,), daemon=True).start()
        direct = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        PROJECT.mkdir(parents=True)
        model = {"engine": "openai", "model": "m", "base_url": direct}
        write_project(PROJECT, models={"m": model}, datasets={"bot": {"gateway": "m"}}, methods=["log_probability"])
        asyncio.run(main(direct))
