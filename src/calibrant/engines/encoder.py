"""Sentence embeddings, for finding similar questions."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant.engines.onnx_network import Array, ModelFiles, NotForOnnxError, OnnxNetwork, load_in_float32
from calibrant.engines.vectors import VectorModel
from calibrant.errors import CalibrantError, first_line

TOKENS_PER_BATCH = 512
SETTINGS_FILES = ("modules.json", "*Pooling/config.json", "*sentence_*.json", "tokenizer_config.json")
POOLINGS = {"mean": "mean", "pooling_mode_mean_tokens": "mean", "cls": "cls", "pooling_mode_cls_token": "cls"}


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
    """What sentence-transformers does with a plain encoder: it pools the tokens' states, and scales the result."""

    def __init__(self, name: str) -> None:
        if "/" not in name and not Path(name).is_dir():  # sentence-transformers guesses whose it is
            raise NotForOnnxError(f"its name lacks its owner's, as in sentence-transformers/{name}")
        files = ModelFiles(name, *SETTINGS_FILES)
        longest = files.read("sentence_bert_config.json").get("max_seq_length") or min(
            files.read("tokenizer_config.json").get("model_max_length", sys.maxsize),
            files.config.get("max_position_embeddings", sys.maxsize),
        )
        self._pooling = _pooling(files)
        self._network = OnnxNetwork(files, longest)

    def encode(self, texts: Sequence[str], **_options: Any) -> Array:
        return self._network.run([text.strip() for text in texts], self._pool, TOKENS_PER_BATCH)

    def _pool(self, states: Array) -> Array:
        vectors = states[:, 0] if self._pooling == "cls" else states.mean(axis=1)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _pooling(files: ModelFiles) -> str:
    """Return `mean` or `cls`. Raise if sentence-transformers would do anything more with a text."""
    modules = {module["type"].rpartition(".")[2]: module["path"] for module in files.read("modules.json")}
    if not modules:
        return "mean"
    settings = files.read(f"{modules.get('Pooling')}/config.json")
    # Earlier releases of sentence-transformers saved a flag for each mode.
    mode = settings.get("pooling_mode") or "+".join(key for key in settings if "_mode_" in key and settings[key])
    is_plain = modules.keys() <= {"Transformer", "Pooling", "Normalize"} and str(mode) in POOLINGS
    options = files.read("config_sentence_transformers.json") | files.read("sentence_bert_config.json")
    if not is_plain or any(map(options.get, ("default_prompt_name", "do_lower_case", "truncate_dim"))):
        raise NotForOnnxError("it does more than take the mean or the first of its tokens' states")
    return POOLINGS[mode]


@lru_cache(maxsize=8)
def _load(name: str) -> Any:
    """Load the model, and keep it for the life of the process."""
    try:
        return load_in_float32(name, _OnnxEncoder, _in_pytorch)
    except (OSError, ValueError) as error:
        raise CalibrantError(
            f"Cannot load the encoder {name}: {first_line(error)}\nCheck encoder in calibrant.yaml."
        ) from error


def _in_pytorch(name: str) -> Any:
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()
    return SentenceTransformer(name)
