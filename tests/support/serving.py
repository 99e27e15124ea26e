"""Calibrant's own server on a loopback port, in a thread or in a process."""

import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import uvicorn

from calibrant.config.project import load_project
from calibrant.review.pairs import PairReview
from calibrant.review.refitting import Refitter
from calibrant.review.review import Review
from calibrant.serving.http.app import create_app
from calibrant.serving.http.review_page import review_page
from calibrant.serving.http.service import Service
from calibrant.steps.experiments import list_experiments


@contextmanager
def serving(folder, **options):
    """In a thread, where the test's stand-ins for models apply. Yields a client."""
    service = Service.open(Path(folder), **options)
    service.champions.refresh()
    with _running(create_app(service)) as client:
        yield client


@contextmanager
def reviewing(name, refit=lambda: None, token=None, against=None):
    """The review page of the working folder's project, in a thread. Yields a client."""
    project = load_project()
    service, find = Service.open(project.root, token), list_experiments(project).find
    review = PairReview(find(name), find(against)) if against else Review(find(name))
    with _running(create_app(service, review_page(review, Refitter(refit, lambda: None), service))) as client:
        yield client


@contextmanager
def _running(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with client_of(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serve_command(*arguments):
    """Yields the process, and a client."""
    command = [Path(sys.executable).with_name("calibrant"), "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(r"http://[\d.:]+", line)))
            with client_of(url) as client:
                yield process, client
        finally:
            process.kill()


def client_of(url):
    return httpx2.Client(base_url=url, timeout=60, trust_env=False)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
