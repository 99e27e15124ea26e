"""Rewarding Doubt: training on request, and the confidence that the trained model states."""

import polars as pl

from calibrant import tables
from calibrant.assets.table_asset import Step, table_asset
from calibrant.resources.trainer import launch
from calibrant.scoring.doubt import METHODS, read_doubt
from calibrant.scoring.scores import to_score_rows
from calibrant.steps.training import find_adapter, prepare_job, record_run, record_steps


@table_asset(tables.PPO_RUNS, group="training")
def ppo_runs(step: Step, **inputs: pl.DataFrame) -> pl.DataFrame:
    folder, doubt = prepare_job(step.experiment, **inputs), step.settings.doubt
    step.model_pool.engine_manager.release()  # the job needs the memory
    launch(step.context, folder, doubt.launch == "ray", doubt.ray_address or step.settings.ray.address)
    return record_run(step.stored(tables.PPO_RUNS), folder, step.experiment)


@table_asset(tables.PPO_STEPS, group="training")
def ppo_steps(step: Step, ppo_runs: pl.DataFrame) -> pl.DataFrame:
    return record_steps(step.stored(tables.PPO_STEPS), ppo_runs, step.warehouse)


@table_asset(tables.DOUBT_SCORES)
def doubt_scores(step: Step, examples: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    adapter, step.note = find_adapter(step.experiment)
    if not adapter:
        return tables.DOUBT_SCORES.empty()
    rows = answers.join(examples, on="example_id")
    results, calls = read_doubt(
        rows.drop_nulls("answer"), step.experiment.dataset.task, step.model_pool.client(*adapter).ask
    )
    recorded = examples["recorded_scores"].map.keys().explode()  # a file's own score is never computed again
    scores = (to_score_rows(results[method.name], method, rows, tables.GENERATIONS.empty()) for method in METHODS)
    return pl.concat(scores).update(calls, on=tables.ANSWER_KEY).remove(pl.col("method").is_in(recorded.implode()))
