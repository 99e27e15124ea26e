"""`calibrant run`: bring experiments up to date, or say what that would cost."""

from rich.table import Table

from calibrant.cli.display import out, print_result, print_status
from calibrant.cli.launching import lazy_launch, raise_failures
from calibrant.cli.status import print_run_results
from calibrant.config.project import Project
from calibrant.engines.spending import format_cost
from calibrant.operations.update import record_failure, update
from calibrant.steps.estimate import Estimate, estimate
from calibrant.steps.experiments import ExperimentList, describe_waiting
from calibrant.steps.links import linked_experiments


def run(project: Project, chosen: ExperimentList, dry_run: bool = False, retry_failed: bool = False) -> None:
    for name in chosen.waiting:
        print_result(describe_waiting(name))
    if dry_run:
        _print_estimates(project, chosen, retry_failed)
        return
    with lazy_launch(project) as launch:
        failures = update(project, chosen, launch, retry_failed, on_success=print_run_results)
    raise_failures(failures, chosen)
    if len(chosen.experiments) > 1:
        print_result(f"All {len(chosen.experiments)} experiments are up to date.")


def _print_estimates(project: Project, chosen: ExperimentList, retry_failed: bool) -> None:
    failures = dict(chosen.problems)
    estimates: dict[str, Estimate] = {}
    experiments = dict(chosen.experiments)
    for name, experiment in chosen.experiments.items():
        with record_failure(failures, name):
            experiments |= linked_experiments(experiment)
    for name, experiment in experiments.items():
        with record_failure(failures, name):
            estimates[name] = estimate(experiment, retry_failed)
    total = sum(estimates.values(), Estimate())
    if len(estimates) > 1:
        estimates["(all)"] = total

    table = Table("experiment", "stale tables", "calls", "prompt tokens, about", "reply tokens, at most", box=None)
    if total.most.cost:
        table.add_column("cost")
    for name, row in estimates.items():
        counts = (row.stale_tables, row.most.calls, row.most.prompt_tokens, row.most.completion_tokens)
        cells = [f"{count:,}" for count in counts]
        if total.most.cost:
            cells.append(f"{format_cost(row.least.cost)} to {format_cost(row.most.cost)}" if row.most.cost else "-")
        table.add_row(name, *cells)
    for model in {model.model_dump_json(): model for model in total.local_models}.values():
        from calibrant.steps.memory import describe_memory  # it imports PyTorch

        print_status(describe_memory(model, is_on_cluster=bool(project.settings.ray.address)))
    out.print(table)
    raise_failures(failures, chosen)
