"""Natural language inference (NLI): the probability that one text entails or contradicts another."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant._internal.hardware import has_gpu
from calibrant._internal.hashing import digest
from calibrant.config import Precision, default_precision
from calibrant.engines.language import is_not_english
from calibrant.engines.onnx_network import ModelFiles, NotForOnnxError, OnnxNetwork, load_in_float32
from calibrant.engines.vectors import VectorModel
from calibrant.errors import CalibrantError, first_line

logger = logging.getLogger(__name__)

RELATIONS = ("entailment", "neutral", "contradiction")
TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 16 * 1024}  # a larger batch would not fit in a CPU's caches
MAX_PAIR_TOKENS = 512
MIN_PAIRS_TO_FORECAST, TIMED_PAIRS = 1000, 32
INT8_TOLERANCE = 0.03  # the mean difference in the trial pairs' probabilities. Eight bits ruin some models
TRIAL_TEXTS = [
    "The bridge opened in 1932.",
    "The bridge was never opened.",
    "Traffic first crossed the bridge in the early thirties, after eight years of work.",
    "Wer hat die Brücke gebaut? 这座桥很长。",
    "The ferry, which had carried workers across the harbour, was sold when the bridge opened. " * 40,
]
TRIAL_PAIRS = [(premise, hypothesis) for premise in TRIAL_TEXTS for hypothesis in TRIAL_TEXTS[:3]]

Pair = tuple[str, str]  # premise and hypothesis


@dataclass(frozen=True)
class NliModel(VectorModel[Pair]):
    """An NLI model whose results are cached.

    Its precision changes its numbers, so that follows from the settings and never from the machine.
    """

    precision: Precision | None = None  # by default the model's own
    multilingual: str | None = None  # the name of another model, which reads the pairs that are not English

    KIND = "nli"
    TITLE = "Comparing answers"
    UNIT = "pairs"
    PER_COMMIT = 512

    def relate(self, pairs: Sequence[Pair]) -> NDArray[np.float32]:
        """Return the probabilities of the `RELATIONS`, of shape (n_pairs, 3). Each distinct pair is computed once."""
        is_foreign = np.array([bool(self.multilingual) and is_not_english(" ".join(pair)) for pair in pairs], bool)
        probabilities = np.empty((len(pairs), len(RELATIONS)), np.float32)
        probabilities[~is_foreign] = self._relate(list(compress(pairs, ~is_foreign)))
        if self.multilingual and is_foreign.any():
            _say_which_reads(self.multilingual)
            other = replace(self, name=self.multilingual, precision="float32")
            probabilities[is_foreign] = other._relate(list(compress(pairs, is_foreign)))
        return probabilities

    def _relate(self, pairs: Sequence[Pair]) -> NDArray[np.float32]:
        return self.vectors(pairs, order=lambda pair: (len(pair[0] + pair[1]), pair)).reshape(-1, len(RELATIONS))

    def compute(self, items: Sequence[Pair]) -> NDArray[Any]:
        """Run the model on the pairs, without the cache."""
        return np.asarray((_load if self.is_int8 else _load_float32)(self.name).relate(items))

    @property
    def is_int8(self) -> bool:
        return (self.precision or default_precision(self.name)) == "int8"

    @property
    def _space(self) -> str:
        return f"{self.KIND}/{digest([self.name, 'int8' if self.is_int8 else 'float32'])}"


@cache
def _say_which_reads(name: str) -> None:
    logger.warning("Some texts are not English, so the multilingual NLI model %s reads those.", name)


def say_expected_time(model: NliModel, pairs: Sequence[Pair], remedy: str, count: int | None = None) -> None:
    """Time a few of the pairs, and tell the user if all of them, or `count` like them, will take over a minute."""
    count = len(pairs) if count is None else count
    if count < MIN_PAIRS_TO_FORECAST or not pairs:
        return
    first, *timed = pairs[:: max(len(pairs) // TIMED_PAIRS, 1)]
    model.relate([first])  # so that loading the model is not timed
    start = time.perf_counter()
    model.relate(timed)
    minutes = (time.perf_counter() - start) / max(len(timed), 1) * count / 60
    if minutes >= 1:
        if has_gpu() and model.is_int8:
            remedy = f"To run it on the GPU, set nli_precision: float32. {remedy}"
        logger.warning("The NLI model needs about %.0f min for %s pairs of texts. %s", minutes, f"{count:,}", remedy)


class _OnnxCrossEncoder:
    """A sequence classifier whose labels are the `RELATIONS`, on a CPU."""

    def __init__(self, name: str, in_int8: bool = False) -> None:
        files = ModelFiles(name)
        self._relation_ids = _relation_ids(files.config.get("id2label", {0: "unnamed"}))
        self._network = OnnxNetwork(files, MAX_PAIR_TOKENS, classifies=True, in_int8=in_int8)

    def relate(self, pairs: Sequence[Pair]) -> NDArray[np.float32]:
        from scipy.special import softmax

        return self._network.run(pairs, partial(softmax, axis=1))[:, self._relation_ids]


class _CrossEncoder:
    """The same in PyTorch, for a GPU, or for a model that cannot run in ONNX.

    It runs in float32. In bfloat16, a pair's result would depend on the other pairs of its batch.
    """

    def __init__(self, name: str) -> None:
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._network = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype="float32").to(
            self._device
        )
        self._relation_ids = _relation_ids(self._network.config.id2label)

    def relate(self, pairs: Sequence[Pair]) -> NDArray[np.float32]:
        """Return the probabilities of the `RELATIONS` for each pair. Pairs of similar length are batched together."""
        import torch

        premises = [premise for premise, _ in pairs]
        hypotheses = [hypothesis for _, hypothesis in pairs]
        encoded = self._tokenizer(premises, hypotheses, truncation=True, max_length=MAX_PAIR_TOKENS)
        lengths = [len(tokens) for tokens in encoded["input_ids"]]
        pending = sorted(range(len(pairs)), key=lambda index: lengths[index], reverse=True)
        probabilities = np.empty((len(pairs), len(RELATIONS)), np.float32)
        while pending:
            batch_size = TOKENS_PER_BATCH[self._device] // lengths[pending[0]]
            batch, pending = pending[:batch_size], pending[batch_size:]
            unpadded = {key: [rows[index] for index in batch] for key, rows in encoded.items()}
            inputs = self._tokenizer.pad(unpadded, return_tensors="pt")
            with torch.inference_mode():
                logits = self._network(**inputs.to(self._device)).logits
            probabilities[batch] = logits.float().softmax(1)[:, self._relation_ids].cpu().numpy()
        return probabilities


def _relation_ids(labels: Mapping[Any, str]) -> list[int]:
    """Return the position of each of the `RELATIONS` among a model's labels. Models differ in their order."""
    label_ids = {label.lower(): int(label_id) for label_id, label in labels.items()}
    if set(label_ids) != set(RELATIONS):
        raise ValueError(f"its labels are {', '.join(label_ids)}, and not {', '.join(RELATIONS)}")
    return [label_ids[relation] for relation in RELATIONS]


@lru_cache(maxsize=1)
def _load(name: str) -> Any:
    """Load the model in int8, and keep it for the life of the process. Only ONNX on a CPU gives those numbers."""
    try:
        with _naming(name):
            model = _OnnxCrossEncoder(name, in_int8=True)
        if default_precision(name) != "int8":
            differences = abs(model.relate(TRIAL_PAIRS) - _OnnxCrossEncoder(name).relate(TRIAL_PAIRS))
            if differences.max(axis=1).mean() > INT8_TOLERANCE:
                raise NotForOnnxError("that changes its results too much")
    except NotForOnnxError as reason:
        raise CalibrantError(
            f"Calibrant cannot run {name} in int8, because {reason}. Any other precision gives other numbers, so set "
            "nli_precision: float32 and fit again."
        ) from reason
    return model


@lru_cache(maxsize=2)
def _load_float32(name: str) -> Any:
    with _naming(name):
        return load_in_float32(name, _OnnxCrossEncoder, _CrossEncoder)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise CalibrantError(
            f"Cannot load the NLI model {name}: {first_line(error)}\nCheck nli and multilingual_nli in calibrant.yaml."
        ) from error
