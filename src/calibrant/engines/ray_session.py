"""Ray: a cluster that the user runs, or an instance of our own that talks to nothing beyond loopback."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from huggingface_hub.constants import HF_HOME

from calibrant.errors import CalibrantError, first_line

PRIVATE_RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
# A worker's processes are all on one node.
PRIVATE_VLLM = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on any system, this makes the node's address loopback
SECONDS_TO_CONNECT = 10


@contextmanager
def ray_session(address: str | None) -> Iterator[Any]:
    """The module `ray`, connected. A connection that was already there is used and left alone."""
    is_ours = address in (None, "local")
    os.environ.update(PRIVATE_RAY | (LOOPBACK | PRIVATE_VLLM if is_ours else {}))  # some are read on import
    import ray

    if ray.is_initialized():
        yield ray
        return
    logs: dict[str, Any] = {"log_to_driver": os.environ.get("RAY_LOG_TO_DRIVER") == "1", "logging_level": logging.ERROR}
    if is_ours:
        # Ray's processes get a home of their own, with the real model cache and packages.
        with patch.dict(os.environ, HOME=_private_home().name, HF_HOME=HF_HOME, PYTHONUSERBASE=site.getuserbase()):
            ray.init(address="local", include_dashboard=False, **logs)  # with no address it may join any cluster here
    else:
        try:
            _knock(str(address))
            ray.init(address=address, **logs)  # nothing of Ray's is started here, so nothing probes
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise CalibrantError(
                f"Cannot join the Ray cluster at {address}: {first_line(error)}\n"
                "Check ray.address. Run this on one of its nodes, with its Ray, its Python and any RAY_AUTH_TOKEN."
            ) from error
    try:
        yield ray
    finally:
        ray.shutdown()


def live_nodes(ray: Any) -> list[dict[str, float]]:
    """The resources of each."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _knock(address: str) -> None:
    """Ray itself would try a silent address for a quarter of an hour."""
    place = urlsplit("//" + address.rpartition("//")[2])
    if place.port:
        socket.create_connection((place.hostname, place.port), timeout=SECONDS_TO_CONNECT).close()


@cache  # Ray reads its token once for each process, and every later start must find the same one
def _private_home() -> tempfile.TemporaryDirectory[str]:
    """Even with usage statistics off, Ray probes cloud metadata addresses unless its home has this file."""
    home = tempfile.TemporaryDirectory(prefix="calibrant-ray-", ignore_cleanup_errors=True)
    (Path(home.name) / "ray_bootstrap_config.yaml").write_text("{}")
    token = Path(home.name) / ".ray" / "auth_token"
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex())
    return home
