"""`calibrant review`: a page on which people label an experiment's answers."""

from contextlib import closing
from functools import partial

import polars as pl

from calibrant.answers.kinds import IS_LIST
from calibrant.cli.display import print_status
from calibrant.cli.refit_process import RefitProcess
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
    names = [each.name for each in experiments]
    service = Service.open(project.root, read_token(host))
    listener, url = listen(host, port)
    with listener, closing(RefitProcess(project.root)) as process:
        if new := [experiment.name for experiment in experiments if _needs_first_run(experiment)]:
            process.finish(new)
        for experiment in experiments:
            _refuse_lists_of_a_model(experiment)
        work = PairReview(*experiments) if against else Review(experiments[0])

        def refit() -> None:
            process.refit(names)
            work.refresh()

        page = review_page(work, Refitter(refit, partial(process.finish, names)), service)
        print_status(f"Label the answers of {work.title} at {url}/")
        if service.token:
            print_status(f"The page asks for the token in {TOKEN_VARIABLE}.")
        run_server(create_app(service, page), listener)


def _choose(project: Project, name: str | None) -> Experiment:
    chosen = list_experiments(project).choose([name] if name else [])
    if len(chosen.experiments) > 1:
        raise CalibrantError(f"Name the experiment to review: one of {', '.join(chosen.experiments)}.")
    return chosen.find(next(iter(chosen.experiments or chosen.problems or chosen.waiting)))


def _needs_first_run(experiment: Experiment) -> bool:
    if Warehouse(experiment.project.warehouse_path).parts(CONFIDENCES, experiment.name):
        return False
    if experiment.roles:  # a page should not start to spend money unasked
        raise CalibrantError(f"{experiment.name} calls a model. Run `calibrant run {experiment.name}` first.")
    print_status(f"{experiment.name} has not been run yet, so that comes first.")
    return True


def _refuse_lists_of_a_model(experiment: Experiment) -> None:
    examples = Warehouse(experiment.project.warehouse_path).scan(EXAMPLES, experiment.name)
    if examples.select((IS_LIST & pl.col("recorded_answer").is_null()).any()).collect().item():
        raise CalibrantError(
            f"The lists of {experiment.name} are judged item by item, which one verdict cannot do. Give them a gold."
        )
