"""The NLI model gives other numbers in another precision, so the cache and the calibrator must know which was used."""

import numpy as np
import pytest

import calibrant
from calibrant.config import Settings
from calibrant.engines import nli
from calibrant.engines.nli import NliModel
from calibrant.engines.onnx_network import ModelFiles
from calibrant.store.cache import SqliteCache
from support.data import grounded, write
from support.doubles import WordNli

REAL_LOAD = nli._load
PREMISE = "The museum, which opened in 1911, is closed on Mondays."
PAIRS = [(PREMISE, claim) for claim in ("It may have opened early.", "It is often open.", "Entry is free at times.")]


class Blurred(WordNli):
    def relate(self, pairs):
        return 0.8 * super().relate(pairs) + 0.2 / 3


def test_each_precision_has_its_own_cache_entries_and_its_own_numbers_on_any_machine(tmp_path, monkeypatch):
    cache = SqliteCache(tmp_path / "cache.sqlite")
    int8, float32 = (NliModel(Settings().nli, cache, precision=each).relate(PAIRS) for each in ("int8", "float32"))
    assert abs(int8 - float32).max() > 1e-4

    monkeypatch.setattr("calibrant.engines.onnx_network.has_gpu", lambda: True)  # then float32 runs in PyTorch
    for load in (nli._load, nli._load_float32):
        load.cache_clear()
    assert np.array_equal(NliModel(Settings().nli).relate(PAIRS), int8)
    assert NliModel(Settings().nli, precision="float32").relate(PAIRS) == pytest.approx(float32, abs=1e-4)
    nli._load_float32.cache_clear()


def test_a_service_uses_the_precision_of_the_fit_or_says_that_it_cannot(project, monkeypatch):
    monkeypatch.setattr(nli, "_load_float32", lambda name: Blurred())
    write("logs.jsonl", grounded().to_dicts())
    write("new.jsonl", grounded(10, seed=1).drop("correct", "claims", "spans").to_dicts())
    query = "SELECT probability FROM confidences WHERE example_id LIKE '1-%' ORDER BY example_id"
    results = []
    for precision in ("float32", "int8"):
        project.configure(datasets={"logs": {"path": "*.jsonl"}}, nli_precision=precision)
        project.ok("run")
        served = calibrant.load(project.root, "logs").predict(grounded(10, seed=1).drop("claims"))["probability"]
        results.append(project.column(query))
        assert served.to_list() == pytest.approx(results[-1])
    assert results[0] != results[1]

    monkeypatch.setattr(nli, "_load", REAL_LOAD.__wrapped__)
    monkeypatch.setattr(ModelFiles, "is_known_kind", False)
    with pytest.raises(calibrant.CalibrantError, match=r"cannot run .* in int8"):
        calibrant.load(project.root, "logs")
