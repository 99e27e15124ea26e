"""`--dry-run`: what a run would spend."""

from contextlib import closing

from rich.table import Table

from calibrant import tables
from calibrant.cli.display import out
from calibrant.cli.run import raise_for
from calibrant.config.project import Project
from calibrant.engines.model_pool import ModelPool
from calibrant.engines.spending import money
from calibrant.operations.update import record_failure
from calibrant.steps.estimate import Estimate, estimate
from calibrant.steps.experiments import ExperimentList
from calibrant.steps.freshness import stale_tables
from calibrant.store.warehouse import Warehouse


def dry_run(project: Project, listing: ExperimentList, retry_failed: bool = False) -> None:
    failures, rows = dict(listing.problems), dict[str, tuple[int, Estimate]]()
    with closing(ModelPool(project)) as model_pool:
        for name, experiment in listing.experiments.items():
            with record_failure(failures, name):
                stale = stale_tables(experiment, Warehouse(project.warehouse_path))
                asks = retry_failed or tables.ANSWERS.name in stale
                rows[name] = len(stale), estimate(experiment, model_pool) if asks else Estimate()
    if len(rows) > 1:
        rows["(all)"] = sum(count for count, _ in rows.values()), sum((each for _, each in rows.values()), Estimate())
    priced = any(each.most.cost for _, each in rows.values())
    headers = ["experiment", "stale tables", "calls", "prompt tokens, about", "reply tokens, at most"]
    table = Table(*headers, *["cost"] * priced, box=None)
    for name, (count, each) in rows.items():
        counts = (count, each.most.calls, each.most.prompt_tokens, each.most.completion_tokens)
        cost = f"{money(each.least.cost)} to {money(each.most.cost)}" if each.most.cost else "-"
        table.add_row(name, *(f"{number:,}" for number in counts), *[cost] * priced)
    out.print(table)
    raise_for(failures, len(listing.experiments) + len(listing.problems))
