"""`calibrant serve`: a project's champions, or one saved calibrator, over HTTP."""

import gc
import os
import re
import socket
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from calibrant.cli.display import print_status
from calibrant.errors import CalibrantError
from calibrant.serving.http.app import create_app
from calibrant.serving.http.service import Service, is_loopback

TOKEN_VARIABLE = "CALIBRANT_TOKEN"
MIN_TOKEN_CHARS = 16
# A load balancer gives 502 if it reuses a connection just as we close it. AWS's keep one for 60 seconds, Google's 600.
KEEP_ALIVE_SECONDS = 620


def serve(folder: Path, host: str, port: int, show_similar: bool, root_path: str) -> None:
    """Serve until interrupted. `root_path` is the prefix that a proxy takes off each request's path."""
    if not re.fullmatch(r"[\w.~/-]*", root_path, re.ASCII):
        raise CalibrantError(f"--root-path must be a plain path, such as /calibrant, and not {root_path!r}.")
    service = Service.open(folder, read_token(host), show_similar)
    listener, url = listen(host, port)
    service.champions.refresh()
    if not service.champions.loaded and (problem := service.champions.problems.get(folder.name)):
        raise CalibrantError(problem)
    gateways = service.gateways.own_datasets
    for name in gateways:
        _ = service.gateways.by_name[name].upstream  # a key that is not set should stop the start
    served = (
        ", ".join(dict.fromkeys([*service.champions.loaded, *gateways]))
        or "nothing until a run has fitted a calibrator"
    )
    print_status(f"Serving {served}. See {url}/docs")
    for name in gateways:
        print_status(f"For the gateway, give your client the base_url {url}/v1/experiments/{name}")
    run_server(create_app(service), listener, root_path)


def read_token(host: str) -> str | None:
    """Return the server's token. Only loopback may do without one."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if (token or not is_loopback(host)) and len(token) < MIN_TOKEN_CHARS:
        raise CalibrantError(
            f"To serve on {host}, put a secret of at least {MIN_TOKEN_CHARS} characters in {TOKEN_VARIABLE}. "
            "Callers send it as Authorization: Bearer TOKEN."
        )
    return token or None


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Return a listening socket, and its URL."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CalibrantError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port."
        ) from error
    address = f"[{host}]" if ":" in host else host
    return listener, f"http://{address}:{listener.getsockname()[1]}"


def run_server(app: FastAPI, listener: socket.socket, root_path: str = "") -> None:
    gc.freeze()
    config = uvicorn.Config(
        app,
        root_path=f"/{root_path.lstrip('/')}".rstrip("/"),
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        log_level="warning",
        access_log=False,
    )
    uvicorn.Server(config).run([listener])
