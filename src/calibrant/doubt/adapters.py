"""Find the trained adapters with which an experiment's model states its confidence."""

import polars as pl

from calibrant.doubt.cross_fitting import fold_jobs
from calibrant.doubt.job import ADAPTER
from calibrant.doubt.methods import reading_model
from calibrant.doubt.tables import PPO_RUNS
from calibrant.steps.experiments import Experiment
from calibrant.steps.step import AdaptedModel
from calibrant.store.warehouse import Warehouse


def find_adapter(
    experiment: Experiment, own_runs: pl.DataFrame | None = None
) -> tuple[AdaptedModel | None, str | None]:
    """Return the adapted model that gives `rewarding_doubt`. If there is none though one is wanted, say why.

    It comes from the experiment's own training runs, unless the dataset's `adapter` names another experiment.
    """
    project = experiment.project
    source = experiment.dataset.adapter or experiment.name
    if own_runs is not None and source == experiment.name:
        runs = own_runs
    else:
        runs = Warehouse(project.warehouse_path).read(PPO_RUNS, source)
    remedy = f"There is no rewarding_doubt until `calibrant train {source}`"
    if not runs["in_use"].any():
        is_wanted = experiment.dataset.adapter or "rewarding_doubt" in experiment.method_names
        return None, f"{remedy}." if is_wanted else None

    run = runs.filter("in_use").row(0, named=True)
    model = project.settings.models.get(run["model_name"])
    if not model or model.engine == "openai" or (model.model, model.revision) != (run["model"], run["revision"]):
        return None, f"{remedy}: the model has changed since its adapter was trained."
    folder = project.warehouse_path / run["adapter_path"]
    if not folder.exists():
        return None, f"{remedy}: {folder} is missing."
    return AdaptedModel(reading_model(model), folder), None


def fold_adapters_of(experiment: Experiment, adapter: AdaptedModel) -> list[AdaptedModel]:
    """Return the adapters that each left out a fold of this experiment's labels, in the order of the folds."""
    if experiment.dataset.adapter not in (None, experiment.name):
        return []
    return [AdaptedModel(adapter.model, job / ADAPTER) for job in fold_jobs(adapter.folder.parent)]
