"""The request rate against a server with 500 ms of latency and 128 slots, and the same scorer beside uqlm's.

Usage: python benchmarks/endpoints.py [PEER_PYTHON]
benchmarks/peer.py says how to make PEER_PYTHON. A server that queues lets calls beyond its slots wait. One that
throttles answers them with 429 and Retry-After: 1. Both sides have their default settings, but for uqlm's retries.
"""

import sys
import tempfile
from datetime import datetime

import polars as pl

from doubler import Doubler, running, write_questions
from measuring import ask_peer, fetch, run_project

LATENCY, SLOTS = 0.5, 128
REQUESTS, QUESTIONS, SAMPLES = 10_000, 500, 5
SCORED = "SELECT epoch(written_at) AS at FROM lineage WHERE table_name = 'scores'"


def serve(throttles: bool, honours_n: bool = True):
    server = Doubler(LATENCY, SLOTS)
    server.capacity, server.honours_n = SLOTS if throttles else 10**6, honours_n
    return running(server)


def rate(throttles: bool) -> str:
    with serve(throttles) as server, tempfile.TemporaryDirectory() as folder:
        run_project(folder, models=server.model(), datasets=write_questions(folder, REQUESTS), methods=[])
    reached = len(server.served) / (max(end for _, end in server.served) - min(server.served)[0])
    return f"{reached:.0f} calls a second, {reached * LATENCY / SLOTS:.1%} of the possible; {server.throttled} refused"


def ours(throttles: bool, honours_n: bool) -> str:
    """Timed from the first call until the scores are stored."""
    with serve(throttles, honours_n) as server, tempfile.TemporaryDirectory() as folder:
        settings = {"methods": ["self_consistency"], "sampling": {"samples": SAMPLES}}
        whole = run_project(folder, models=server.model(), datasets=write_questions(folder, QUESTIONS), **settings)
        seconds = fetch(folder, SCORED)["at"].item() - min(server.served)[0]
    return f"{len(server.served)} calls, {server.throttled} refused, {seconds:.1f} s; process {whole.seconds:.1f} s"


def theirs(peer: str, throttles: bool, retries: int) -> str:
    with serve(throttles) as server:
        questions = [f"What is twice {n}?" for n in range(QUESTIONS)]
        rows, start = pl.DataFrame({"question": questions, "url": server.url, "retries": retries}), datetime.now()
        result = ask_peer(peer, "generating", rows.with_columns(samples=SAMPLES))
        whole = (datetime.now() - start).total_seconds()
    ending = result.get("error") or f"{result['at'] - min(server.served)[0]:.1f} s; process {whole:.1f} s"
    return f"{len(server.served)} calls, {server.throttled} refused, {ending}"


if __name__ == "__main__":
    for throttles in (False, True):
        print("A server that throttles" if throttles else "A server that queues")
        print(f"  {REQUESTS:,} requests: {rate(throttles)}", flush=True)
        for peer in sys.argv[1:]:
            print(f"  Calibrant: {ours(throttles, honours_n=True)}")
            print(f"  Calibrant, with n ignored: {ours(throttles, honours_n=False)}")
            for retries in (2, 8) if throttles else (2,):
                print(f"  uqlm, with {retries} retries: {theirs(peer, throttles, retries)}", flush=True)
