"""The steps of Rewarding Doubt: train an adapter on request, and read the confidence that the adapted model states."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from calibrant import tables
from calibrant.doubt.job import ADAPTER, RESULT, ROWS, Plan
from calibrant.scoring.doubt import ALTERNATIVES, METHODS, read_doubt
from calibrant.scoring.prompts import template_text
from calibrant.scoring.scores import to_score_rows
from calibrant.steps.checks import training as checks
from calibrant.steps.checks.answers import scores_present
from calibrant.steps.experiments import Experiment
from calibrant.steps.recipes import non_defaults
from calibrant.steps.step import TRAIN, AdaptedModel, CalledModel, StepContext, step
from calibrant.steps.training_job import prepare_job
from calibrant.store.warehouse import Warehouse

LAUNCH_SETTINGS = {"launch", "ray_address", "cron", "scheduled"}  # where and when a job runs, not what it learns


def _training_settings(experiment: Experiment) -> dict[str, Any]:
    return {
        "model": experiment.model.identity() if experiment.model else None,
        "prompts": {"doubt": template_text("doubt")},
        "doubt": experiment.project.settings.doubt.model_dump(exclude=LAUNCH_SETTINGS),
    }


@step(tables.PPO_RUNS, settings=_training_settings, checks=[checks.policy_not_collapsed], job=TRAIN, keeps_history=True)
def build_ppo_runs(
    context: StepContext, examples: pl.DataFrame, answers: pl.DataFrame, arrivals: pl.DataFrame
) -> pl.DataFrame:
    folder = prepare_job(context.experiment, examples, answers, arrivals)
    context.model_pool.engine_manager.release()  # the job needs the memory
    if context.run_training_job:
        context.run_training_job(folder)
    runs = context.stored(tables.PPO_RUNS)
    adapter_path = (folder / ADAPTER).relative_to(context.warehouse.root).as_posix()
    if adapter_path not in runs["adapter_path"]:
        record = _describe_run(folder) | {
            "run": runs.height + 1,
            "model_name": context.experiment.model_name,
            "adapter_path": adapter_path,
        }
        runs = runs.vstack(pl.DataFrame([record], tables.PPO_RUNS.schema))
    return runs.with_columns(in_use=pl.col("adapter_path") == adapter_path)


def _describe_run(folder: Path) -> dict[str, Any]:
    """Return the columns of `ppo_runs` that a finished job's folder gives."""
    plan = vars(Plan.read(folder))
    result = json.loads((folder / RESULT).read_text())
    is_validation = pl.read_parquet(folder / ROWS, glob=False)["is_validation"]
    return {
        **plan,
        **result["best"],
        "finished_at": datetime.now(UTC),
        "settings": json.dumps(plan),
        "device": result["device"],
        "training_rows": (~is_validation).sum(),
        "validation_rows": is_validation.sum(),
        "steps": len(result["steps"]) - 1,  # step 0 is the untrained model
        "best_step": result["best"]["step"],
    }


@step(tables.PPO_STEPS, checks=[checks.training_stable], job=TRAIN, keeps_history=True)
def build_ppo_steps(context: StepContext, ppo_runs: pl.DataFrame) -> pl.DataFrame:
    earlier = context.stored(tables.PPO_STEPS)
    records = []
    for run, adapter_path in ppo_runs.join(earlier, on="run", how="anti").select("run", "adapter_path").rows():
        result = json.loads((context.warehouse.root / adapter_path).with_name(RESULT).read_text())
        records += [{"run": run, **figures} for figures in result["steps"]]
    return earlier.vstack(pl.DataFrame(records, tables.PPO_STEPS.schema))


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
    for_reading = model.model_copy(update={"logprobs": True, "top_logprobs": ALTERNATIVES, "thinking_tokens": 0})
    return AdaptedModel(for_reading, folder), None


def _doubt_settings(experiment: Experiment) -> dict[str, Any]:
    adapter, note = find_adapter(experiment)
    if not adapter:
        return {"note": note}
    return {
        "adapter": adapter.folder.relative_to(experiment.project.warehouse_path).as_posix(),
        "model": adapter.model.identity(),
        "prompts": {"doubt": template_text("doubt")},
        "task": non_defaults(experiment.dataset.task, "prompt", "examples"),
    }


def _adapted_model(experiment: Experiment) -> list[CalledModel]:
    adapter, _ = find_adapter(experiment)
    return [adapter] if adapter else []


@step(tables.DOUBT_SCORES, settings=_doubt_settings, checks=[scores_present], calls=_adapted_model)
def build_doubt_scores(
    context: StepContext, examples: pl.LazyFrame, answers: pl.LazyFrame, ppo_runs: pl.DataFrame
) -> pl.DataFrame:
    adapter, context.note = find_adapter(context.experiment, ppo_runs)
    if not adapter:
        return tables.DOUBT_SCORES.empty()
    rows = answers.join(examples, on="example_id").collect().sort(tables.ANSWER_KEY)
    ask = context.model_pool.client(adapter.model, adapter.folder).ask
    results, calls = read_doubt(rows.drop_nulls("answer"), context.experiment.dataset.task, ask)
    no_generations = tables.GENERATIONS.empty()
    scores = pl.concat(to_score_rows(results[method.name], method, rows, no_generations) for method in METHODS)
    recorded = rows["recorded_scores"].map.keys().explode()  # a file's own score is never replaced
    return scores.update(calls, on=tables.ANSWER_KEY).remove(pl.col("method").is_in(recorded.implode()))
