"""Run a training job through Dagster Pipes. `launch_training` runs this file as the job's process."""

import sys
import warnings
from itertools import groupby
from pathlib import Path
from typing import Any

from dagster_pipes import PipesContext, open_dagster_pipes

from calibrant._internal.progress import progress_bar
from calibrant.config import Settings
from calibrant.doubt.job import RESULT
from calibrant.doubt.launching import run_here, run_on_ray
from calibrant.errors import CalibrantError


def launch_training(context: Any, settings: Settings, folder: Path) -> None:
    """Run the job in the folder to its end, unless it has already finished."""
    import dagster as dg  # the job's process does without it

    if (folder / RESULT).exists():
        return
    extras = {
        "folder": str(folder),
        "on_ray": settings.doubt.launch == "ray",
        "ray_address": settings.doubt.ray_address or settings.ray.address,
        "gpus": settings.ray.gpus,
    }
    command = [sys.executable, "-m", __name__]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*expected_writer_count")  # Dagster warns of its own use of it
        finished = dg.PipesSubprocessClient().run(context=context, command=command, extras=extras)
    if errors := finished.get_custom_messages():
        raise CalibrantError(errors[0])


def _run_job(pipes: PipesContext) -> None:
    """Run the job, show its progress, and log each checkpoint's figures to Dagster."""
    folder = Path(pipes.extras["folder"])
    extras = pipes.extras
    events = run_on_ray(folder, extras["ray_address"], extras["gpus"]) if extras["on_ray"] else run_here(folder)
    for (stage, total), updates in groupby(events, lambda event: (event["stage"], event["total"])):
        with progress_bar(stage, total, "steps" if stage == "Training" else "prompts") as bar:
            for event in updates:
                bar.update(event["done"] - bar.n)
                if event.get("saved"):
                    figures = {name: value for name, value in event["figures"].items() if value is not None}
                    pipes.log.info(", ".join(f"{name} {value:.4g}" for name, value in figures.items()))


if __name__ == "__main__":
    with open_dagster_pipes() as session:
        try:
            _run_job(session)
        except CalibrantError as error:
            session.report_custom_message(str(error))
