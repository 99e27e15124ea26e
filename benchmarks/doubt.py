"""Rewarding Doubt on the demo's facts: both objectives beside the probe, and their speed beside a plain loop.

Usage: python benchmarks/doubt.py DEMO_FOLDER [speed] [seeds] [probe]

`seeds` trains as `calibrant train` does, but reads the frozen layers once for all six runs.
"""

import sys
import time
from dataclasses import replace
from math import ceil
from pathlib import Path

import polars as pl
import torch
from accelerate import Accelerator

from calibrant import tables
from calibrant.calibration import rows as calibration
from calibrant.calibration.baselines import fit_baselines
from calibrant.calibration.folds import assign_folds
from calibrant.config.project import load_project
from calibrant.doubt.conditioning import level_inputs
from calibrant.doubt.job import ROWS, Plan
from calibrant.doubt.loading import load_network
from calibrant.doubt.objectives import Batch, Outputs, format_loss, ppo_loss, roll_out
from calibrant.doubt.policy import Policy
from calibrant.doubt.reward import rewards, stated
from calibrant.doubt.training import Rows, begin, train
from calibrant.metrics.formulas import values
from calibrant.scoring.doubt import doubt_request
from calibrant.steps.experiments import list_experiments
from calibrant.steps.training_job import chat_tokenizer, prepare_job
from calibrant.store.warehouse import Warehouse

EXPERIMENT, CPU, PLAIN_STEPS = "facts__smol", torch.device("cpu"), 2


def ready(plan: Plan, given: pl.DataFrame, others: list[list[int]]) -> tuple[Policy, Rows]:
    policy = Policy(load_network(plan, CPU), [*given["tokens"].to_list(), *others], plan)
    training, validation = ((given["is_validation"] == side).arg_true().to_list() for side in (False, True))
    reference, steps = torch.cat(list(policy.reference())), ceil(len(training) / plan.batch_size)
    level_inputs(policy, training)
    return policy, Rows(torch.tensor(given["correct"]), reference, training, validation, steps)


def seeds(plan: Plan, given: pl.DataFrame, prompts: list[list[int]], correct: pl.Series) -> None:
    policy, rows = ready(plan, given, prompts)

    def report(name: str) -> None:
        with torch.no_grad():
            said = stated(policy(range(given.height, given.height + len(prompts))).log_chances)
        figures = values(said.numpy(), correct.to_numpy())
        print(f"{name}: test AUROC {figures['auroc']:.3f}, ECE {figures['ece']:.3f}", flush=True)

    report("untrained")
    for seed in range(3):
        for objective in ("exact", "ppo"):
            run = replace(plan, objective=objective, seed=seed)
            progress = begin(policy, run)
            torch.manual_seed(seed)
            for name, weight in progress.weights.items():  # as peft starts an adapter
                torch.nn.init.kaiming_uniform_(weight, a=5**0.5) if "lora_A" in name else torch.nn.init.zeros_(weight)
            list(train(policy, rows, run, progress, Accelerator(cpu=True)))
            progress.take_best()
            report(f"{objective}, seed {seed}, step {progress.best['step']}")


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


def plain_loop(plan: Plan, given: pl.DataFrame) -> float:
    """Examples per second of the usual way: generate, score under both models, and then PPO's passes in full."""
    network = load_network(plan, CPU)
    value_head = torch.nn.Linear(network.config.hidden_size, 2)
    optimizer = torch.optim.Adam([*value_head.parameters(), *(w for w in network.parameters() if w.requires_grad)])
    digits, start = [tokens[0] for tokens in plan.action_tokens], time.perf_counter()
    for part in given.sample(PLAIN_STEPS * plan.batch_size, seed=0).iter_slices(plan.batch_size):
        width, correct = part["tokens"].list.len().max(), torch.tensor(part["correct"])
        tokens = torch.tensor([[0] * (width - len(each)) + each for each in part["tokens"].to_list()])
        mask = (torch.arange(width) >= width - torch.tensor(part["tokens"].list.len().to_list())[:, None]).long()

        def read(tokens: torch.Tensor = tokens, mask: torch.Tensor = mask) -> Outputs:
            output = network(input_ids=tokens, attention_mask=mask, logits_to_keep=1, output_hidden_states=True)
            numbers = output.logits[:, -1].float().log_softmax(1)[:, digits]
            return Outputs(
                numbers.log_softmax(1), numbers.logsumexp(1), value_head(output.hidden_states[-1][:, -1].float())
            )

        network.generate(input_ids=tokens, attention_mask=mask, max_new_tokens=2, do_sample=True)
        with torch.no_grad(), network.disable_adapter():
            batch = Batch(correct, rewards(correct, plan.reward_scale), read().log_chances, plan.kl)
        rollout = None
        for _ in range(plan.passes):
            outputs = read()
            rollout = rollout or roll_out(outputs, batch, plan, torch.Generator())
            (ppo_loss(outputs, batch, rollout, plan)[0] + format_loss(outputs)).backward()
            optimizer.step()
            optimizer.zero_grad()
    return PLAIN_STEPS * plan.batch_size / (time.perf_counter() - start)


def speed(plan: Plan, given: pl.DataFrame) -> None:
    """A single epoch, which is the worst case for us: loading, the reference pass and validation all count."""
    plan, start = replace(plan, objective="ppo", epochs=1), time.perf_counter()
    policy, rows = ready(plan, given, [])
    list(train(policy, rows, plan, begin(policy, plan), Accelerator(cpu=True)))
    ours, plain = len(rows.training) / (time.perf_counter() - start), plain_loop(plan, given)
    print(f"examples per second: ours {ours:.2f}, plain {plain:.2f}; {ours / plain:.1f} times")


if __name__ == "__main__":
    project = load_project(Path(sys.argv[1]))
    experiment, warehouse = list_experiments(project).find(EXPERIMENT), Warehouse(project.warehouse_path)
    examples, answers, arrivals = (
        warehouse.read(table, experiment.name) for table in (tables.EXAMPLES, tables.ANSWERS, tables.ARRIVALS)
    )
    folder = prepare_job(experiment, examples, answers, arrivals)
    plan, given = Plan.read(folder), pl.read_parquet(folder / ROWS)
    wanted, chat = sys.argv[2:] or ["speed", "seeds", "probe"], chat_tokenizer(experiment.model)
    labelled = answers.join(examples, on="example_id").drop_nulls(["answer", "correct"])
    prompts = pl.Series([chat.tokens(doubt_request(row, experiment.dataset.task)) for row in labelled.to_dicts()])
    if "speed" in wanted:
        speed(plan, given)
    if "seeds" in wanted:
        is_test = labelled["split"] == "test"
        seeds(plan, given, prompts.filter(is_test).to_list(), labelled["correct"].filter(is_test))
    if "probe" in wanted:
        probe(plan, prompts.to_list(), labelled, warehouse)
