"""`calibrant review`: a page on which people label an experiment's answers."""

import os
import re
import subprocess
import sys
from functools import partial

import polars as pl

from calibrant.answers.kinds import IS_LIST
from calibrant.cli.display import print_status
from calibrant.cli.serve import TOKEN_VARIABLE, listen, read_token, run_server
from calibrant.config.project import Project
from calibrant.errors import CalibrantError
from calibrant.review.pairs import PairReview
from calibrant.review.refitting import Refitter
from calibrant.review.review import Review
from calibrant.serving.http.app import create_app
from calibrant.serving.http.review_page import review_page
from calibrant.serving.http.service import Service
from calibrant.steps.experiments import Experiment, list_experiments
from calibrant.store.warehouse import Warehouse
from calibrant.tables import CONFIDENCES, EXAMPLES


def review(project: Project, name: str | None, against: str | None, host: str, port: int) -> None:
    experiments = [_choose(project, each) for each in (name, *([against] if against else []))]
    service = Service.open(project.root, read_token(host))
    listener, url = listen(host, port)
    with listener:
        for experiment in experiments:
            _run_if_never_run(experiment)
            _refuse_lists_of_a_model(experiment)
        work = PairReview(*experiments) if against else Review(experiments[0])
        page = review_page(work, Refitter(partial(_refit, experiments)), service)
        print_status(f"Label the answers of {work.title} at {url}/")
        if service.token:
            print_status(f"The page asks for the token in {TOKEN_VARIABLE}.")
        run_server(create_app(service, page), listener)


def _choose(project: Project, name: str | None) -> Experiment:
    chosen = list_experiments(project).choose([name] if name else [])
    if len(chosen.experiments) > 1:
        raise CalibrantError(f"Name the experiment to review: one of {', '.join(chosen.experiments)}.")
    return chosen.find(next(iter(chosen.experiments or chosen.problems or chosen.waiting)))


def _run_if_never_run(experiment: Experiment) -> None:
    if Warehouse(experiment.project.warehouse_path).parts(CONFIDENCES, experiment.name):
        return
    if experiment.roles:  # a page should not start to spend money unasked
        raise CalibrantError(f"{experiment.name} calls a model. Run `calibrant run {experiment.name}` first.")
    print_status(f"{experiment.name} has not been run yet, so that comes first.")
    _call(experiment, "run", experiment.name)


def _refuse_lists_of_a_model(experiment: Experiment) -> None:
    examples = Warehouse(experiment.project.warehouse_path).scan(EXAMPLES, experiment.name)
    if examples.select((IS_LIST & pl.col("recorded_answer").is_null()).any()).collect().item():
        raise CalibrantError(
            f"The lists of {experiment.name} are judged item by item, which one verdict cannot do. Give them a gold."
        )


def _refit(experiments: list[Experiment]) -> None:
    _call(experiments[0], "run", *(each.name for each in experiments))
    _call(experiments[0], "report")


def _call(experiment: Experiment, *arguments: str) -> None:
    """Run a command in a process of its own, where a fit cannot hold up the page. Raise its error, if it fails."""
    result = subprocess.run(
        [sys.executable, "-P", "-m", "calibrant", *arguments],
        env=os.environ | {"CALIBRANT_PROJECT": str(experiment.project.root)},
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode:
        error = re.search(r"^Error: (.*)", result.stderr, re.MULTILINE | re.DOTALL)
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise CalibrantError(error[1].strip() if error else f"`calibrant {arguments[0]}` stopped. {last_line}")
