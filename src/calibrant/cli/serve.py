"""`calibrant serve`: a project's champions, or one saved calibrator, over HTTP."""

import gc
import os
import socket
from pathlib import Path

import uvicorn

from calibrant.cli.display import print_status
from calibrant.errors import CalibrantError
from calibrant.serving.http.app import create_app
from calibrant.serving.http.service import Service, is_loopback

TOKEN_VARIABLE = "CALIBRANT_TOKEN"
MIN_TOKEN_CHARS = 16


def serve(folder: Path, host: str, port: int, show_similar: bool) -> None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if (token or not is_loopback(host)) and len(token) < MIN_TOKEN_CHARS:
        raise CalibrantError(
            f"To serve on {host}, put a secret of at least {MIN_TOKEN_CHARS} characters in {TOKEN_VARIABLE}. "
            "Callers send it as Authorization: Bearer TOKEN."
        )
    service = Service.open(folder, token or None, show_similar)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CalibrantError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port."
        ) from error
    service.champions.refresh()
    if not service.champions.loaded and (problem := service.champions.problems.get(folder.name)):
        raise CalibrantError(problem)
    served = ", ".join(service.champions.loaded) or "nothing until a run has fitted a calibrator"
    address = f"[{host}]" if ":" in host else host
    print_status(f"Serving {served}. See http://{address}:{listener.getsockname()[1]}/docs")
    gc.freeze()
    uvicorn.Server(uvicorn.Config(create_app(service), log_level="warning", access_log=False)).run([listener])
