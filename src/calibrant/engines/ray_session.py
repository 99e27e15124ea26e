"""Connect to the user's Ray cluster, or start a local Ray instance that talks to nothing beyond loopback."""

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
from urllib.parse import urlsplit

from calibrant.errors import CalibrantError, first_line

# Environment variables that switch off telemetry and keep network traffic on this machine.
PRIVATE_RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
# vLLM can use loopback even on a cluster, because all of a worker's processes are on one node.
PRIVATE_VLLM = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # on any system, this makes the node's address loopback
# Without this, a worker that asked for no GPU sees all of its node's, and PyTorch takes one.
HIDE_UNASSIGNED_GPUS = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1"}
CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def ray_session(address: str | None) -> Iterator[Any]:
    """Yield the `ray` module, connected to the cluster at `address`, or to a new local instance if there is none.

    If Ray is already connected, that connection is used and left open.
    """
    is_local = address in (None, "local")
    # Ray reads some of these when it is imported, so they are set first.
    os.environ.update(PRIVATE_RAY)
    if is_local:
        os.environ.update(LOOPBACK | PRIVATE_VLLM)
    import ray

    if ray.is_initialized():
        yield ray
        return
    options: dict[str, Any] = {
        "log_to_driver": os.environ.get("RAY_LOG_TO_DRIVER") == "1",
        "logging_level": logging.ERROR,
        "runtime_env": {"env_vars": dict(HIDE_UNASSIGNED_GPUS)},
    }
    if is_local:
        with _temporary_environment(**_users_folders(), HOME=_private_home().name):
            # Without address="local", Ray may join any cluster that is running on this machine.
            ray.init(address="local", include_dashboard=False, **options)
    else:
        try:
            _check_reachable(str(address))
            ray.init(address=address, **options)  # joining starts no Ray process, so none probes for a cloud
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
    """Return the resources of each live node, such as `{"CPU": 8, "GPU": 1}`."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def hub_credentials() -> dict[str, str]:
    """Return the variables with which a worker can download a gated model. Send them with a call, which no log has."""
    from huggingface_hub import get_token  # slow to import

    token = get_token()
    return {"HF_TOKEN": token} if token else {}


def _users_folders() -> dict[str, str]:
    """Return the variables that keep downloads, packages and compiled kernels where they are when `HOME` changes."""
    from huggingface_hub.constants import HF_HOME

    home = Path.home()
    folders = {
        "HF_HOME": HF_HOME,
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": home / ".cache",  # vLLM's
        "TRITON_HOME": home,
        "FLASHINFER_WORKSPACE_BASE": home,
        "CUDA_CACHE_PATH": home / ".nv" / "ComputeCache",
    }
    return {name: os.environ.get(name, str(folder)) for name, folder in folders.items()}


@contextmanager
def _temporary_environment(**variables: str) -> Iterator[None]:
    """Set environment variables for the block. Afterwards, undo these and any changes made inside the block."""
    original = dict(os.environ)
    try:
        os.environ.update(variables)
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original)


def _check_reachable(address: str) -> None:
    """Raise `OSError` if nothing listens at the address. Ray itself would keep trying for a quarter of an hour."""
    url = urlsplit("//" + address.rpartition("//")[2])
    if url.port:
        socket.create_connection((url.hostname, url.port), timeout=CONNECT_TIMEOUT_SECONDS).close()


@cache  # Ray reads its token once for each process, and every later start must find the same one
def _private_home() -> tempfile.TemporaryDirectory[str]:
    """Create a home folder for Ray's processes, with a bootstrap config and a new authentication token.

    Even with usage statistics off, Ray probes cloud metadata addresses unless it finds `ray_bootstrap_config.yaml`
    in its home folder.
    """
    home = tempfile.TemporaryDirectory(prefix="calibrant-ray-", ignore_cleanup_errors=True)
    (Path(home.name) / "ray_bootstrap_config.yaml").write_text("{}")
    token = Path(home.name) / ".ray" / "auth_token"
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex())
    return home
