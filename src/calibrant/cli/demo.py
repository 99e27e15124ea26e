"""`calibrant demo`: make a project, and run it on a small local model."""

import os
import shlex
import sys
from pathlib import Path

from calibrant.cli.display import print_result
from calibrant.cli.run import run
from calibrant.config.project import load_project
from calibrant.operations.reporting import write_report
from calibrant.operations.scaffolding import make_demo
from calibrant.steps.experiments import list_experiments

DEMO_ENDING = """\
What this demo cannot show: a model of 360M parameters knows when it is unsure only through its token
probabilities. Its stated confidence and its reflections (mcs_r) are close to noise, and twelve reviews
are too few to rank methods or fit a calibrator. Those rows show the methods at work, not their worth.
So do the briefings, whose mistakes were planted, and are far easier to find than a real model's.

Open the report: {page}

Next:
  cd {folder}
  {calibrant} sql "SELECT label, probability, reflection FROM label_scores LIMIT 5"
  {calibrant} sql "SELECT answer, correct, probability, decision FROM confidences NATURAL JOIN answers LIMIT 9"
  {calibrant} sql "SELECT text, probability, evidence FROM claims ORDER BY probability LIMIT 5"
  {calibrant} add YOUR_FILE.csv --name mine
  {calibrant} ui"""


def demo(folder: Path) -> None:
    project = load_project(make_demo(folder.resolve()))
    run(project, list_experiments(project))
    page = write_report(project).as_uri()
    # Under `make demo` the command is not on the user's PATH.
    on_path = str(Path(sys.argv[0]).parent) in os.get_exec_path()
    command = "calibrant" if on_path else os.path.relpath(sys.argv[0], project.root)
    print_result(DEMO_ENDING.format(page=page, folder=shlex.quote(str(folder)), calibrant=shlex.quote(command)))
