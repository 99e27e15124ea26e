"""Run or resume a training job: `python -m calibrant.doubt.running FOLDER`. Progress is printed as lines of JSON."""

import json
import os
import sys
import tempfile
import time
from math import ceil
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import torch
from accelerate import Accelerator
from filelock import FileLock

from calibrant._internal.files import atomic_write
from calibrant.doubt.conditioning import level_inputs, merge_preconditioners
from calibrant.doubt.job import ADAPTER, CHECKPOINT, OUT_OF_MEMORY, RESULT, ROWS, Plan
from calibrant.doubt.loading import load_network
from calibrant.doubt.policy import Policy
from calibrant.doubt.progress import Progress
from calibrant.doubt.training import Rows, begin, train
from calibrant.errors import CalibrantError

SECONDS_BETWEEN_CHECKPOINTS = 60


def run(folder: Path, plan: Plan) -> None:
    """Train in this process, from the checkpoint if there is one. Only the main process writes files and reports."""
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    policy, rows = _prepare(folder, plan, accelerator)
    if plan.level_inputs:
        level_inputs(policy, rows.training)
    progress = begin(policy, plan)
    saved_at = time.monotonic()
    if (folder / CHECKPOINT).exists():
        progress.restore(folder / CHECKPOINT)

    total_steps = plan.epochs * rows.steps_per_epoch
    for step in train(policy, rows, plan, progress, accelerator):
        if not accelerator.is_main_process:
            continue
        should_save = "validation_brier" in step or time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS
        if should_save:
            progress.save(folder / CHECKPOINT)
            saved_at = time.monotonic()
        _report(stage="Training", done=step["step"], total=total_steps, saved=should_save, figures=step)
    if accelerator.is_main_process:
        _save_result(folder, policy, progress, accelerator.device)


def _prepare(folder: Path, plan: Plan, accelerator: Accelerator) -> tuple[Policy, Rows]:
    """Load the model and this process's rows, and compute the base model's log-probabilities for them.

    The training rows are divided among the processes, and every process has all the validation rows.
    """
    all_rows = pq.read_table(folder / ROWS).to_pylist()
    training = [row for row in all_rows if not row["is_validation"]]
    validation = [row for row in all_rows if row["is_validation"]]
    steps_per_epoch = ceil(len(training) // plan.processes / plan.batch_size)
    own_rows = training[accelerator.process_index :: plan.processes] + validation
    policy = Policy(load_network(plan, accelerator.device), [row["tokens"] for row in own_rows], plan)

    reference_logprobs = []
    for pack_logprobs in policy.reference():
        reference_logprobs.append(pack_logprobs)
        if accelerator.is_main_process:
            _report(stage="Reading", done=sum(map(len, reference_logprobs)), total=len(own_rows))
    indices = list(range(len(own_rows)))
    return policy, Rows(
        correct=torch.tensor([row["correct"] for row in own_rows], device=accelerator.device),
        reference=torch.cat(reference_logprobs),
        training=indices[: -len(validation)],
        validation=indices[-len(validation) :],
        steps_per_epoch=steps_per_epoch,
    )


def _save_result(folder: Path, policy: Policy, progress: Progress, device: torch.device) -> None:
    """Save the best step's adapter, and then the result file, which marks the job as finished."""
    progress.take_best()
    merge_preconditioners(policy)
    policy.network.save_pretrained(folder / ADAPTER, save_embedding_layers=False)
    (folder / ADAPTER / "README.md").unlink(missing_ok=True)  # PEFT writes an empty model card
    result = {"device": str(device), "best": progress.best, "steps": progress.steps}
    with atomic_write(folder / RESULT) as draft:
        draft.write_text(json.dumps(result))
    (folder / CHECKPOINT).unlink()


def _report(**event: Any) -> None:
    print(json.dumps(event), flush=True)


def _run_process(rank: int, folder: Path, plan: Plan, rendezvous_file: str) -> None:
    """Run one of the job's processes. An error that the user can mend is reported as an event, without a traceback."""
    try:
        if plan.processes > 1:
            _init_process_group(rank, plan.processes, rendezvous_file)
        run(folder, plan)
    except (CalibrantError, MemoryError, RuntimeError) as error:
        is_out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)
        if not (is_out_of_memory or isinstance(error, CalibrantError)):
            raise
        _report(error=OUT_OF_MEMORY if is_out_of_memory else str(error))
        sys.exit(1)


def _init_process_group(rank: int, world_size: int, rendezvous_file: str) -> None:
    """Join the other processes through a file and over loopback. torchrun is avoided: it listens on every address."""
    n_gpus = torch.cuda.device_count()
    if 0 < n_gpus < world_size:
        raise CalibrantError(f"doubt.processes is {world_size}, and there are {n_gpus} GPUs. Lower it.")
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(world_size),
        LOCAL_WORLD_SIZE=str(world_size),
        MASTER_ADDR="127.0.0.1",
        GLOO_SOCKET_IFNAME="lo",
        NCCL_SOCKET_IFNAME="lo",
    )
    backend = "nccl" if n_gpus else "gloo"
    torch.distributed.init_process_group(backend, f"file://{rendezvous_file}", rank=rank, world_size=world_size)


def main(folder: Path) -> None:
    """Run the job in this folder, unless it is already finished."""
    plan = Plan.read(folder)
    # A job may outlive the run that launched it. A second launch then waits for the lock, and resumes from there.
    with FileLock(folder / "job.lock"), tempfile.TemporaryDirectory() as scratch:
        if (folder / RESULT).exists():
            return
        if plan.processes == 1:
            _run_process(0, folder, plan, scratch)
        else:
            torch.multiprocessing.spawn(_run_process, (folder, plan, f"{scratch}/group"), plan.processes)  # type: ignore[attr-defined,no-untyped-call]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
