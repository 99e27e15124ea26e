"""`calibrant remove`: take a dataset, or one of its experiments, out of calibrant.yaml and the warehouse."""

from typing import Any

from calibrant.cli.display import print_result
from calibrant.config.project import Project
from calibrant.datasets.review_labels import ReviewLabels
from calibrant.errors import CalibrantError, suggest
from calibrant.operations.prune import lock_idle, remove_results
from calibrant.operations.scaffolding import editing_config
from calibrant.steps.experiments import Experiment, ExperimentList, list_experiments
from calibrant.store.warehouse import Warehouse


def remove(project: Project, name: str) -> None:
    warehouse = Warehouse(project.warehouse_path)
    configured = list_experiments(project)
    known = dict.fromkeys([*project.settings.datasets, *configured.experiments, *warehouse.experiments()])
    if name not in known:
        raise CalibrantError(f"There is no dataset or experiment {name!r}. {suggest(name, known)}")
    to_remove = [stored for stored in warehouse.experiments() if _belongs_to(name, stored, project, configured)]
    with lock_idle(warehouse, to_remove):
        with editing_config(project.root) as document:
            if name in project.settings.datasets:
                del document["datasets"][name]
            elif name in configured.experiments:
                _remove_model(document["datasets"], configured.experiments[name], configured)
        for experiment in to_remove:
            remove_results(project, experiment)
    print_result(
        f"Removed {name} and its results. Its data files are untouched, and its replies stay until `calibrant prune`."
    )
    for experiment in dict.fromkeys([name, *to_remove]):
        if kept := ReviewLabels(project.root, experiment).set_aside():
            print_result(f"Its labels from `calibrant review` are now in {kept}, which no run reads.")


def _belongs_to(name: str, stored: str, project: Project, configured: ExperimentList) -> bool:
    """Whether a stored experiment is the one named, or belongs to the dataset named."""
    if experiment := configured.experiments.get(stored):
        return name in (experiment.name, experiment.dataset_name)
    # Its dataset may have a problem, so that only its name can tell.
    is_dataset = name in project.settings.datasets
    return stored == name or (is_dataset and any(stored == f"{name}__{model}" for model in project.settings.models))


def _remove_model(datasets: Any, experiment: Experiment, configured: ExperimentList) -> None:
    """Take the experiment's model off its dataset's entry, and drop the entry if no model is left."""
    others = [other.model_name for other in configured.of_dataset(experiment.dataset_name) if other != experiment]
    if others:
        datasets[experiment.dataset_name]["models"] = others
    else:
        del datasets[experiment.dataset_name]
