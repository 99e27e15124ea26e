"""`python -m calibrant.doubt.running FOLDER` runs or resumes a job, and tells of it in lines of JSON."""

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
from calibrant.doubt.conditioning import fold_levellers, level_inputs
from calibrant.doubt.job import ADAPTER, CHECKPOINT, OUT_OF_MEMORY, RESULT, ROWS, Plan
from calibrant.doubt.loading import load_network
from calibrant.doubt.policy import Policy
from calibrant.doubt.training import Rows, begin, train
from calibrant.errors import CalibrantError

SECONDS_BETWEEN_CHECKPOINTS = 60


def run(folder: Path, plan: Plan) -> None:
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    leads, given = accelerator.is_main_process, pq.read_table(folder / ROWS).to_pylist()
    training, validation = ([row for row in given if row["is_validation"] == side] for side in (False, True))
    steps_per_epoch = ceil(len(training) // plan.processes / plan.batch_size)
    own = [*training[accelerator.process_index :: plan.processes], *validation]
    policy = Policy(load_network(plan, accelerator.device), [row["tokens"] for row in own], plan)
    reference = []
    for part in policy.reference():
        reference.append(part)
        _tell(leads, stage="Reading", done=sum(map(len, reference)), total=len(own))
    places, correct = list(range(len(own))), torch.tensor([row["correct"] for row in own], device=accelerator.device)
    rows = Rows(correct, torch.cat(reference), places[: -len(validation)], places[-len(validation) :], steps_per_epoch)

    if plan.level_inputs:
        level_inputs(policy, rows.training)
    progress, saved_at = begin(policy, plan), time.monotonic()
    if (folder / CHECKPOINT).exists():
        progress.restore(folder / CHECKPOINT)
    for step in train(policy, rows, plan, progress, accelerator):
        is_due = "validation_brier" in step or time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS
        if is_due and leads:
            progress.save(folder / CHECKPOINT)
            saved_at = time.monotonic()
        _tell(
            leads, stage="Training", done=step["step"], total=plan.epochs * steps_per_epoch, saved=is_due, figures=step
        )
    if leads:
        progress.take_best()
        fold_levellers(policy)
        policy.network.save_pretrained(folder / ADAPTER, save_embedding_layers=False)
        (folder / ADAPTER / "README.md").unlink(missing_ok=True)  # a blank form
        result = {"device": str(accelerator.device), "best": progress.best, "steps": progress.steps}
        with atomic_write(folder / RESULT) as draft:
            draft.write_text(json.dumps(result))
        (folder / CHECKPOINT).unlink()


def _tell(leads: bool, **event: Any) -> None:
    if leads:
        print(json.dumps(event), flush=True)


def _process(index: int, folder: Path, plan: Plan, meeting_place: str) -> None:
    try:
        if plan.processes > 1:
            _join(index, plan.processes, meeting_place)
        run(folder, plan)
    except (CalibrantError, MemoryError, RuntimeError) as error:
        lacks_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)
        if not (lacks_memory or isinstance(error, CalibrantError)):
            raise
        _tell(True, error=OUT_OF_MEMORY if lacks_memory else str(error))
        sys.exit(1)


def _join(index: int, count: int, meeting_place: str) -> None:
    """The processes meet in a file and talk over loopback, where torchrun would listen on every address."""
    if 0 < (gpus := torch.cuda.device_count()) < count:
        raise CalibrantError(f"doubt.processes is {count}, and there are {gpus} GPUs. Lower it.")
    places = {"RANK": index, "LOCAL_RANK": index, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    os.environ.update({name: str(value) for name, value in places.items()}, MASTER_ADDR="127.0.0.1")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    torch.distributed.init_process_group(
        "nccl" if gpus else "gloo", f"file://{meeting_place}", rank=index, world_size=count
    )


def main(folder: Path) -> None:
    plan = Plan.read(folder)
    # A job may outlive the run that launched it. The next one waits, and finds it further on.
    with FileLock(folder / "job.lock"), tempfile.TemporaryDirectory() as scratch:
        if (folder / RESULT).exists():
            return
        if plan.processes == 1:
            _process(0, folder, plan, scratch)
        else:
            torch.multiprocessing.spawn(_process, (folder, plan, f"{scratch}/group"), plan.processes)  # type: ignore[attr-defined,no-untyped-call]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
