"""The step that reads the confidence which the model states with a trained adapter."""

from typing import Any

import polars as pl

from calibrant import tables
from calibrant.doubt.job import ADAPTER
from calibrant.scoring.doubt import METHODS, read_doubt, reading_model
from calibrant.scoring.method import score_frame
from calibrant.scoring.prompts import template_text
from calibrant.scoring.scores import to_score_rows
from calibrant.steps.checks.answers import scores_present
from calibrant.steps.cross_fitting import fold_jobs, folds_seen
from calibrant.steps.experiments import Experiment
from calibrant.steps.recipes import non_defaults
from calibrant.steps.step import AdaptedModel, StepContext, step
from calibrant.store.warehouse import Warehouse

CROSS_FITTED = "cross_fitted"  # a setting in the recipe of `doubt_scores`: the name of the job's folder
ALL_HAVE_SEEN = "every adapter was trained on a label of its group"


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
        runs = Warehouse(project.warehouse_path).read(tables.PPO_RUNS, source)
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


def _fold_adapters(experiment: Experiment, adapter: AdaptedModel) -> list[AdaptedModel]:
    """Return the adapters that each left out a fold of this experiment's labels, in the order of the folds."""
    if experiment.dataset.adapter not in (None, experiment.name):
        return []
    return [AdaptedModel(adapter.model, job / ADAPTER) for job in fold_jobs(adapter.folder.parent)]


def _doubt_settings(experiment: Experiment) -> dict[str, Any]:
    adapter, note = find_adapter(experiment)
    if not adapter:
        return {"note": note}
    return {
        "adapter": adapter.folder.relative_to(experiment.project.warehouse_path).as_posix(),
        "model": adapter.model.identity(),
        "prompts": {"doubt": template_text("doubt")},
        "task": non_defaults(experiment.dataset.task, "prompt", "examples"),
        **({CROSS_FITTED: adapter.folder.parent.name} if _fold_adapters(experiment, adapter) else {}),
    }


def cross_fitted_job(experiment: Experiment) -> str | None:
    """Return the name of the job that gave the stored `doubt_scores`, if the calibrator may read them.

    It may if no answer was scored by an adapter that had seen its label. This asks the table's own lineage, and not
    `ppo_runs`, which can be ahead of it.
    """
    if not experiment.model:
        return None
    write = Warehouse(experiment.project.warehouse_path).current(experiment.name).get(tables.DOUBT_SCORES.name)
    return write.recipe.settings.get(CROSS_FITTED) if write else None


def _adapted_models(experiment: Experiment) -> list[AdaptedModel]:
    adapter, _ = find_adapter(experiment)
    return [adapter, *_fold_adapters(experiment, adapter)] if adapter else []


@step(tables.DOUBT_SCORES, settings=_doubt_settings, checks=[scores_present], calls=_adapted_models)
def build_doubt_scores(
    context: StepContext, examples: pl.LazyFrame, answers: pl.LazyFrame, ppo_runs: pl.DataFrame
) -> pl.DataFrame:
    adapter, context.note = find_adapter(context.experiment, ppo_runs)
    if not adapter:
        return tables.DOUBT_SCORES.empty()
    rows = answers.join(examples, on="example_id").collect().sort(tables.ANSWER_KEY)
    fold_adapters = _fold_adapters(context.experiment, adapter)
    if not fold_adapters:
        scores = _score(context, rows, adapter)
    else:
        seen = folds_seen(adapter.folder.parent, examples.select("example_id", "group_id").collect())
        rows = rows.join(seen, on="example_id", maintain_order="left")
        scores = pl.concat(
            [
                _score(context, rows.filter(pl.col("folds") == []), adapter),
                *(_score(context, rows.filter(pl.col("folds") == [n]), each) for n, each in enumerate(fold_adapters)),
                _leave_unscored(rows.filter(pl.col("folds").list.len() > 1)),
            ]
        )
    recorded = rows["recorded_scores"].map.keys().explode()  # a file's own score is never replaced
    return scores.remove(pl.col("method").is_in(recorded.implode()))


def _score(context: StepContext, rows: pl.DataFrame, adapter: AdaptedModel) -> pl.DataFrame:
    ask = context.model_pool.client(adapter.model, adapter.folder).ask
    results, calls = read_doubt(rows.drop_nulls("answer"), context.experiment.dataset.task, ask)
    no_generations = tables.GENERATIONS.empty()
    scores = pl.concat(to_score_rows(results[method.name], method, rows, no_generations) for method in METHODS)
    return scores.update(calls, on=tables.ANSWER_KEY)


def _leave_unscored(rows: pl.DataFrame) -> pl.DataFrame:
    results = score_frame(rows, [(None, ALL_HAVE_SEEN)] * rows.height)
    return pl.concat(to_score_rows(results, method, rows, tables.GENERATIONS.empty()) for method in METHODS)
