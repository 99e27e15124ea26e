"""The environment in which a local Ray starts. A stand-in takes Ray's place, so nothing is started here."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from calibrant.engines.ray_session import LOOPBACK, PRIVATE_RAY, PRIVATE_VLLM, ray_session

PRIVATE_SETTINGS = PRIVATE_RAY | LOOPBACK | PRIVATE_VLLM


@pytest.fixture
def ray(monkeypatch, tmp_path):
    stand_in = SimpleNamespace(is_initialized=lambda: False, shutdown=lambda: None)
    monkeypatch.setitem(sys.modules, "ray", stand_in)
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "KEPT": "1"})
    return stand_in


def test_ray_starts_in_a_private_home_and_the_environment_is_restored(ray, tmp_path):
    environment_at_start = {}

    def init(**_options):
        environment_at_start.update(os.environ)
        os.environ["SET_BY_RAY"] = "1"
        del os.environ["KEPT"]

    ray.init = init
    before = dict(os.environ)
    with ray_session(None):
        assert os.environ == before | PRIVATE_SETTINGS
    home = Path(environment_at_start["HOME"])
    assert home != tmp_path
    assert (home / "ray_bootstrap_config.yaml").read_text() == "{}"
    assert environment_at_start.items() >= PRIVATE_SETTINGS.items()
    assert {"HF_HOME", "PYTHONUSERBASE"} <= environment_at_start.keys()
    assert environment_at_start["XDG_CACHE_HOME"] == str(tmp_path / ".cache")  # or vLLM would compile every time
    assert environment_at_start["TRITON_HOME"] == str(tmp_path)


def test_the_environment_is_restored_when_ray_fails_to_start(ray):
    def init(**_options):
        raise RuntimeError("no start")

    ray.init = init
    before = dict(os.environ)
    with pytest.raises(RuntimeError, match="no start"), ray_session(None):
        pass
    assert os.environ == before | PRIVATE_SETTINGS
