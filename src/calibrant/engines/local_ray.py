"""A Ray instance of our own, which talks to nothing beyond loopback."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

from huggingface_hub.constants import HF_HOME

from calibrant.errors import CalibrantError, first_line

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes the node's address loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "DO_NOT_TRACK": "1",
}


@contextmanager
def local_ray() -> Iterator[None]:
    """Ray is running inside this block. An instance that was already running is used and left alone."""
    os.environ.update(PRIVATE)  # Ray reads some of these as it is imported
    import ray

    if ray.is_initialized():
        yield
        return
    # Ray's processes get a home of their own, with the real model cache and packages.
    with patch.dict(os.environ, HOME=_private_home().name, HF_HOME=HF_HOME, PYTHONUSERBASE=site.getuserbase()):
        ray.init(
            address="local",  # else it may join any cluster that runs on this machine
            include_dashboard=False,
            log_to_driver=os.environ.get("RAY_LOG_TO_DRIVER") == "1",
            logging_level=logging.ERROR,
        )
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """A cluster that the user runs. Nothing of Ray's is started here, so nothing probes."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    import ray

    try:
        ray.init(address=address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise CalibrantError(f"Cannot join the Ray cluster at {address}: {first_line(error)}") from error
    try:
        yield
    finally:
        ray.shutdown()


@cache  # Ray reads its token once for each process, and every later start must find the same one
def _private_home() -> tempfile.TemporaryDirectory[str]:
    """Even with usage statistics off, Ray probes cloud metadata addresses unless its home has this file."""
    home = tempfile.TemporaryDirectory(prefix="calibrant-ray-", ignore_cleanup_errors=True)
    (Path(home.name) / "ray_bootstrap_config.yaml").write_text("{}")
    (Path(home.name) / ".ray").mkdir()
    (Path(home.name) / ".ray" / "auth_token").write_text(secrets.token_hex())
    return home
