"""`calibrant demo`: make a project, and run it on a small local model."""

import os
import shlex
import sys
from pathlib import Path

from calibrant.cli.display import print_result
from calibrant.cli.run import run
from calibrant.config.project import Project, load_project
from calibrant.metrics.headlines import metric_row, percent
from calibrant.operations.reporting import write_report
from calibrant.operations.scaffolding import make_demo
from calibrant.steps.experiments import list_experiments
from calibrant.store.warehouse import Warehouse
from calibrant.tables import METRICS

MAIN_EXPERIMENT = "facts__smol"
MAIN_RESULT = """\
The main result is {name}. On {n} answers that the calibrator was not fitted on, the model's own
confidence is typically {raw_ece} away from its real chance of being right, and the calibrated probability {ece}.
A right answer is ranked above a wrong one {raw_auroc} of the time by the first, and {auroc} by the second.
"""
DEMO_ENDING = """\
The briefings show a probability for each field of a JSON record, and the reviews compare three ways to get
a confidence. Their answers are the model's own too, but there are few of them, so those figures are rough.

Open the report: {page}

Next:
  cd {folder}
  {calibrant} sql "SELECT answer, correct, probability, decision FROM confidences NATURAL JOIN answers LIMIT 9"
  {calibrant} sql "SELECT field, text, correct, probability, evidence FROM claims WHERE text IS NOT NULL LIMIT 9"
  {calibrant} add YOUR_FILE.csv --name mine
  {calibrant} ui"""


def demo(folder: Path) -> None:
    project = load_project(make_demo(folder.resolve()))
    run(project, list_experiments(project))
    page = write_report(project).as_uri()
    _print_main_result(project)
    # Under `make demo` the command is not on the user's PATH.
    on_path = str(Path(sys.argv[0]).parent) in os.get_exec_path()
    command = "calibrant" if on_path else os.path.relpath(sys.argv[0], project.root)
    print_result(DEMO_ENDING.format(page=page, folder=shlex.quote(str(folder)), calibrant=shlex.quote(command)))


def _print_main_result(project: Project) -> None:
    metrics = Warehouse(project.warehouse_path).read(METRICS, MAIN_EXPERIMENT)
    rows = {
        prefix + metric: metric_row(metrics, method, metric)
        for prefix, method in (("raw_", "log_probability"), ("", "calibrated"))
        for metric in ("ece", "auroc")
    }
    if all(row["value"] is not None for row in rows.values()):  # the user may have changed the demo's project
        figures = {name: percent(row["value"]) for name, row in rows.items()}
        print_result(MAIN_RESULT.format(name=MAIN_EXPERIMENT, n=rows["ece"]["n"], **figures), "bold")
