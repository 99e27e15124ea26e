"""Convert an NLI model or an encoder to ONNX, and keep the result only if it agrees with the original.

Usage: python -m calibrant.engines.onnx_export nli|nli_int8|encoder NAME FOLDER
A folder that is left without a network says that the model cannot be converted.
"""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from tokenizers import Tokenizer

from calibrant._internal.files import atomic_write
from calibrant.engines.nli import MAX_PAIR_TOKENS
from calibrant.engines.onnx_network import DETAILS, NETWORK, TOKENIZER, OnnxNetwork

FLOAT_TOLERANCE = 1e-4  # the largest difference in any output
INT8_TOLERANCE = 0.03  # the mean difference in a pair's probabilities. Eight bits ruin some models
TRIAL_TEXTS = [
    "The bridge opened in 1932.",
    "The bridge was never opened.",
    "Traffic first crossed the bridge in the early thirties, after eight years of work.",
    "Wer hat die Brücke gebaut? 这座桥很长。",
    "The ferry, which had carried workers across the harbour, was sold when the bridge opened. " * 40,
]
TRIAL_PAIRS = [(premise, hypothesis) for premise in TRIAL_TEXTS for hypothesis in TRIAL_TEXTS[:3]]


class _Traceable(torch.nn.Module):
    """A network that takes its inputs by position, and gives one tensor."""

    def __init__(self, network: Any, names: Sequence[str], call: Callable[[dict[str, Any]], torch.Tensor]) -> None:
        super().__init__()
        self.network, self._names, self._call = network, names, call

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self._call(dict(zip(self._names, inputs, strict=True)))


def export_nli(name: str, folder: Path, in_int8: bool = False) -> None:
    """Write a network that gives the probability of each label."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype="float32").eval()

    def probabilities(inputs: Any) -> Any:
        return network(**inputs).logits.softmax(1)

    (folder / DETAILS).write_text(json.dumps({"labels": network.config.id2label}), encoding="utf-8")
    with torch.no_grad():
        trials = [
            tokenizer(*pair, truncation=True, max_length=MAX_PAIR_TOKENS, return_tensors="pt") for pair in TRIAL_PAIRS
        ]
        expected = torch.cat([probabilities(inputs) for inputs in trials]).numpy()
    _trim_relative_attention(network)
    is_converted = _convert(network, probabilities, tokenizer, MAX_PAIR_TOKENS, TRIAL_PAIRS, expected, folder)
    if not (is_converted and in_int8):
        return
    # Without `reduce_range`, the sums can overflow on a processor that has no VNNI.
    quantize_dynamic(folder / NETWORK, folder / NETWORK, ["MatMul"], per_channel=True, reduce_range=True)
    if abs(OnnxNetwork(folder).run(TRIAL_PAIRS) - expected).max(axis=1).mean() > INT8_TOLERANCE:
        (folder / NETWORK).unlink()


def export_encoder(name: str, folder: Path) -> None:
    """Write a network that gives a text's unit vector, in full precision, so saved calibrators read it as before."""
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(name, device="cpu").eval()

    def vector(inputs: Any) -> Any:
        features = {**inputs, "attention_mask": torch.ones_like(inputs["input_ids"])}
        return torch.nn.functional.normalize(encoder(features)["sentence_embedding"])

    (folder / DETAILS).write_text("{}")
    texts = [*TRIAL_TEXTS, "The ferry was never sold."]  # as long as another, so that they share a batch
    expected = encoder.encode(texts, normalize_embeddings=True)
    _convert(encoder, vector, encoder.tokenizer, encoder.max_seq_length, texts, expected, folder, batch_tokens=64)


def _trim_relative_attention(network: Any) -> None:
    """Have a DeBERTa compare each token with the relative positions that occur in the text, and not with all 512.

    On a short pair, the others take a quarter of the time. The result is checked like any conversion.
    """
    for layer in network.modules():
        is_plain_v3 = getattr(layer, "share_att_key", False) and set(layer.pos_att_type) == {"c2p", "p2c"}
        if is_plain_v3 and hasattr(layer, "disentangled_attention_bias"):
            layer.disentangled_attention_bias = partial(_relative_attention, layer)


def _relative_attention(layer: Any, queries: Any, keys: Any, distances: Any, embeddings: Any, scale: int) -> Any:
    """Return the content-to-position and position-to-content scores of one text, of shape (heads, tokens, tokens)."""
    span, heads, width = layer.pos_ebd_size, layer.num_attention_heads, layer.attention_head_size
    places = (distances.reshape(distances.shape[-2:]) + span).clamp(0, 2 * span - 1)
    first, last = places[0, -1], places[-1, 0]
    index = (places - first).expand(heads, -1, -1)

    def by_head(projection: Any) -> Any:
        constant = projection(embeddings[: 2 * span]).view(-1, heads, width).permute(1, 2, 0) / (width * scale) ** 0.5
        return constant[:, :, first : last + 1]

    to_position = (queries @ by_head(layer.key_proj)).gather(2, index)
    to_content = (keys @ by_head(layer.query_proj)).transpose(1, 2).gather(1, index)
    return to_position + to_content


def _convert(
    network: Any,
    call: Callable[[Any], Any],
    tokenizer: Any,
    max_tokens: int,
    trials: Any,
    expected: Any,
    folder: Path,
    batch_tokens: int = 0,
) -> bool:
    """Write the network and its tokenizer. Return whether they give what is `expected`, and if not, remove them."""
    example = tokenizer(TRIAL_TEXTS[2], return_tensors="pt")
    names = [name for name in example if name != "attention_mask"]  # nothing is padded
    with suppress(Exception):  # an architecture may fail to convert in any way
        plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        plain.no_padding()
        plain.enable_truncation(max_tokens)
        plain.save(str(folder / TOKENIZER))
        torch.onnx.export(
            _Traceable(network, names, call).eval(),
            tuple(example[name] for name in names),
            folder / NETWORK,
            input_names=names,
            dynamic_axes={name: {0: "texts", 1: "tokens"} for name in names},
            dynamo=False,
        )
        if np.allclose(OnnxNetwork(folder).run(trials, batch_tokens), expected, rtol=0, atol=FLOAT_TOLERANCE):
            return True
    for file in folder.iterdir():
        file.unlink()
    return False


if __name__ == "__main__":
    kind, model_name, target = sys.argv[1:]
    with atomic_write(Path(target)) as draft:
        draft.mkdir()
        if kind == "encoder":
            export_encoder(model_name, draft)
        else:
            export_nli(model_name, draft, in_int8=kind == "nli_int8")
