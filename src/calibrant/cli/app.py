"""The `calibrant` command: each subcommand's arguments and help.

The work is in the module named after the subcommand, which is imported only when it runs, to keep start-up quick.
"""

import atexit
import gc
import os
import sys
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from calibrant.cli.display import print_result, print_status, show_library_logs
from calibrant.cli.flags import read_settings, with_budget
from calibrant.config.project import load_project, project_root
from calibrant.errors import CalibrantError

COLLECTION_THRESHOLDS = (20_000, 50)  # new objects for a collection of the young, and those for one of the older
# How long OpenMP's and OpenBLAS's idle threads spin. By default it is so long that they starve other work of cores.
BRIEF_SPINNING = {"GOMP_SPINCOUNT": "10000", "OPENBLAS_THREAD_TIMEOUT": "16"}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Experiments = Annotated[list[str] | None, Argument(metavar="[EXPERIMENT]...", help="By default all.")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the calls, tokens, money and GPU memory that it would need.")]
RetryFailed = Annotated[bool, Option("--retry-failed", help="Try failed model calls again.")]
Budget = Annotated[list[str] | None, Option(metavar="LIMIT", help="A cost such as 5, or tokens=N, or calls=N.")]
Labels = Annotated[list[str] | None, Option(metavar="FILES", help="A file or glob of labels, joined by id.")]
Columns = Annotated[list[str] | None, Option(metavar="FIELD=HEADER", help="The header that holds a field.")]
DatasetSettings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A dataset setting.")]
Port = Annotated[int, Option(min=0, max=65535, help="By default 8000. 0 takes a free one.")]
Host = Annotated[str, Option(help="By default 127.0.0.1. Any other needs a token in CALIBRANT_TOKEN.")]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


@app.callback(invoke_without_command=True)
def calibrant(show_version: Annotated[bool, Option("--version", help="Print the version.")] = False) -> None:
    """Know how far to trust each answer of your LLM. The project is the working folder, or CALIBRANT_PROJECT."""
    if show_version:
        print_result(version("calibrant"))
        raise typer.Exit


@app.command()
def demo(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("demo")) -> None:
    """Make a project and run it on a small real local model."""
    from calibrant.cli.demo import demo

    demo(folder)


@app.command()
def init(folder: Annotated[Path | None, Argument(metavar="[DIR]")] = None) -> None:
    """Write a commented calibrant.yaml, with the Dagster files beside it."""
    from calibrant.cli.init import init

    init(folder or project_root())


@app.command()
def add(
    name: Annotated[str, Option(help="What to call the dataset.")],
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE]", help="A file, a glob in quotes, or a URL such as s3:// or hf://.")
    ] = None,
    gateway: Annotated[
        str | None, Option(metavar="MODEL", help="In place of a file: log this model's live answers.")
    ] = None,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="The model's server, unless its name shows that.")
    ] = None,
    api_key_env: Annotated[str | None, Option(metavar="VARIABLE", help="What holds the key of that server.")] = None,
    form: Annotated[str | None, Option("--format", help="A benchmark or log format, such as mmlu.")] = None,
    labels: Labels = None,
    limit: Annotated[int | None, Option(help="Use only so many rows.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="HEADER", help="A further column to slice by.")] = None,
    model: Annotated[str | None, Option(help="A configured or hosted model, or a Hugging Face name.")] = None,
    column: Columns = None,
    settings: DatasetSettings = None,
    replace: Annotated[bool, Option("--replace", help="Replace a dataset of this name.")] = False,
) -> None:
    """Check a file, say what was understood, and register it. Or set up a gateway."""
    from calibrant.cli.add import NewModel, add, describe_entry

    if files and len(files) > 1:
        raise CalibrantError("Give one file, or a glob in quotes such as 'logs/*.csv', which later files can join.")
    root = project_root()
    flags = {"format": form.lower() if form else None, "labels": labels, "limit": limit, "keep": keep}
    entry = describe_entry(root, column or [], settings or [], path=files[0] if files else None, **flags)
    if gateway:
        entry["gateway"] = {"model": gateway, **entry["gateway"]} if "gateway" in entry else gateway
    server = {"engine": "openai", "base_url": base_url} if base_url else {}
    add(root, name, entry, NewModel(model, server | ({"api_key_env": api_key_env} if api_key_env else {})), replace)


@app.command()
def edit(dataset: str, labels: Labels = None, column: Columns = None, settings: DatasetSettings = None) -> None:
    """Attach labels to a dataset, or change some of its settings. With --labels, --column is for those files alone."""
    from calibrant.cli.add import describe_entry
    from calibrant.cli.edit import edit

    project = load_project()
    edit(project, dataset, describe_entry(project.root, column or [], settings or [], labels=labels))


@app.command()
def rename(old: str, new: str) -> None:
    """Give a dataset another name, and keep its calibrators and history."""
    from calibrant.cli.rename import rename

    rename(load_project(), old, new)


@app.command()
def forget(dataset: str, ids: Annotated[list[str], Argument(metavar="ID...")]) -> None:
    """Erase rows from the tables, the cache, the report, the calibrators, the server's logs and the review labels."""
    from calibrant.cli.forget import forget_rows

    forget_rows(load_project(), dataset, ids)


@app.command()
def run(
    experiments: Experiments = None,
    dry_run: DryRun = False,
    retry_failed: RetryFailed = False,
    budget: Budget = None,
) -> None:
    """Bring stale tables up to date."""
    from calibrant.cli.run import run
    from calibrant.steps.experiments import list_experiments

    project = with_budget(load_project(), budget or [])
    run(project, list_experiments(project).choose(experiments or []), dry_run, retry_failed)


@app.command()
def review(
    experiment: Annotated[str | None, Argument(metavar="[EXPERIMENT]", help="By default the only one.")] = None,
    against: Annotated[
        str | None,
        Option(metavar="EXPERIMENT", help="Show only the answers that differ from this one's, side by side."),
    ] = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
) -> None:
    """Serve a page on which people label answers, one at a time. The project reads its labels with no setting."""
    from calibrant.cli.review import review

    review(load_project(), experiment, against, host, port)


@app.command()
def compare(
    first: Annotated[str, Argument(metavar="A", help="An experiment, such as the one in use.")],
    second: Annotated[str, Argument(metavar="B", help="Another, on the same questions.")],
    form: Annotated[Literal["text", "json"], Option("--format", case_sensitive=False, help="text or json.")] = "text",
) -> None:
    """Say how much more often B is right than A, with an interval, and how many more labels would settle it."""
    from calibrant.cli.compare import compare

    compare(load_project(), (first, second), as_json=form == "json")


@app.command()
def backfill(dataset: str, dry_run: DryRun = False, retry_failed: RetryFailed = False, budget: Budget = None) -> None:
    """Run one dataset against every model. One failure does not stop the others."""
    from calibrant.cli.backfill import backfill

    backfill(with_budget(load_project(), budget or []), dataset, dry_run, retry_failed)


@app.command()
def nightly(experiments: Experiments = None) -> None:
    """Run the scheduled job, once and now. The exit code is 1 after a failure, and 3 after an alarm."""
    from calibrant.cli.nightly import run_night

    run_night(project_root(), experiments or [])


@app.command()
def rollback(experiment: str, version: Annotated[int | None, Argument(metavar="[VERSION]")] = None) -> None:
    """Make an earlier calibrator the champion, and pin it. By default it is the champion before this one."""
    from calibrant.cli.promote import rollback

    rollback(load_project(), experiment, version)


@app.command()
def promote(experiment: str, version: Annotated[int | None, Argument(metavar="[VERSION]")] = None) -> None:
    """Accept a held calibrator with the labels that it was fitted on, and lift a pin."""
    from calibrant.cli.promote import promote

    promote(load_project(), experiment, version)


@app.command()
def train(
    experiment: str,
    objective: Annotated[str | None, Option(help="ppo or exact.")] = None,
    seed: Annotated[int | None, Option(help="Another seed makes another run.")] = None,
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A key of doubt.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the GPU memory that it would need.")] = False,
) -> None:
    """Teach the experiment's model to state its confidence (Rewarding Doubt). A job that was cut short resumes."""
    from calibrant.cli.train import train

    flags = {key: value for key, value in {"objective": objective, "seed": seed}.items() if value is not None}
    train(load_project(), experiment, read_settings(flags, settings or [], "epochs=4"), dry_run)


@app.command()
def hedge(experiment: str) -> None:
    """Reword each answer to match its confidence (RALC), and measure how confident the new text sounds."""
    from calibrant.cli.hedge import hedge

    hedge(load_project(), experiment)


@app.command()
def prune(
    experiments: Annotated[list[str] | None, Argument(metavar="[EXPERIMENT]...")] = None,
    keep: Annotated[int, Option(min=0, help="Former champions to keep for each experiment. By default 5.")] = 5,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would go.")] = False,
) -> None:
    """Remove old versions and unused cache entries, and all the results of any experiment that you name."""
    from calibrant.cli.prune import prune

    prune(load_project(), keep, dry_run, experiments or [])


@app.command()
def remove(name: str) -> None:
    """Take a dataset or an experiment out of calibrant.yaml, and delete its results. Its files stay."""
    from calibrant.cli.remove import remove

    remove(load_project(), name)


@app.command()
def status() -> None:
    """Show each experiment: fresh or stale and why, its champion, its figures and its failures."""
    from calibrant.cli.status import status

    status(load_project())


@app.command()
def report(
    experiments: Experiments = None,
    output: Annotated[Path | None, Option("--output", "-o", help="By default warehouse/report.html.")] = None,
) -> None:
    """Write one HTML file that works offline: the verdict in plain words, and the charts behind it."""
    from calibrant.operations.reporting import write_report

    print_result(f"Wrote {write_report(load_project(), experiments or [], output).resolve()}")


@app.command(context_settings={"ignore_unknown_options": True})  # a query may open with a -- comment
def sql(
    query: Annotated[str | None, Argument(metavar="[QUERY]")] = None,
    form: Annotated[Format, Option("--format", case_sensitive=False, help="table, csv or json.")] = Format.table,
) -> None:
    """Query the warehouse with DuckDB. Alone, it lists the tables and views."""
    from calibrant.cli.sql import sql

    sql(load_project(), query, form)


@app.command()
def predict(
    experiment: str,
    file: Path,
    output: Annotated[Path, Option("--output", "-o", help="Its extension picks the format.")],
    form: Annotated[str | None, Option("--format", help="A benchmark or log format, such as mmlu.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add each row's signals and similar questions.")] = False,
    hedge: Annotated[bool, Option("--hedge", help="Add each answer in words as sure as its probability.")] = False,
    encoding: Annotated[str | None, Option(help="Of a text file, such as cp1252. By default the dataset's.")] = None,
) -> None:
    """Add the champion's probability and decision to new rows, in their order, or run a cascade on them."""
    from calibrant.cli.predict import predict

    predict(load_project(), experiment, file, output, form, explain, hedge, encoding)


@app.command()
def serve(
    folder: Annotated[Path | None, Argument(metavar="[DIR]")] = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    show_similar: Annotated[bool, Option("--show-similar", help="Let explain return other users' questions.")] = False,
    root_path: Annotated[str, Option(metavar="PATH", help="The prefix that a proxy in front takes off paths.")] = "",
) -> None:
    """Serve the project's champions over HTTP. DIR may be another project, a warehouse or a saved calibrator."""
    from calibrant.cli.serve import serve

    serve(folder.resolve() if folder else project_root(), host, port, show_similar, root_path)


@app.command()
def methods() -> None:
    """List the confidence methods, with what each needs and costs."""
    from calibrant.cli.methods import print_methods

    print_methods()


@app.command()
def ui(port: Annotated[int, Option(min=1, max=65535, help="By default 3000.")] = 3000) -> None:
    """Serve Dagster's web interface and daemon, on loopback."""
    from calibrant.cli.ui import start_dagster

    start_dagster(load_project(), port)


@app.command()
def daemon() -> None:
    """Run Dagster's daemon alone, for the nightly schedule."""
    from calibrant.cli.ui import start_dagster

    start_dagster(load_project(), port=None)


def main() -> None:
    # PyTorch and Dagster make millions of lasting objects as they load. Scanning those costs seconds, then and at exit.
    gc.set_threshold(*COLLECTION_THRESHOLDS)
    atexit.register(gc.freeze)
    for name, value in BRIEF_SPINNING.items():  # before NumPy and PyTorch load
        os.environ.setdefault(name, value)
    show_library_logs()
    try:
        app()
    except CalibrantError as error:
        print_status(f"Error: {error}")
        sys.exit(1)
    except ModuleNotFoundError as error:
        print_status(f"Error: {error}. A light install only serves. Install Calibrant with all its dependencies.")
        sys.exit(1)
    except OSError as error:
        print_status(f"Error: {error}. Finished work is kept.")
        sys.exit(1)
