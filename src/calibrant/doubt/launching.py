"""Run a training job's folder in a process of its own, here or on a Ray cluster."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from calibrant._internal.files import atomic_write
from calibrant.doubt.job import ADAPTER, CHECKPOINT, OUT_OF_MEMORY, PLAN, RESULT, ROWS, Plan
from calibrant.engines.ray_session import hub_credentials, live_nodes, ray_session
from calibrant.errors import CalibrantError

KILLED = -9  # by SIGKILL, as the system does it when memory runs out
Event = dict[str, Any]  # a line of the job's output
Files = dict[str, bytes]


def run_here(folder: Path) -> Iterator[Event]:
    """Run the job in a subprocess, and yield its progress events."""
    command = [sys.executable, "-m", "calibrant.doubt.running", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stdout or ():
                if not line.startswith('{"'):  # a library's own output
                    continue
                event = json.loads(line)
                if "error" in event:
                    raise CalibrantError(event["error"])
                yield event
        except BaseException:
            process.terminate()
            raise
    if process.returncode == KILLED:
        raise CalibrantError(f"Training was killed. Run it again to resume. If the system did it: {OUT_OF_MEMORY}")
    if process.returncode:
        raise CalibrantError(f"Training failed with exit code {process.returncode}. Its log above has the cause.")


def run_on_ray(folder: Path, address: str | None, gpus: bool | None = None) -> Iterator[Event]:
    """Run the job on a Ray node, and yield its progress. Files travel with it, so no shared disk is needed.

    `gpus` is the setting `ray.gpus`.
    """
    with ray_session(address) as ray:
        nodes = live_nodes(ray)
        wanted = Plan.read(folder).processes
        most_gpus = max(node.get("GPU", 0) for node in nodes)
        use_gpus = most_gpus > 0 if gpus is None else gpus
        may_grow = gpus and address not in (None, "local")
        if use_gpus and most_gpus < wanted and not may_grow:
            raise CalibrantError(
                f"doubt.processes is {wanted}, and no node has more than {most_gpus:g} GPUs. Lower it."
            )
        resources = {"num_gpus": wanted} if use_gpus else {"num_cpus": max(node.get("CPU", 0) for node in nodes)}
        # A retry would start from the checkpoint that it was sent, and not the last one.
        task: Any = ray.remote(_run_elsewhere)
        inputs = _pack(folder, PLAN, ROWS, CHECKPOINT)
        try:
            for sent in task.options(**resources, max_retries=0).remote(inputs, hub_credentials()):
                event, files = ray.get(sent)
                _unpack(files, folder)
                if event:
                    yield event
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            lost = f"The Ray job was lost ({type(error).__name__}). Run it again to resume."
            raise CalibrantError(str(cause) if isinstance(cause, CalibrantError) else lost) from error
    (folder / CHECKPOINT).unlink(missing_ok=True)


def _run_elsewhere(files: Files, credentials: dict[str, str]) -> Iterator[tuple[Event | None, Files]]:
    os.environ.update(credentials)
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(files, folder := Path(scratch))
        for event in run_here(folder):
            yield event, _pack(folder, CHECKPOINT) if event.get("saved") else {}
        yield None, _pack(folder, f"{ADAPTER}/*", RESULT)  # the result last, since it says that the job is done


def _pack(folder: Path, *patterns: str) -> Files:
    files = {}
    for pattern in patterns:
        for path in folder.glob(pattern):
            with suppress(FileNotFoundError):  # the last checkpoint is deleted as the job ends
                files[path.relative_to(folder).as_posix()] = path.read_bytes()
    return files


def _unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        with atomic_write(folder / name) as draft:
            draft.write_bytes(content)
