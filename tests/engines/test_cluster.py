"""What a run sends to a named cluster. A stand-in for Ray runs each actor's calls in this process."""

import pickle
import sys
from collections import defaultdict
from functools import partial
from itertools import count
from types import SimpleNamespace

import polars as pl

from calibrant.engines.encoder import Encoder
from calibrant.engines.nli import NliModel


class Actor:
    """A handle whose calls end at once. Their arguments are pickled, as they would be on their way to a node."""

    running = None
    numbers = count()

    def __init__(self, actor_class):
        self._instance = actor_class()

    def __getattr__(self, method):
        return SimpleNamespace(remote=partial(self._call, method))

    def _call(self, method, *arguments):
        Actor.running = self
        result = getattr(self._instance, method)(*pickle.loads(pickle.dumps(arguments)))
        Actor.running = None
        return next(Actor.numbers), result


def two_nodes():
    def remote(actor_class):
        return SimpleNamespace(options=lambda **_: SimpleNamespace(remote=partial(Actor, actor_class)))

    return SimpleNamespace(
        is_initialized=lambda: True,
        nodes=lambda: [{"Alive": True, "Resources": {"CPU": 4}}] * 2,
        remote=remote,
        wait=lambda calls, timeout: ([min(calls)], None),
        get=lambda calls, timeout=None: None if isinstance(calls, list) else calls[1],
        kill=lambda actor: None,
        exceptions=SimpleNamespace(RayError=ConnectionError),
    )


def test_the_embedding_and_nli_of_recorded_answers_spread_over_the_workers(project, monkeypatch):
    computed_by = defaultdict(set)

    def spy_on(model_class):
        def compute(model, items, real=model_class.compute):
            computed_by[model.KIND].add(Actor.running)
            return real(model, items)

        monkeypatch.setattr(model_class, "compute", compute)
        monkeypatch.setattr(model_class, "PER_COMMIT", 4)

    spy_on(Encoder)
    spy_on(NliModel)
    monkeypatch.setitem(sys.modules, "ray", two_nodes())
    rows = [{"question": f"Who is {n}?", "answer": "Ann", "samples": ["It is Ann", "Bob"]} for n in range(20)]
    pl.DataFrame(rows).write_parquet("logs.parquet")
    project.configure(datasets={"logs": {"path": "logs.parquet"}}, ray={"address": "auto", "workers": 2})
    project.ok("run")
    assert computed_by.keys() == {"embeddings", "nli"}
    for actors in computed_by.values():
        assert None not in actors
        assert len(actors) == 2
