"""Run a small Hugging Face network with ONNX Runtime, which is quicker on a CPU than PyTorch and needs less memory.

A network is converted once on each machine, by `onnx_export` in a process of its own, and kept beside the downloads.
"""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from calibrant._internal.hashing import digest

logger = logging.getLogger(__name__)

Kind = Literal["nli", "nli_int8", "encoder"]
NETWORK, TOKENIZER, DETAILS = "network.onnx", "tokenizer.json", "details.json"
EXPORT_VERSION = 3  # raise it when the conversion changes


class OnnxNetwork:
    """A converted network with its tokenizer."""

    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the texts are spread over the cores instead
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(folder / NETWORK, options, ["CPUExecutionProvider"])
        self._input_names = [given.name for given in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self.details: dict[str, Any] = json.loads((folder / DETAILS).read_text(encoding="utf-8"))

    def run(self, items: Sequence[str] | Sequence[tuple[str, str]], batch_tokens: int = 0) -> NDArray[np.float32]:
        """Return the network's output for each text or pair of texts.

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
        tokens = ([encodings[index] for index in batch] for batch in batches)
        with ThreadPoolExecutor(_thread_count()) as threads:  # threads that were kept would not survive a fork
            outputs = np.concat(list((threads.map if len(batches) > 1 else map)(self._run_batch, tokens)))
        return outputs[np.argsort(np.concat(batches))]

    def _run_batch(self, encodings: list[Any]) -> NDArray[np.float32]:
        inputs = {
            "input_ids": [each.ids for each in encodings],
            "token_type_ids": [each.type_ids for each in encodings],
        }
        (output,) = self._session.run(None, {name: np.array(inputs[name], np.int64) for name in self._input_names})
        return np.asarray(output, np.float32)


def load_converted(kind: Kind, name: str) -> OnnxNetwork | None:
    """Return the model as an ONNX network, converting it first if need be. None if it cannot be converted."""
    from huggingface_hub import cached_assets_path

    try:
        folder = cached_assets_path("calibrant", kind) / digest([name, _revision(name), EXPORT_VERSION])
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                logger.info("Converting %s to run faster on this CPU. That happens once.", name)
                command = [sys.executable, "-m", "calibrant.engines.onnx_export", kind, name, str(folder)]
                subprocess.run(command, check=True, capture_output=True)
    except (OSError, ValueError, subprocess.CalledProcessError):
        return None  # PyTorch runs it, or else says why it cannot be loaded
    return OnnxNetwork(folder) if (folder / NETWORK).exists() else None


def _revision(name: str) -> list[Any]:
    """Return something that changes when the weights under this name do."""
    from huggingface_hub import hf_hub_download

    if Path(name).is_dir():
        files = sorted(path.resolve() for path in Path(name).rglob("*") if path.is_file())
        return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return [Path(hf_hub_download(name, "config.json")).parent.name]  # a download's folder is named after its commit


def _thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")  # which Ray sets for its workers, and PyTorch obeys too
    return max(int(wanted), 1) if wanted.isdigit() else cores
