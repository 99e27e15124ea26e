"""The files in a training job's folder, and the `Plan` that holds its settings."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

# The job's inputs.
PLAN = "plan.json"
ROWS = "rows.parquet"  # with the columns `tokens`, `correct` and `is_validation`
# In a cross-fitted job: each row's fold, and a folder that holds a job without each fold.
FOLDS, FOLD_JOBS = "folds.parquet", "folds"
# This exists only while the job is unfinished.
CHECKPOINT = "checkpoint.safetensors"
# The job's outputs.
ADAPTER = "adapter"
RESULT = "result.json"

OUT_OF_MEMORY = (
    "Training ran out of memory. Under doubt, lower batch_size, layers or cache_gb, turn on gradient_checkpointing, "
    "or set precision to 4bit."
)


@dataclass(frozen=True)
class Plan:
    """The settings of one training job.

    The fields from `objective` on are the `doubt` settings, which docs/configuration.md explains.
    """

    model: str
    revision: str | None
    options: dict[str, Any]
    action_tokens: list[list[int]]  # the token ids of each number from 0 to 10
    reward_scale: float
    objective: Literal["ppo", "exact"]
    seed: int
    epochs: int
    batch_size: int
    learning_rate: float
    passes: int
    samples: int
    clip: float
    value_clip: float
    value_weight: float
    value_sees_label: bool
    kl: float
    kl_target: float
    entropy: float
    level_inputs: bool
    rank: int
    layers: int | Literal["all"]
    precision: Literal["auto", "float32", "bfloat16", "4bit"]
    gradient_checkpointing: bool
    processes: int
    tokens_per_pass: int
    cache_gb: float

    @classmethod
    def read(cls, folder: Path) -> "Plan":
        return cls(**json.loads((folder / PLAN).read_text()))
