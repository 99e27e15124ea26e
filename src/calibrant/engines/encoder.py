"""Sentence embeddings, for finding similar questions."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant._internal.hardware import has_gpu
from calibrant.engines.onnx_network import OnnxNetwork, load_converted
from calibrant.engines.vectors import VectorModel
from calibrant.errors import CalibrantError, first_line

TOKENS_PER_BATCH = 512


class Encoder(VectorModel[str]):
    """A sentence-transformers model that turns texts into unit vectors."""

    KIND = "embeddings"
    TITLE = "Embedding"
    UNIT = "texts"
    PER_COMMIT = 256

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one embedding for each text, of shape (n_texts, n_dimensions)."""
        # Sorting by length puts similar lengths in a batch, which wastes the least on padding.
        return self.vectors(texts, order=len).reshape(len(texts), -1)

    def compute(self, items: Sequence[str]) -> NDArray[Any]:
        """Run the model on the texts, without the cache."""
        return np.asarray(_load(self.name).encode(items, normalize_embeddings=True, show_progress_bar=False))


class _OnnxEncoder:
    def __init__(self, network: OnnxNetwork) -> None:
        self._network = network

    def encode(self, texts: Sequence[str], **_options: Any) -> NDArray[np.float32]:
        return self._network.run([text.strip() for text in texts], TOKENS_PER_BATCH)


@lru_cache(maxsize=8)
def _load(name: str) -> Any:
    """Load the model, and keep it for the life of the process. On a CPU that needs no PyTorch, if it converts."""
    if not has_gpu() and (converted := load_converted("encoder", name)):
        return _OnnxEncoder(converted)
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    try:
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise CalibrantError(
            f"Cannot load the encoder {name}: {first_line(error)}\nCheck encoder in calibrant.yaml."
        ) from error
