"""The settings of calibrant.yaml, as pydantic models.

The docstring under each field becomes its line in the configuration reference, so it must fit on one line.
"""

import glob
from typing import Any

from pydantic import Field, field_validator

from calibrant._internal.urls import is_url
from calibrant.config.calibration import Calibration, Decisions, Nightly, Recency, Sampling
from calibrant.config.cascades import Cascade
from calibrant.config.datasets import (
    UNANSWERABLE,
    Claims,
    Dataset,
    Judge,
    JudgeKind,
    Score,
    Task,
)
from calibrant.config.doubt import Doubt
from calibrant.config.hedging import Hedging, Strategy
from calibrant.config.models import (
    DEFAULT_MULTILINGUAL_NLI,
    DEFAULT_NLI,
    Budget,
    Model,
    Precision,
    Ray,
    default_precision,
)
from calibrant.config.section import Location, Section

__all__ = [
    "UNANSWERABLE", "Budget", "Calibration", "Claims", "Dataset", "Decisions", "Doubt", "Hedging",
    "Judge", "JudgeKind", "Model", "Precision", "Ray", "Recency", "Sampling", "Score", "Section", "Settings",
    "Strategy", "Task", "default_precision",
]  # fmt: skip

DEFAULT_WAREHOUSE = "warehouse"
GATEWAY_LOGS = "served"


class Settings(Section):
    """The top level of calibrant.yaml."""

    models: dict[str, Model] = {}
    """The models, by a name of your choice."""
    datasets: dict[str, Dataset] = {}
    """The datasets, by a name of your choice."""
    cascades: dict[str, Cascade] = {}
    """[Cascades](several_models.md#cascades) of experiments, by a name of your choice."""
    methods: list[str] = ["log_probability", "stated", "self_consistency"]
    """The confidence methods that score the answers which Calibrant asks a model for."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence-transformers model that embeds questions, so that similar ones can be found."""
    nli: str = DEFAULT_NLI
    """The natural language inference (NLI) model, which tells whether one answer entails another."""
    nli_precision: Precision | None = None
    """`int8` runs on a CPU, and is the default for the default model. `float32` runs on a GPU if there is one."""
    multilingual_nli: str | None = DEFAULT_MULTILINGUAL_NLI
    """The NLI model for texts that are not English. If this is null, or you change only `nli`, that one reads all."""
    ray: Ray = Ray()
    """The Ray cluster that local models run on."""
    budget: Budget = Budget()
    """The most that one command or one nightly run may spend on model calls, and the gateway on a day's extra ones."""
    sampling: Sampling = Sampling()
    """How many samples, and how much reasoning, the costlier methods ask a model for."""
    calibration: Calibration = Calibration()
    """How the calibrator is fitted."""
    decisions: Decisions = Decisions()
    """When to answer automatically, and when to escalate to a person."""
    recency: Recency = Recency()
    """How much more recent rows count in a fit. By default all rows count equally."""
    nightly: Nightly = Nightly()
    """The nightly run's schedule, its promotion gate and its drift alarms."""
    doubt: Doubt = Doubt()
    """How `calibrant train` trains a model to state its confidence."""
    hedging: Hedging = Hedging()
    """How `calibrant hedge` rewrites answers to sound as sure as they are."""
    test_share: float = Field(0.3, ge=0, lt=1)
    """The share of groups that go to the test split, where a file has no `split` column."""
    max_failed_share: float = Field(0.2, ge=0, le=1)
    """A run stops when more than this share of its model calls have failed."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The random seed for the cross-validation folds, the tree models and the bootstrap."""
    warehouse: str = Field(DEFAULT_WAREHOUSE, min_length=1)
    """The folder for the tables, calibrators and cache, relative to the project. It may be on a shared volume."""
    publish: Location | None = Field(None, min_length=1)
    """A [URL](storage.md#publishing) or a folder to which each run copies its tables and its champion."""

    @field_validator("datasets", mode="before")
    @classmethod
    def _place_gateways(cls, datasets: Any) -> Any:
        """Give a gateway's dataset a folder to log to, and that as its path."""
        if not isinstance(datasets, dict):
            return datasets
        placed = dict(datasets)
        for name, entry in datasets.items():
            gateway = entry.get("gateway") if isinstance(entry, dict) else None
            if gateway.get("model") if isinstance(gateway, dict) else gateway:
                folder = entry.get("log_served") or f"{GATEWAY_LOGS}/{name}"
                path = entry.get("path") or f"{glob.escape(str(folder))}/*.jsonl"
                placed[name] = {**entry, "log_served": folder, "path": path}
        return placed

    @field_validator("warehouse")
    @classmethod
    def _check_is_folder(cls, warehouse: str) -> str:
        if is_url(warehouse):
            raise ValueError("it must be a folder, since runs lock and rename its files. For a URL, set publish.")
        return warehouse

    @property
    def nli_precision_in_use(self) -> Precision:
        """The precision that is set, or else the NLI model's default."""
        return self.nli_precision or default_precision(self.nli)

    @property
    def nli_for_other_languages(self) -> str | None:
        """Whoever chose another `nli` may have chosen it for their language."""
        is_wanted = self.nli == DEFAULT_NLI or "multilingual_nli" in self.model_fields_set
        return self.multilingual_nli if is_wanted else None

    def resolve_model(self, model: Model | str) -> Model:
        """Return the model for a setting that holds either a name from `models` or a model written out in place."""
        return self.models[model] if isinstance(model, str) else model
