"""The processor time that the driver spends on each call to a model, apart from the model's own.

Usage: python benchmarks/driver.py
The endpoint is a server in another process, and the Ray worker a stand-in that answers at once. Each reply has three
tokens with five alternatives each. The time runs from the list of requests to the list of replies, through the cache.
"""

import multiprocessing
import tempfile
import time
from contextlib import closing
from pathlib import Path

from calibrant.config import Model, Settings
from calibrant.config.project import Project
from calibrant.engines import manager
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.protocol import Reply, Request
from doubler import Doubler, running

CALLS = {"openai": 5_000, "vllm": 50_000}
INSTRUCTIONS = "Answer the question with a short phrase, and nothing else. " * 8


class InstantEngine:
    def exchange(self, items):
        def reply():
            alternatives = [[{"token": str(n), "logprob": -n / 7} for n in range(5)] for _ in range(3)]
            return Reply("246", list("246"), [-0.1] * 3, 130, 3, alternatives=alternatives)

        return [(request, reply()) for request in items]

    def close(self):
        pass


def load_instant_engine(_model, _adapter_files):
    return InstantEngine()


def serve(connection) -> None:
    with running(Doubler(latency=0.05)) as server:
        connection.send(server.url)
        connection.recv()


def microseconds_a_call(model: Model) -> float:
    def requests(numbers):
        messages = ((("user", f"{INSTRUCTIONS}What is twice {n}?"),) for n in numbers)
        return [Request(each, 16, logprobs=True, alternatives=True) for each in messages]

    with tempfile.TemporaryDirectory() as folder, closing(ModelPool(Project(Path(folder), Settings()))) as pool:
        client, timed = pool.client(model), requests(range(100, 100 + CALLS[model.engine]))
        list(client.ask(requests(range(10)), "Starting"))
        start = time.process_time()
        assert all(reply.alternatives for reply in client.ask(timed, "Asking"))
        return 1e6 * (time.process_time() - start) / len(timed)


def measure() -> None:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    endpoint = microseconds_a_call(Model(engine="openai", model="doubler", base_url=ours.recv()))
    manager._load_in_worker = load_instant_engine
    print(
        f"{endpoint:,.0f} µs for an endpoint, {microseconds_a_call(Model(engine='vllm', model='none')):,.0f} µs for Ray"
    )


if __name__ == "__main__":
    measure()
