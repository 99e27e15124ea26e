"""How `calibrant train` trains."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from calibrant.config.section import Section

PAPER = {
    "epochs": 2, "batch_size": 8, "learning_rate": 1e-5, "passes": 4, "samples": 1, "value_sees_label": False,
    "entropy": 0, "level_inputs": False, "layers": "all", "precision": "4bit",
}  # fmt: skip


class Doubt(Section):
    """The project's `doubt`: how `calibrant train` teaches a model to state its confidence."""

    preset: Literal["paper"] | None = None
    """The settings of Rewarding Doubt's authors, in place of these defaults."""
    objective: Literal["ppo", "exact"] = "ppo"
    """PPO on sampled confidences, or the expected reward over all of them."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the adapter, the batches and the samples."""
    epochs: PositiveInt = 6
    """Rounds of the training rows."""
    batch_size: PositiveInt = 16
    """Answers in a step, for each process."""
    learning_rate: float = Field(3e-3, gt=0, le=1)
    """At its height. It warms up, and then falls to 0."""
    passes: PositiveInt = 2
    """PPO's updates on each batch."""
    samples: int = Field(64, ge=1, le=4096)
    """Confidences that PPO draws for each answer. They cost no further pass."""
    clip: PositiveFloat = 0.2
    """How far PPO's ratios may move from 1."""
    value_clip: PositiveFloat = 0.2
    """How far a value may move within a batch."""
    value_weight: float = Field(0.1, ge=0)
    """The weight of the value loss."""
    value_sees_label: bool = True
    """Whether the value head knows if the answer is right. The policy never does."""
    kl: float = Field(0.05, ge=0)
    """The first weight of the KL divergence from the base model."""
    kl_target: PositiveFloat = 6
    """The divergence that this weight adapts towards."""
    entropy: float = Field(0.5, ge=0)
    """A bonus, in units of reward, that keeps the policy from collapsing. It leaves the best action as it is."""
    level_inputs: bool = True
    """Scale down the strongest directions of LoRA's inputs while it trains. It then learns in far fewer steps."""
    rank: Literal[8, 16, 32, 64] = 8
    """Of LoRA."""
    layers: PositiveInt | Literal["all"] = 4
    """The top layers that LoRA adapts. The output of those below is cached."""
    validation_share: float = Field(0.15, gt=0, lt=1)
    """The share of training groups that choose the checkpoint."""
    precision: Literal["auto", "float32", "bfloat16", "4bit"] = "auto"
    """Of the base model. `auto` is `bfloat16` where the hardware has it. `4bit` needs the `4bit` extra."""
    gradient_checkpointing: bool = False
    """Less memory, for more time."""
    processes: PositiveInt = 1
    """One for each GPU, on one machine."""
    tokens_per_pass: PositiveInt = 512
    """Prompts are packed into sequences of about this length."""
    cache_gb: float = Field(8, ge=0)
    """If the lower layers' output would take more memory than this, it is computed each time."""
    launch: Literal["local", "ray"] = "local"
    """Train on this machine, or as a Ray job that asks for a GPU for each process."""
    ray_address: str | None = None
    """For `launch: ray`, a cluster to train on, in place of `ray.address`."""
    cron: str | None = None
    """When the daemon trains the experiments in `scheduled`, in the time zone of `nightly`."""
    scheduled: list[str] = []
    """The experiments that it trains."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, data: Any) -> Any:
        return {**PAPER, **data} if isinstance(data, dict) and data.get("preset") == "paper" else data

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.cron) != bool(self.scheduled):
            raise ValueError("cron and scheduled go together. Give both, or neither.")
        return self
