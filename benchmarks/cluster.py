"""One actor against eight on a Ray cluster of two nodes, and the loss of a node midway.

Usage: unshare --net sh -c 'ip link set lo up && python benchmarks/cluster.py'
Ray's nodes listen on every interface, so this runs only where there is none but loopback. The model is one that only
waits, and is put in the place of the real one in the workers. Starting the actors is not timed.
"""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from calibrant.engines import fleet
from calibrant.engines.protocol import Reply, Request
from calibrant.project import Project
from calibrant.settings import Model, Settings
from calibrant.tools import Tools

ADDRESS, BATCH, SECONDS_PER_BATCH = "127.0.0.1:6399", 16, 0.5
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}


class Waiter:
    def __init__(self, *_):
        pass

    def exchange(self, requests):
        time.sleep(SECONDS_PER_BATCH)
        return [(each, Reply(each.messages[0][1], reason=f"{os.getppid()} {os.getpid()}")) for each in requests]

    def close(self):
        pass


def start_node(cleanup: ExitStack, *flags: str) -> psutil.Process:
    command = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=6", *flags]
    node = psutil.Popen([*command, "--object-store-memory=200000000"], stdout=subprocess.PIPE, text=True)
    cleanup.callback(kill, node)
    next(line for line in node.stdout if "Ray runtime started" in line)
    return node


def kill(node: psutil.Process) -> None:
    for process in [*node.children(recursive=True), node] if node.is_running() else ():
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)
    node.wait()


def measure(workers: int, rows: int, victim: psutil.Process | None = None) -> float:
    settings = Settings(ray={"address": ADDRESS, "cpus_per_worker": 1})
    with tempfile.TemporaryDirectory() as folder, closing(Tools(Project(Path(folder), settings))) as tools:
        client = tools.client(Model(model="waiter", workers=workers, batch_size=BATCH))

        def ask(texts):
            return list(client.ask([Request((("user", text),), 1) for text in texts], "Waiting"))

        while len({reply.reason for reply in ask([secrets.token_hex() for _ in range(workers * BATCH)])}) < workers:
            pass  # until every actor is up
        if victim:
            threading.Timer(5, kill, [victim]).start()
        texts, start = [*map(str, range(rows))], time.perf_counter()
        replies = ask(texts)
        rate, paid = rows / (time.perf_counter() - start), Counter(reply.reason.split()[0] for reply in replies)
        placed = sum(reply.text == text for reply, text in zip(replies, texts, strict=True))
        stored = sum(1 for _ in tools.cache.entries())
        print(
            f"{workers} actors{', a node killed' * bool(victim)}: {rate:.1f} rows a second; {placed:,} of {rows:,} in "
            f"their place; {tools.purse.spent.calls - stored} delivered twice; by node {sorted(paid.values())}; "
            f"{len({reply.reason for reply in replies})} actors took part",
            flush=True,
        )
    return rate


if __name__ == "__main__":
    if [name for name, card in psutil.net_if_stats().items() if card.isup] != ["lo"]:
        sys.exit(__doc__)
    with ExitStack() as cleanup:
        home = cleanup.enter_context(tempfile.TemporaryDirectory())
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # else Ray probes cloud metadata addresses
        os.environ.update(PRIVATE, HOME=home, RAY_AUTH_TOKEN=secrets.token_hex())
        start_node(cleanup, "--head", "--port=6399", "--include-dashboard=false")
        second = start_node(cleanup, f"--address={ADDRESS}")
        fleet._load_in_worker = Waiter
        one, eight = measure(1, 30 * BATCH), measure(8, 240 * BATCH)
        print(f"Eight give {eight / one:.2f} times the rate of one.")
        measure(8, 240 * BATCH, victim=second)
