"""The settings of `calibrant train`, which trains a LoRA adapter by the method of Rewarding Doubt."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from calibrant.config.section import Section

PAPER_PRESET = {
    "epochs": 2, "batch_size": 8, "learning_rate": 1e-5, "passes": 4, "samples": 1, "value_sees_label": False,
    "entropy": 0, "level_inputs": False, "layers": "all", "precision": "4bit",
}  # fmt: skip


class Doubt(Section):
    """The project's `doubt`: how `calibrant train` teaches a model to state its confidence."""

    preset: Literal["paper"] | None = None
    """`paper` replaces these defaults with the settings of Rewarding Doubt's authors."""
    objective: Literal["ppo", "exact"] = "ppo"
    """`ppo` runs PPO on sampled confidences. `exact` maximises the expected reward over all confidences."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The random seed for the adapter's weights, the batches and the samples."""
    epochs: PositiveInt = 4
    """How many times training goes through the training rows."""
    batch_size: PositiveInt = 16
    """The number of answers in one training step, for each process."""
    learning_rate: float = Field(3e-3, gt=0, le=1)
    """The peak learning rate. The rate warms up to it, and then falls to 0."""
    passes: PositiveInt = 2
    """How many updates PPO makes on each batch."""
    samples: int = Field(1024, ge=1, le=4096)
    """How many confidences PPO samples for each answer. They all come from one forward pass."""
    clip: PositiveFloat = 0.2
    """PPO's clip range: how far its probability ratios may move from 1."""
    value_clip: PositiveFloat = 0.2
    """The clip range of the value head: how far its estimate may move within one batch."""
    value_weight: float = Field(0.1, ge=0)
    """The weight of the value loss."""
    value_sees_label: bool = True
    """Whether the value head is told if the answer is right. The policy is never told."""
    kl: float = Field(0.05, ge=0)
    """The initial weight of the penalty on KL divergence from the base model."""
    kl_target: PositiveFloat = 6
    """The KL divergence that the weight `kl` is adapted to reach."""
    entropy: float = Field(1.0, ge=0)
    """An entropy bonus, in units of reward, that keeps the policy from collapsing. The best action is unchanged."""
    level_inputs: bool = True
    """Scale down the strongest directions of LoRA's inputs during training, so that it needs far fewer steps."""
    rank: Literal[8, 16, 32, 64] = 8
    """The rank of the LoRA adapter."""
    layers: PositiveInt | Literal["all"] = 4
    """How many of the top layers LoRA adapts, or `all`. The output of the layers below them is cached."""
    validation_share: float = Field(0.15, gt=0, lt=1)
    """The share of training groups that are held out to choose the best checkpoint."""
    folds: int | None = Field(None, ge=2, le=10, exclude_if=lambda folds: folds is None)
    """Also train this many adapters, each without one fold of the labels, so that the calibrator can read the score."""
    precision: Literal["auto", "float32", "bfloat16", "4bit"] = "auto"
    """The base model's precision. `auto` is `bfloat16` where the hardware has it. `4bit` needs the `4bit` extra."""
    gradient_checkpointing: bool = False
    """Recompute activations in the backward pass, which takes less memory and more time."""
    processes: PositiveInt = 1
    """The number of training processes, one for each GPU, all on one machine."""
    tokens_per_pass: PositiveInt = 512
    """Prompts are packed into sequences of about this many tokens."""
    cache_gb: float = Field(8, ge=0)
    """The most memory, in GB, for caching the lower layers' output. If it needs more, it is recomputed each time."""
    launch: Literal["local", "ray"] = "local"
    """Train on this machine, or as a Ray job that asks for a GPU for each process."""
    ray_address: str | None = None
    """For `launch: ray`, a cluster to train on, in place of `ray.address`."""
    cron: str | None = None
    """When Dagster's daemon trains the experiments in `scheduled`: a cron expression in `nightly.timezone`."""
    scheduled: list[str] = []
    """The experiments that are trained on the `cron` schedule."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, data: Any) -> Any:
        """Fill in the preset's values for the keys that the user has not set."""
        if isinstance(data, dict) and data.get("preset") == "paper":
            return {**PAPER_PRESET, **data}
        return data

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if bool(self.cron) != bool(self.scheduled):
            raise ValueError("cron and scheduled go together. Give both, or neither.")
        return self
