"""The tests' loopback server, with questions that it can answer, for the benchmarks of endpoints."""

import json
import re
import sys
import threading
import time
from collections import deque
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.server import Garble, Refuse, Server, last_turn, running

__all__ = ["Doubler", "Garble", "Refuse", "running", "write_questions"]


class Doubler(Server):
    """It doubles numbers, and errs on multiples of three. Calls beyond its slots wait, unless `capacity` is set."""

    def __init__(self, latency: float = 0, slots: int = 10_000) -> None:
        super().__init__()
        self.bodies, self.reply = deque(maxlen=1), self.answer
        self.served: list[tuple[float, float]] = []  # when each call began and ended
        self.throttled = 0
        self._latency, self._slots = latency, threading.Semaphore(slots)

    def complete(self, body):
        if self.in_flight > self.capacity:
            self.throttled += 1
            raise Refuse(429, "slow down", [("Retry-After", "1")])
        start = time.time()
        with self._slots:
            time.sleep(self._latency)
        answer = self.completion(body)
        self.served.append((start, time.time()))
        return answer

    @staticmethod
    def number(body) -> int:
        return int(re.search(r"twice (\d+)", str(body["messages"]))[1])

    def answer(self, body, index):
        number = self.number(body)
        errs = number % 3 == 0
        text = f"0.{9 - errs}" if "probability" in last_turn(body) else str(2 * number + errs * (1 + index))
        rivals = [{"token": str(digit), "logprob": -3.0 - digit} for digit in range(body.get("top_logprobs", 0))]
        return {"text": text, "tokens": [{"token": c, "logprob": -0.1 - errs, "top_logprobs": rivals} for c in text]}

    def model(self, **settings):
        return {"api": {"engine": "openai", "model": "doubler", "base_url": self.url, **settings}}


def write_questions(folder: str | Path, count: int, labelled: int = 0) -> dict:
    """The project's `datasets`. The rows bring their own embeddings, so that no encoder is timed."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    with (Path(folder) / "sums.jsonl").open("w") as file:
        for n in range(count):
            gold = str(2 * n) if n < labelled else None
            print(json.dumps({"question": f"What is twice {n}?", "gold": gold, "embedding": [1, n % 7]}), file=file)
    return {"sums": {"path": "sums.jsonl"}}
