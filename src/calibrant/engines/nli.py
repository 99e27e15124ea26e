"""Natural language inference (NLI): the probability that one text entails or contradicts another."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant._internal.hardware import has_bfloat16
from calibrant.engines.vectors import VectorModel
from calibrant.errors import CalibrantError, first_line

RELATIONS = ("entailment", "neutral", "contradiction")
TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 16 * 1024}  # a larger batch would not fit in a CPU's caches
MAX_PAIR_TOKENS = 512

Pair = tuple[str, str]  # premise and hypothesis


class NliModel(VectorModel[Pair]):
    """An NLI model whose results are cached."""

    KIND = "nli"
    TITLE = "Comparing answers"
    UNIT = "pairs"
    PER_COMMIT = 4096

    def relate(self, pairs: Sequence[Pair]) -> NDArray[np.float32]:
        """Return the probabilities of the `RELATIONS`, of shape (n_pairs, 3). Each distinct pair is computed once."""
        probabilities = self.vectors(pairs, order=lambda pair: (len(pair[0] + pair[1]), pair))
        return probabilities.reshape(-1, len(RELATIONS))

    def compute(self, items: Sequence[Pair]) -> NDArray[Any]:
        """Run the model on the pairs, without the cache."""
        return np.asarray(_load(self.name).relate(items))


class _CrossEncoder:
    """A loaded Hugging Face sequence classifier whose labels are the `RELATIONS`."""

    def __init__(self, name: str) -> None:
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._network = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, dtype="bfloat16" if has_bfloat16(self._device) else "float32"
        ).to(self._device)
        # Models differ in the order of their labels.
        label_ids = {label.lower(): label_id for label_id, label in self._network.config.id2label.items()}
        if set(label_ids) != set(RELATIONS):
            raise ValueError(f"its labels are {', '.join(label_ids)}, and not {', '.join(RELATIONS)}")
        self._relation_ids = [label_ids[relation] for relation in RELATIONS]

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


@lru_cache(maxsize=1)
def _load(name: str) -> Any:
    """Load the model, and keep it for the life of the process."""
    try:
        return _CrossEncoder(name)
    except (OSError, ValueError) as error:
        raise CalibrantError(
            f"Cannot load the NLI model {name}: {first_line(error)}\nCheck nli in calibrant.yaml."
        ) from error
