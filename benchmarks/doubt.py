"""Rewarding Doubt on the demo's facts: its speed beside a plain loop, and the probe that its figures stand beside.

Usage: python benchmarks/doubt.py DEMO_FOLDER [speed] [probe]
"""

import sys
import time
from dataclasses import replace
from math import ceil
from pathlib import Path

import polars as pl
import torch
from accelerate import Accelerator
from plain_training import plain_loop

from calibrant import tables
from calibrant.calibration import rows as calibration
from calibrant.calibration.baselines import fit_baselines
from calibrant.calibration.folds import assign_folds
from calibrant.config.project import load_project
from calibrant.doubt.conditioning import level_inputs
from calibrant.doubt.job import ROWS, Plan
from calibrant.doubt.loading import load_network
from calibrant.doubt.methods import doubt_request
from calibrant.doubt.policy import Policy
from calibrant.doubt.preparing import chat_tokenizer, prepare_job
from calibrant.doubt.training import Rows, begin, train
from calibrant.metrics.formulas import values
from calibrant.steps.experiments import list_experiments
from calibrant.store.warehouse import Warehouse

EXPERIMENT, CPU, PLAIN_STEPS = "facts__smol", torch.device("cpu"), 2


def ready(plan: Plan, given: pl.DataFrame) -> tuple[Policy, Rows]:
    policy = Policy(load_network(plan, CPU), given["tokens"].to_list(), plan)
    training, validation = ((given["is_validation"] == side).arg_true().to_list() for side in (False, True))
    reference, steps = torch.cat(list(policy.reference())), ceil(len(training) / plan.batch_size)
    level_inputs(policy, training)
    return policy, Rows(torch.tensor(given["correct"]), reference, training, validation, steps)


def probe(plan: Plan, prompts: list[list[int]], labelled: pl.DataFrame, warehouse: Warehouse) -> None:
    """The method `probe`, on states from the same packed pass: four fifths up, at the answer's last token."""
    plan = replace(plan, layers=6)
    policy = Policy(load_network(plan, CPU), prompts, plan)
    list(policy.reference())
    states = [policy._lower[row][-3].float().tolist() for row in range(len(prompts))]  # then come "\n" and "1"
    hidden = labelled.select(tables.ANSWER_KEY).with_columns(hidden=pl.Series(states, dtype=tables.VECTOR))
    stored = (warehouse.read(table, EXPERIMENT) for table in (tables.EXAMPLES, tables.ANSWERS, tables.EMBEDDINGS))
    rows = calibration.Rows.from_tables(*stored, generations=hidden)
    training, tested = (rows.where(calibration.LABELLED & (pl.col("split") == split)) for split in ("train", "test"))
    for seed in range(3):
        fitted = fit_baselines(["probe"], training, assign_folds(training, 5, seed), seed)["probe"].signal
        figures = values(fitted.of(tested)[:, 0], tested.correct)
        print(f"probe, seed {seed}: test AUROC {figures['auroc']:.3f}, ECE {figures['ece']:.3f}")


def speed(plan: Plan, given: pl.DataFrame) -> None:
    """A single epoch, which is the worst case for us: loading, the reference pass and validation all count."""
    plan, start = replace(plan, objective="ppo", epochs=1), time.perf_counter()
    policy, rows = ready(plan, given)
    list(train(policy, rows, plan, begin(policy, plan), Accelerator(cpu=True)))
    ours, some = len(rows.training) / (time.perf_counter() - start), given.sample(PLAIN_STEPS * plan.batch_size, seed=0)
    plain = plain_loop(load_network(plan, CPU), plan, some["tokens"].to_list(), some["correct"].to_list())
    print(f"examples per second: ours {ours:.2f}, plain {plain:.2f}; {ours / plain:.1f} times")


if __name__ == "__main__":
    project = load_project(Path(sys.argv[1]))
    experiment, warehouse = list_experiments(project).find(EXPERIMENT), Warehouse(project.warehouse_path)
    examples, answers, arrivals = (
        warehouse.read(table, experiment.name) for table in (tables.EXAMPLES, tables.ANSWERS, tables.ARRIVALS)
    )
    folder = prepare_job(experiment, examples, answers, arrivals)
    plan, given = Plan.read(folder), pl.read_parquet(folder / ROWS)
    wanted, chat = sys.argv[2:] or ["speed", "probe"], chat_tokenizer(experiment.model)
    labelled = answers.join(examples, on="example_id").drop_nulls(["answer", "correct"])
    prompts = pl.Series([chat.tokens(doubt_request(row, experiment.dataset.task)) for row in labelled.to_dicts()])
    if "speed" in wanted:
        speed(plan, given)
    if "probe" in wanted:
        probe(plan, prompts.to_list(), labelled, warehouse)
