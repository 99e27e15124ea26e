"""Training through Dagster Pipes. The asset calls `launch`, which runs this file as the job's process."""

import sys
import warnings
from itertools import groupby
from pathlib import Path
from typing import Any

from dagster_pipes import PipesContext, open_dagster_pipes

from calibrant._internal.progress import progress_bar
from calibrant.doubt.job import RESULT
from calibrant.errors import CalibrantError
from calibrant.steps.training_launcher import run_here, run_on_ray


def launch(context: Any, folder: Path, on_ray: bool, ray_address: str | None) -> None:
    """Returns when the job in the folder has finished."""
    import dagster as dg  # the job's process does without it

    if (folder / RESULT).exists():
        return
    extras = {"folder": str(folder), "on_ray": on_ray, "ray_address": ray_address}
    command = [sys.executable, "-m", __name__]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*expected_writer_count")  # Dagster warns of its own use of it
        finished = dg.PipesSubprocessClient().run(context=context, command=command, extras=extras)
    for message in finished.get_custom_messages():
        raise CalibrantError(message)


def _relay(pipes: PipesContext) -> None:
    folder = Path(pipes.extras["folder"])
    events = run_on_ray(folder, pipes.extras["ray_address"]) if pipes.extras["on_ray"] else run_here(folder)
    for (stage, total), updates in groupby(events, lambda event: (event["stage"], event["total"])):
        with progress_bar(stage, total, "steps" if stage == "Training" else "prompts") as bar:
            for event in updates:
                bar.update(event["done"] - bar.n)
                if event.get("saved"):
                    pipes.log.info(
                        ", ".join(
                            f"{name} {value:.4g}" for name, value in event["figures"].items() if value is not None
                        )
                    )


if __name__ == "__main__":
    with open_dagster_pipes() as session:
        try:
            _relay(session)
        except CalibrantError as error:
            session.report_custom_message(str(error))
