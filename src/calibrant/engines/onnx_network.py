"""Run a small Hugging Face network with ONNX Runtime, which is quicker on a CPU than PyTorch and far smaller."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant._internal.files import atomic_write
from calibrant._internal.hardware import has_gpu
from calibrant._internal.hashing import digest
from calibrant.errors import CalibrantError, first_line

logger = logging.getLogger(__name__)

WEIGHTS, TOKENIZER, PUBLISHED_NETWORK = "model.safetensors", "tokenizer.json", "onnx/model.onnx"
INEXACT = {"MatMulScaleFusion", "SkipLayerNormFusion"}  # optimisers that change the results in eight bits

# The models that `onnx_graph` describes, and the settings that it assumes of them.
GRAPH_VERSION = 1  # raise it when that module changes
KNOWN_KINDS = f"a BERT, RoBERTa or DeBERTa v3 with a {WEIGHTS}"
BERT = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
DEBERTA_V3 = {
    "hidden_act": "gelu",
    "pooler_hidden_act": "gelu",
    "share_att_key": True,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "position_buckets": 256,
    "max_position_embeddings": 512,
    "type_vocab_size": 0,
}

Array = NDArray[np.float32]


class NotForOnnxError(Exception):
    """Says why a model cannot run in ONNX, though it may in PyTorch."""


class ModelFiles:
    """The files of a model, which is named by its folder or its name at Hugging Face."""

    def __init__(self, name: str, *further_files: str) -> None:
        self._name = name
        self.folder = self.download(TOKENIZER, WEIGHTS, *further_files)
        self.config: dict[str, Any] = self.read("config.json")

    def download(self, *patterns: str) -> Path:
        """Return a folder with whichever of these files the model has."""
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        if Path(self._name).is_dir():
            return Path(self._name)
        with disable_progress_bars():  # they show even when all is cached
            return Path(snapshot_download(self._name, allow_patterns=["config.json", *patterns]))

    def read(self, file: str) -> Any:
        """Return the content of a JSON file, which is empty if the model has no such file."""
        path = self.folder / file
        return json.loads(path.read_bytes()) if path.is_file() else {}

    @property
    def is_known_kind(self) -> bool:
        config = self.config
        if not (self.folder / WEIGHTS).is_file():
            return False
        if config.get("model_type") == "deberta-v2":
            return DEBERTA_V3.items() <= config.items() and not config.get("conv_kernel_size")
        is_plain = all(config.get(key, value) == value for key, value in BERT.items())
        return is_plain and config.get("model_type") in ("bert", "roberta", "xlm-roberta")


class OnnxNetwork:
    """A network with its tokenizer. It gives each token's last state or, if it `classifies`, a text's logits."""

    def __init__(self, files: ModelFiles, max_tokens: int, classifies: bool = False, in_int8: bool = False) -> None:
        if in_int8 and not files.is_known_kind:
            raise NotForOnnxError(f"it is not {KNOWN_KINDS}")
        self._tokenizer = _tokenizer(files, max_tokens)
        self._session = _session(_built(files, classifies, in_int8) if files.is_known_kind else _published(files))
        self._input_names = [given.name for given in self._session.get_inputs()]

    def run(
        self, items: Sequence[str] | Sequence[tuple[str, str]], finish: Callable[[Array], Array], batch_tokens: int = 0
    ) -> Array:
        """Return a row for each text or pair of texts, which `finish` makes of the network's output for its batch.

        Only those of equal length share a batch, so nothing is padded. In eight bits, a result depends on the rest of
        its batch, so by default each runs alone.
        """
        encodings = [self._tokenizer.encode(*((item,) if isinstance(item, str) else item)) for item in items]
        by_length: dict[int, list[int]] = {}
        for index, encoding in enumerate(encodings):
            by_length.setdefault(len(encoding), []).append(index)
        batches = []
        for length, indices in by_length.items():
            size = max(batch_tokens // length, 1)
            batches += [indices[start : start + size] for start in range(0, len(indices), size)]

        def run_batch(batch: list[int]) -> Array:
            ids = np.array([encodings[index].ids for index in batch], np.int64)
            types = np.array([encodings[index].type_ids for index in batch], np.int64)
            inputs = {"input_ids": ids, "token_type_ids": types, "attention_mask": np.ones_like(ids)}
            return finish(self._session.run(None, {name: inputs[name] for name in self._input_names})[0])

        with ThreadPoolExecutor(_thread_count()) as threads:  # threads that were kept would not survive a fork
            outputs = np.concat(list((threads.map if len(batches) > 1 else map)(run_batch, batches)))
        return outputs[np.argsort(np.concat(batches))]


def load_in_float32(name: str, in_onnx: Callable[[str], Any], in_pytorch: Callable[[str], Any]) -> Any:
    """Load a model in PyTorch if there is a GPU, and else in ONNX. If it cannot run in ONNX, say why."""
    if has_gpu():
        return in_pytorch(name)
    try:
        return in_onnx(name)
    except NotForOnnxError as reason:
        if not find_spec("sentence_transformers"):
            raise CalibrantError(
                f"{name} needs PyTorch, because {reason}, and this light install has none. Install Calibrant with all "
                "its dependencies, or fit the calibrator with the default encoder and NLI model."
            ) from reason
        logger.warning("%s runs in PyTorch, which is slower on a CPU than ONNX, because %s.", name, reason)
    return in_pytorch(name)


def _tokenizer(files: ModelFiles, max_tokens: int) -> Any:
    from tokenizers import Tokenizer, normalizers

    if not (files.folder / TOKENIZER).is_file():
        raise NotForOnnxError(f"it has no {TOKENIZER}")
    tokenizer = Tokenizer.from_file(str(files.folder / TOKENIZER))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    if files.config.get("model_type") == "deberta-v2":  # as in transformers, invisible characters at the end go too
        tokenizer.normalizer = normalizers.Sequence([tokenizer.normalizer, normalizers.Strip(left=False)])
    return tokenizer


def _session(network: Path | bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the texts are spread over the cores instead
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"], disabled_optimizers=INEXACT)
    except Exception as error:  # its errors have no base of their own
        raise NotForOnnxError(f"ONNX Runtime cannot load it ({first_line(error)})") from error


def _published(files: ModelFiles) -> Path:
    """Return the network that the model's makers exported."""
    try:
        path = files.download(f"{PUBLISHED_NETWORK}*") / PUBLISHED_NETWORK
    except OSError as error:
        raise NotForOnnxError(f"its {PUBLISHED_NETWORK} cannot be downloaded ({first_line(error)})") from error
    if not path.is_file():
        raise NotForOnnxError(f"it has no {PUBLISHED_NETWORK}, and is not {KNOWN_KINDS}")
    return path


def _built(files: ModelFiles, classifies: bool, in_int8: bool) -> Path | bytes:
    """Return the network that `onnx_graph` makes of the weights. It is kept beside the downloads, to load quicker."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    weights = (files.folder / WEIGHTS).resolve()
    key = digest([str(weights), weights.stat().st_mtime_ns, files.config, classifies, in_int8, GRAPH_VERSION])
    path = Path(HF_ASSETS_CACHE, "calibrant", f"{key}.onnx")
    if path.is_file():
        return path
    from calibrant.engines.onnx_graph import Graph

    try:
        network: bytes = Graph(files.config, weights, classifies, in_int8).model.SerializeToString()
    except Exception as error:  # a weight may be missing or damaged, or all of them too large for one file
        raise NotForOnnxError(f"its weights cannot be converted ({first_line(error)})") from error
    try:
        with atomic_write(path) as draft:
            draft.write_bytes(network)
    except OSError:  # a service's cache may be read-only
        return network
    return path


def _thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")  # which Ray sets for its workers, and PyTorch obeys too
    return max(int(wanted), 1) if wanted.isdigit() else cores
