"""The steps that train an adapter by Rewarding Doubt, on request."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from calibrant import tables
from calibrant.doubt.job import ADAPTER, RESULT, ROWS, Plan
from calibrant.scoring.prompts import template_text
from calibrant.steps.checks import training as checks
from calibrant.steps.cross_fitting import fold_jobs
from calibrant.steps.experiments import Experiment
from calibrant.steps.step import TRAIN, StepContext, step
from calibrant.steps.training_job import prepare_job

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
        for job in (folder, *fold_jobs(folder)):
            context.run_training_job(job)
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
        "settings": json.dumps(plan | {"folds": len(fold_jobs(folder)) or None}),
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
