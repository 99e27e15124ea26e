"""`--dry-run`: what a run would spend."""

from contextlib import closing

from rich.table import Table

from calibrant import tables
from calibrant.engines.spending import money
from calibrant.estimate import Estimate, estimate
from calibrant.experiments import Listing
from calibrant.freshness import stale_tables
from calibrant.pipelines.display import out
from calibrant.pipelines.running import noting, raise_for
from calibrant.project import Project
from calibrant.store.warehouse import Warehouse
from calibrant.tools import Tools


def dry_run(project: Project, listing: Listing, retry_failed: bool = False) -> None:
    failures, rows = dict(listing.problems), dict[str, tuple[int, Estimate]]()
    with closing(Tools(project)) as tools:
        for name, experiment in listing.experiments.items():
            with noting(failures, name):
                stale = stale_tables(experiment, Warehouse(project.warehouse_path))
                asks = retry_failed or tables.ANSWERS.name in stale
                rows[name] = len(stale), estimate(experiment, tools) if asks else Estimate()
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
