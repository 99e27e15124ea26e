"""The steps that train an adapter by Rewarding Doubt, on request, and read the confidence that it states."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from calibrant import tables
from calibrant.doubt import checks
from calibrant.doubt.adapters import find_adapter, fold_adapters_of
from calibrant.doubt.cross_fitting import fold_jobs, folds_seen
from calibrant.doubt.job import ADAPTER, RESULT, ROWS, Plan
from calibrant.doubt.methods import METHODS
from calibrant.doubt.path import score_with
from calibrant.doubt.preparing import prepare_job
from calibrant.doubt.tables import DOUBT_SCORES, PPO_RUNS, PPO_STEPS
from calibrant.scoring.method import score_frame
from calibrant.scoring.prompts import template_text
from calibrant.scoring.scores import to_score_rows
from calibrant.steps.checks.answers import scores_present
from calibrant.steps.experiments import CROSS_FITTED, Experiment
from calibrant.steps.recipes import non_defaults
from calibrant.steps.step import TRAIN, AdaptedModel, StepContext, step

ALL_HAVE_SEEN = "every adapter was trained on a label of its group"
LAUNCH_SETTINGS = {"launch", "ray_address", "cron", "scheduled"}  # where and when a job runs, not what it learns


def _training_settings(experiment: Experiment) -> dict[str, Any]:
    return {
        "model": experiment.model.identity() if experiment.model else None,
        "prompts": {"doubt": template_text("doubt")},
        "doubt": experiment.project.settings.doubt.model_dump(exclude=LAUNCH_SETTINGS),
    }


@step(
    PPO_RUNS,
    [tables.EXAMPLES, tables.ANSWERS, tables.ARRIVALS],
    settings=_training_settings,
    checks=[checks.policy_not_collapsed],
    job=TRAIN,
    keeps_history=True,
)
def build_ppo_runs(context: StepContext) -> pl.DataFrame:
    examples = context.read(tables.EXAMPLES)
    answers = context.read(tables.ANSWERS)
    arrivals = context.read(tables.ARRIVALS)
    folder = prepare_job(context.experiment, examples, answers, arrivals)
    context.model_pool.engine_manager.release()  # the job needs the memory
    if context.run_training_job:
        for job in (folder, *fold_jobs(folder)):
            context.run_training_job(job)
    runs = context.stored(PPO_RUNS)
    adapter_path = (folder / ADAPTER).relative_to(context.warehouse.root).as_posix()
    if adapter_path not in runs["adapter_path"]:
        record = _describe_run(folder) | {
            "run": runs.height + 1,
            "model_name": context.experiment.model_name,
            "adapter_path": adapter_path,
        }
        runs = runs.vstack(pl.DataFrame([record], PPO_RUNS.schema))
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


@step(PPO_STEPS, [PPO_RUNS], checks=[checks.training_stable], job=TRAIN, keeps_history=True)
def build_ppo_steps(context: StepContext) -> pl.DataFrame:
    ppo_runs = context.read(PPO_RUNS)
    earlier = context.stored(PPO_STEPS)
    records = []
    for run, adapter_path in ppo_runs.join(earlier, on="run", how="anti").select("run", "adapter_path").rows():
        result = json.loads((context.warehouse.root / adapter_path).with_name(RESULT).read_text())
        records += [{"run": run, **figures} for figures in result["steps"]]
    return earlier.vstack(pl.DataFrame(records, PPO_STEPS.schema))


def _doubt_settings(experiment: Experiment) -> dict[str, Any]:
    adapter, note = find_adapter(experiment)
    if not adapter:
        return {"note": note}
    return {
        "adapter": adapter.folder.relative_to(experiment.project.warehouse_path).as_posix(),
        "model": adapter.model.identity(),
        "prompts": {"doubt": template_text("doubt")},
        "task": non_defaults(experiment.dataset.task, "prompt", "examples"),
        **({CROSS_FITTED: adapter.folder.parent.name} if fold_adapters_of(experiment, adapter) else {}),
    }


def _adapted_models(experiment: Experiment) -> list[AdaptedModel]:
    adapter, _ = find_adapter(experiment)
    return [adapter, *fold_adapters_of(experiment, adapter)] if adapter else []


@step(
    DOUBT_SCORES,
    [tables.EXAMPLES, tables.ANSWERS, PPO_RUNS],
    settings=_doubt_settings,
    checks=[scores_present],
    calls=_adapted_models,
)
def build_doubt_scores(context: StepContext) -> pl.DataFrame:
    examples = context.scan(tables.EXAMPLES)
    answers = context.scan(tables.ANSWERS)
    ppo_runs = context.read(PPO_RUNS)
    adapter, context.note = find_adapter(context.experiment, ppo_runs)
    if not adapter:
        return DOUBT_SCORES.empty()
    rows = answers.join(examples, on="example_id").collect().sort(tables.ANSWER_KEY)
    fold_adapters = fold_adapters_of(context.experiment, adapter)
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
    return score_with(
        context.model_pool.client(adapter.model, adapter.folder).ask, rows, context.experiment.dataset.task
    )


def _leave_unscored(rows: pl.DataFrame) -> pl.DataFrame:
    results = score_frame(rows, [(None, ALL_HAVE_SEEN)] * rows.height)
    return pl.concat(to_score_rows(results, method, rows, tables.GENERATIONS.empty()) for method in METHODS)
