"""The light install's list. CI serves from such an install, in `.ci/light-service`."""

import sys
import tomllib

from calibrant._internal import hardware
from support.data import CHECKOUT


def test_the_light_install_takes_the_same_releases_as_the_full_one():
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    assert set(declared["dependency-groups"]["serve"]) < set(declared["project"]["dependencies"])


def test_without_pytorch_a_gpu_is_not_used(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda tool: tool)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert not hardware.has_gpu()
