"""One row through the Python API and over HTTP, and the server under load.

Usage: python benchmarks/serving.py FILE PROJECT [REQUESTS]
FILE has recorded answers. PROJECT is made if need be, with two versions.
Under load, 32 clients send one row at a time, while the champion is rolled back and promoted again and again.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median

import polars as pl
import psutil

import calibrant
from measuring import CALIBRANT, write_project

CLIENTS, ROUNDS, SINGLES, BATCH = 32, 5, 100, 1000


def in_python(calibrator: calibrant.Calibrator, rows: list[dict]) -> tuple[float, float]:
    """Return one row's median milliseconds, and the rows a second of a batch."""
    times = []
    for batch in [*([row] for row in rows[:SINGLES]), rows]:
        start = time.perf_counter()
        calibrator.predict(batch)
        times.append(time.perf_counter() - start)
    return 1000 * median(times[:-1]), len(rows) / times[-1]


def prepare(rows: pl.DataFrame, project: Path) -> None:
    write_project(project, datasets={"rows": {"path": "rows.parquet"}}, nightly={"tolerance": 1})
    for count in (rows.height - 100, rows.height):
        rows.head(count).write_parquet(project / "rows.parquet")
        subprocess.run([CALIBRANT, "run"], cwd=project, check=True, capture_output=True)


async def client(port: int, bodies, replies: list) -> None:
    """A bare client, which takes little of the processor from the server. Each reply is a status, version and time."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = b"POST /v1/experiments/rows/predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    for body in bodies:
        start = time.perf_counter()
        writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        headers = await reader.readuntil(b"\r\n\r\n")
        reply = json.loads(await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1])))
        replies.append((int(headers.split()[1]), reply.get("version"), time.perf_counter() - start))
    writer.close()


def send(port: int, rows: list[dict], count: int, clients: int) -> tuple[list, float]:
    """Return the replies, and how many came each second."""
    bodies, replies = (json.dumps(rows[number % len(rows)]).encode() for number in range(count)), []

    async def together() -> None:
        await asyncio.gather(*(client(port, bodies, replies) for _ in range(clients)))

    start = time.perf_counter()
    asyncio.run(together())
    return replies, count / (time.perf_counter() - start)


def compare(calibrator: calibrant.Calibrator, port: int, rows: list[dict]) -> None:
    """The rounds take turns, so that a change in the machine's speed falls on all alike."""
    rounds = []
    for _ in range(ROUNDS):
        alone = 1000 * median(seconds for *_, seconds in send(port, rows, SINGLES, 1)[0])
        rounds.append([*in_python(calibrator, rows), alone, send(port, rows, 2 * BATCH, CLIENTS)[1]])
    one, rate, http, load_rate = map(median, zip(*rounds, strict=True))
    print(f"One row: {one:.1f} ms in Python, and {http:.1f} over HTTP")
    print(f"Rows a second: {rate:.0f} in a batch, and {load_rate:.0f} from {CLIENTS} clients", flush=True)


def endure(folder: Path, server: psutil.Process, port: int, rows: list[dict], requests: int) -> None:
    for tenth in range(10):
        command = ["promote", "rows", "2"] if tenth % 2 else ["rollback", "rows"]
        with subprocess.Popen([CALIBRANT, *command], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            replies, rate = send(port, rows, requests // 10, CLIENTS)
        counts = dict(Counter(reply[:2] for reply in replies))
        memory = server.memory_info().rss / 2**20
        print(f"{command[0]}: {rate:.0f} a second, {memory:.0f} MiB; by status and version {counts}", flush=True)


def main(file: str, project_name: str, requests: str = "100000") -> None:
    project, recorded = Path(project_name).resolve(), pl.read_parquet(file)
    if not project.exists():
        prepare(recorded, project)
    calibrator = calibrant.load(project, "rows")
    rows = recorded.select(*calibrator.required_inputs).sample(BATCH, seed=0).to_dicts()
    with subprocess.Popen([CALIBRANT, "serve", project, "--port", "0"], stderr=subprocess.PIPE) as server:
        try:
            port = next(int(found[1]) for line in server.stderr if (found := re.search(rb":(\d+)/docs", line)))
            compare(calibrator, port, rows)
            if int(requests):
                endure(project, psutil.Process(server.pid), port, rows, int(requests))
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
