"""Whether one text entails another."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant._internal.hardware import has_bfloat16
from calibrant.engines.vectors import VectorModel
from calibrant.errors import CalibrantError, first_line

RELATIONS = ("entailment", "neutral", "contradiction")
TOKENS_PER_BATCH = 1024  # on a CPU, larger batches fall out of its caches
LONGEST_PAIR = 512

Pair = tuple[str, str]  # premise and hypothesis


class NliModel(VectorModel[Pair]):
    KIND, TITLE, UNIT, PER_COMMIT = "nli", "Comparing answers", "pairs", 4096

    def relate(self, pairs: Sequence[Pair]) -> NDArray[np.float32]:
        """For each pair, the probabilities of the `RELATIONS`. Each distinct pair is read once."""
        return self.vectors(pairs, order=lambda pair: (len(pair[0] + pair[1]), pair)).reshape(-1, len(RELATIONS))

    def compute(self, items: Sequence[Pair]) -> NDArray[Any]:
        return np.asarray(_load(self.name).relate(items))


class _Model:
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
        places = {label.lower(): place for place, label in self._network.config.id2label.items()}
        if set(places) != set(RELATIONS):
            raise ValueError(f"its labels are {', '.join(places)}, and not {', '.join(RELATIONS)}")
        self._order = [places[relation] for relation in RELATIONS]

    def relate(self, pairs: Sequence[Pair]) -> NDArray[np.float32]:
        import torch

        encoded = self._tokenizer(*map(list, zip(*pairs, strict=True)), truncation=True, max_length=LONGEST_PAIR)
        lengths = [len(tokens) for tokens in encoded["input_ids"]]
        waiting = sorted(range(len(pairs)), key=lengths.__getitem__, reverse=True)
        found = np.empty((len(pairs), len(RELATIONS)), np.float32)
        while waiting:
            size = TOKENS_PER_BATCH * (1 if self._device == "cpu" else 16) // lengths[waiting[0]]
            batch, waiting = waiting[:size], waiting[size:]
            inputs = self._tokenizer.pad(
                {key: [rows[at] for at in batch] for key, rows in encoded.items()}, return_tensors="pt"
            )
            with torch.inference_mode():
                logits = self._network(**inputs.to(self._device)).logits
            found[batch] = logits.float().softmax(1)[:, self._order].cpu().numpy()
        return found


@lru_cache(maxsize=1)
def _load(name: str) -> Any:
    try:
        return _Model(name)
    except (OSError, ValueError) as error:
        raise CalibrantError(
            f"Cannot load the NLI model {name}: {first_line(error)}\nCheck nli in calibrant.yaml."
        ) from error
