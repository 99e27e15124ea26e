"""Sentence embeddings, for finding similar questions."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant.engines.vectors import VectorModel
from calibrant.errors import CalibrantError, first_line


class Encoder(VectorModel[str]):
    """Turns texts into unit vectors."""

    KIND, TITLE, UNIT, PER_COMMIT = "embeddings", "Embedding", "texts", 256

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self.vectors(texts, order=len).reshape(len(texts), -1)  # texts of like length waste least on padding

    def compute(self, items: Sequence[str]) -> NDArray[Any]:
        return np.asarray(_load(self.name).encode(items, normalize_embeddings=True, show_progress_bar=False))


@lru_cache(maxsize=1)
def _load(name: str) -> Any:
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    try:
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise CalibrantError(
            f"Cannot load the encoder {name}: {first_line(error)}\nCheck encoder in calibrant.yaml."
        ) from error
