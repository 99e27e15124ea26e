"""10,000 rows through a server that fails a fifth of its calls, with the run killed midway.

Usage: python benchmarks/failures.py
"""

import random
import subprocess
import tempfile
import time
from collections import Counter

from doubler import Doubler, Garble, Refuse, running, write_questions
from measuring import CALIBRANT, cost, fetch, write_project

ROWS, FAILING, TIMEOUT, CONCURRENCY = 10_000, 0.2, 2, 256
MISHAPS = {
    "429": lambda: Refuse(429, "slow down", [("Retry-After", "0.2")]),
    "500": lambda: Refuse(500),
    "time-out": lambda: time.sleep(TIMEOUT + 0.5) or Garble(),
    "cut connection": Garble,
    "broken JSON": lambda: Garble(b'{"choices": [{"mess'),
}


class Unreliable(Doubler):
    def __init__(self) -> None:
        super().__init__(latency=0.05)
        self.mishaps, self.paid, self._random = Counter(), [], random.Random(0)

    def answer(self, body, index):
        if self._random.random() < FAILING:
            self.mishaps[name := self._random.choice(list(MISHAPS))] += 1
            raise MISHAPS[name]()
        self.paid.append(self.number(body))
        return str(2 * self.number(body))


if __name__ == "__main__":
    with running(Unreliable()) as server, tempfile.TemporaryDirectory() as folder:
        model = server.model(timeout=TIMEOUT, concurrency=CONCURRENCY)
        write_project(folder, models=model, datasets=write_questions(folder, ROWS, ROWS), methods=[])
        with subprocess.Popen([CALIBRANT, "run"], cwd=folder) as first:
            while len(server.paid) < ROWS // 2 and first.poll() is None:
                time.sleep(0.001)
            first.kill()
        print(f"Killed after {len(server.paid):,} replies. The second run: {cost([CALIBRANT, 'run'], folder)}")
        found = fetch(folder, "SELECT count(*) AS n, count(*) FILTER (correct) AS placed FROM answers").row(0)
    print(f"{found[0]:,} rows, {found[1]:,} with the answer to their own question. Mishaps: {dict(server.mishaps)}")
    print(f"Paid for twice: {len(server.paid) - len(set(server.paid))}, with at most {CONCURRENCY} in flight.")
