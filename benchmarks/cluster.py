"""One actor against eight on a Ray cluster of two nodes, and the loss of a node midway.

Usage: unshare --net sh -c 'ip link set lo up && python benchmarks/cluster.py'
Ray's nodes listen on every interface, so this runs only where there is none but loopback. The model is one that only
waits, and is put in the place of the real one in the workers. Starting the actors is not timed.
"""

import os
import secrets
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

from calibrant.config import Model, Settings
from calibrant.config.project import Project
from calibrant.engines import manager
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.protocol import Reply, Request
from calibrant.engines.ray_session import LOOPBACK, PRIVATE_RAY

BATCH, SECONDS_PER_BATCH = 16, 0.5
NODE = {"num_cpus": 6, "object_store_memory": 200_000_000}  # eight actors need both


class Waiter:
    def __init__(self, *_):
        self._place = f"{os.getppid()} {os.getpid()}"  # its node, and itself

    def exchange(self, requests):
        time.sleep(SECONDS_PER_BATCH)
        return [(each, Reply(each.messages[0][1], reason=self._place)) for each in requests]

    def close(self):
        pass


def measure(address: str, workers: int, rows: int, mishap: Callable[[], None] | None = None) -> float:
    settings = Settings(ray={"address": address, "cpus_per_worker": 1})
    with tempfile.TemporaryDirectory() as folder, closing(ModelPool(Project(Path(folder), settings))) as model_pool:
        client = model_pool.client(Model(model="waiter", workers=workers, batch_size=BATCH))

        def ask(texts):
            return list(client.ask([Request((("user", text),), 1) for text in texts], "Waiting"))

        while len({reply.reason for reply in ask([secrets.token_hex() for _ in range(workers * BATCH)])}) < workers:
            pass  # until every actor is up
        if mishap:
            threading.Timer(5, mishap).start()
        texts, start = [*map(str, range(rows))], time.perf_counter()
        replies = ask(texts)
        rate, paid = rows / (time.perf_counter() - start), Counter(reply.reason.split()[0] for reply in replies)
        placed = sum(reply.text == text for reply, text in zip(replies, texts, strict=True))
        stored = sum(1 for _ in model_pool.cache.entries())
        print(
            f"{workers} actors{', a node killed' * bool(mishap)}: {rate:.1f} rows a second; {placed:,} of {rows:,} in "
            f"their place; {model_pool.budget_tracker.spent.calls - stored} delivered twice; "
            f"by node {sorted(paid.values())}; {len({reply.reason for reply in replies})} actors took part",
            flush=True,
        )
    return rate


if __name__ == "__main__":
    if [name for name, card in psutil.net_if_stats().items() if card.isup] != ["lo"]:
        sys.exit(__doc__)
    with ExitStack() as cleanup:
        home = cleanup.enter_context(tempfile.TemporaryDirectory())
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # else Ray probes cloud metadata addresses
        os.environ.update(PRIVATE_RAY | LOOPBACK, HOME=home, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
        cleanup.callback(cluster.shutdown)
        second = cluster.add_node(**NODE)
        manager._load_in_worker = Waiter
        one, eight = measure(cluster.address, 1, 30 * BATCH), measure(cluster.address, 8, 240 * BATCH)
        print(f"Eight give {eight / one:.2f} times the rate of one.")
        measure(cluster.address, 8, 240 * BATCH, lambda: second.kill_all_processes(check_alive=False))
