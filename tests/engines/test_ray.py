"""The pool of actors. Ray starts only through `ray_session`, which keeps it on loopback."""

import os
import socket
from contextlib import closing
from pathlib import Path

import pytest

from calibrant import CalibrantError
from calibrant.config import Ray
from calibrant.engines.ray_pool import RayPool
from calibrant.engines.ray_worker import Worker, worker_resources


def test_actors_share_the_work_on_loopback_and_the_dead_are_replaced(tmp_path):
    class Reporter:  # defined here, so that it travels by value
        def exchange(self, items):
            import ray

            if "refuse" in items:
                raise CalibrantError("a clear message")
            if "poison" in items or (7 in items and not (tmp_path / "died").exists()):
                (tmp_path / "died").touch()
                os._exit(1)
            probes_are_off = (Path.home() / "ray_bootstrap_config.yaml").exists()
            report = (len(items), ray.util.get_node_ip_address(), probes_are_off, os.getenv("CUDA_VISIBLE_DEVICES"))
            return [(item, report) for item in items]

        def close(self):
            pass

    def run(items):
        return [pair for batch in pool.run("reporter", Reporter, [[item] for item in items], 3) for pair in batch]

    with closing(RayPool(Ray(gpus=False), workers=2, gpus_per_worker=1)) as pool:
        results = run(range(30))
        assert (tmp_path / "died").exists()
        assert sorted(item for item, _ in results) == list(range(30))
        assert {report for _, report in results} == {(3, "127.0.0.1", True, "")}  # and it sees no GPU
        with pytest.raises(CalibrantError, match=r"^a clear message$"):
            run(["refuse"])
        with pytest.raises(CalibrantError, match="3 workers for reporter died"):
            run(["poison"])


@pytest.mark.parametrize("scheme", ["", "ray://"])
def test_a_cluster_that_is_not_there_is_named(scheme, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray reads it once, and later tests start their own
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"{scheme}127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(CalibrantError, match=f"Cannot join the Ray cluster at {address}: .*refused"):
            RayPool(Ray(address=address), workers=1, gpus_per_worker=1)


def test_a_worker_asks_for_what_fits():
    nodes, cluster = [{"CPU": 8}, {"CPU": 4}], Ray(address="auto")
    assert [worker_resources(cluster, workers, 1, nodes)["num_cpus"] for workers in (1, 2, 4, 24)] == [8, 4, 2, 0.5]
    assert worker_resources(cluster, 8, 2, [{"CPU": 8, "GPU": 4}]) == {"num_gpus": 2, "num_cpus": 1}
    assert worker_resources(Ray(address="auto", gpus=True), 1, 4, [{"CPU": 0}])["num_gpus"] == 4
    with pytest.raises(CalibrantError, match="need 6 GPUs, and there are 4"):
        worker_resources(Ray(), 3, 2, [{"CPU": 8, "GPU": 4}])


def test_a_failure_to_load_stops_the_run_with_its_cause_and_the_hubs_token_arrives(monkeypatch):
    def load():
        raise KeyError(f"no tokenizer, with the token {os.environ['HF_TOKEN']}")

    monkeypatch.setenv("HF_TOKEN", "the node's own")
    with pytest.raises(CalibrantError, match=r"Cannot load m: KeyError: .*no tokenizer, with the token sent"):
        Worker().load("m", load, {"HF_TOKEN": "sent"})
