"""The keys of calibrant.yaml, as validated models."""

from pydantic import Field

from calibrant.config.calibration import Calibration, Decisions, Nightly, Recency, Sampling
from calibrant.config.datasets import UNANSWERABLE, Dataset, Judge, JudgeKind, Kind, Score, Task
from calibrant.config.doubt import Doubt
from calibrant.config.hedging import Hedging, Strategy
from calibrant.config.models import Budget, Model, Ray
from calibrant.config.section import Section

__all__ = [
    "UNANSWERABLE", "Budget", "Calibration", "Dataset", "Decisions", "Doubt", "Hedging", "Judge", "JudgeKind",
    "Kind", "Model", "Ray", "Recency", "Sampling", "Score", "Section", "Settings", "Strategy", "Task",
]  # fmt: skip


class Settings(Section):
    """The top level of the file."""

    models: dict[str, Model] = {}
    """The models, by a name of your choice."""
    datasets: dict[str, Dataset] = {}
    """The datasets, by a name of your choice."""
    methods: list[str] = ["log_probability", "stated", "self_consistency"]
    """Confidence methods for the answers that a model gives here."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence-transformers model that finds similar questions."""
    nli: str = "cross-encoder/nli-deberta-v3-xsmall"
    """The model that tells whether one answer entails another."""
    ray: Ray = Ray()
    """Where local models run."""
    budget: Budget = Budget()
    """The most that one command or one night may spend."""
    sampling: Sampling = Sampling()
    """What the costlier methods ask for."""
    calibration: Calibration = Calibration()
    """How the calibrator is fitted."""
    decisions: Decisions = Decisions()
    """When to answer, and when to escalate."""
    recency: Recency = Recency()
    """How much more recent rows count. By default all count alike."""
    nightly: Nightly = Nightly()
    """The schedule, the promotion gate and the alarms."""
    doubt: Doubt = Doubt()
    """How `calibrant train` trains."""
    hedging: Hedging = Hedging()
    """How `calibrant hedge` words answers."""
    test_share: float = Field(0.3, ge=0, lt=1)
    """The share of groups kept for testing, where a file has no `split`."""
    max_failed_share: float = Field(0.2, ge=0, le=1)
    """A run stops when more of its model calls than this have failed."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the folds, the trees and the bootstrap."""

    def resolve_model(self, model: Model | str) -> Model:
        return self.models[model] if isinstance(model, str) else model
