"""Estimate the memory that a local model needs from its config alone, before any weights are downloaded."""

from dataclasses import dataclass
from typing import Any

import torch
import transformers

GIB = 2**30
RUNTIME_BYTES = 2 * GIB  # on each GPU: CUDA itself, and one pass's activations and logits
BYTES_PER_4BIT_WEIGHT = 0.6  # half a byte, and its scales
BITS_BY_METHOD = {"mxfp4": 4, "fp8": 8, "fbgemm_fp8": 8}
# What one layer keeps for the backward pass, for each token, as multiples of its two widths.
KEPT_PER_HIDDEN_UNIT, KEPT_PER_INTERMEDIATE_UNIT = 24, 5


@dataclass(frozen=True)
class Shape:
    """The sizes of a network that decide its memory."""

    embedding_weights: int  # which are never quantised
    other_weights: int
    stored_bytes: int  # for each weight, in the checkpoint's own precision
    quantised_bits: int | None
    layers: int
    cached_per_token: int  # keys and values, over all layers
    hidden_size: int
    intermediate_size: int

    @classmethod
    def of(cls, config: Any) -> "Shape":
        with torch.device("meta"):
            network = transformers.AutoModelForCausalLM.from_config(config)
        tables = {network.get_input_embeddings().weight, network.get_output_embeddings().weight}
        embedding_weights = sum(table.numel() for table in tables)
        text = config.get_text_config()
        layers = transformers.DynamicCache(config=config).layers
        n_caching = sum(isinstance(layer, transformers.DynamicLayer) for layer in layers)
        heads = getattr(text, "num_attention_heads", 1)
        head_size = getattr(text, "head_dim", None) or text.hidden_size // heads
        quantisation = getattr(config, "quantization_config", None) or {}
        return cls(
            embedding_weights=embedding_weights,
            other_weights=network.num_parameters() - embedding_weights,
            stored_bytes=(config.dtype or torch.float32).itemsize,
            quantised_bits=_bits(quantisation),
            layers=text.num_hidden_layers,
            cached_per_token=2 * n_caching * (getattr(text, "num_key_value_heads", None) or heads) * head_size,
            hidden_size=text.hidden_size,
            intermediate_size=getattr(text, "intermediate_size", None) or 4 * text.hidden_size,
        )

    def weights(self, bytes_per_value: int, in_4bit: bool = False) -> float:
        bits = 4 if in_4bit else self.quantised_bits
        bytes_per_weight = BYTES_PER_4BIT_WEIGHT * bits / 4 if bits else bytes_per_value
        return self.embedding_weights * bytes_per_value + self.other_weights * bytes_per_weight

    def cache(self, bytes_per_value: int, tokens: int) -> float:
        """The keys and values of so many tokens. A sliding window needs less."""
        return self.cached_per_token * bytes_per_value * tokens

    def activations(self, bytes_per_value: int, tokens: int, trained_layers: int, is_checkpointed: bool) -> float:
        """What training keeps of a batch for its backward pass."""
        per_layer = KEPT_PER_HIDDEN_UNIT * self.hidden_size + KEPT_PER_INTERMEDIATE_UNIT * self.intermediate_size
        kept = per_layer + trained_layers * self.hidden_size if is_checkpointed else per_layer * trained_layers
        return kept * bytes_per_value * tokens


def _bits(quantisation: dict[str, Any]) -> int | None:
    """Return the bits of a quantised checkpoint's weights. Each method has its own place for that."""
    groups = list((quantisation.get("config_groups") or {}).values())
    stated = (
        quantisation.get("bits"),
        groups[0]["weights"]["num_bits"] if groups else None,
        *(bits for bits in (4, 8) if quantisation.get(f"load_in_{bits}bit")),
        BITS_BY_METHOD.get(quantisation.get("quant_method", "")),
    )
    return next(filter(None, stated), None)
