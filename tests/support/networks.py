"""Tiny networks of today's architectures, with random weights and a real tokenizer."""

import torch
import transformers

from support.data import TINY_MODEL

SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "initializer_range": 0.2,
    "pad_token_id": None,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
WINDOW = {"sliding_window": 6}  # shorter than the tests' prompts
ALTERNATING = {"layer_types": ["sliding_attention", "full_attention"] * 2, **WINDOW}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 4, "num_attention_heads": 1}
ARCHITECTURES = {
    "llama": {},
    "qwen3": {},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"] * 2,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
    },
    "mistral": WINDOW,
    "gemma2": {"attn_logit_softcapping": 2.0},
    "gemma3_text": ALTERNATING,
    "gemma3": {},  # with its vision tower
    "gemma4_text": {
        **ALTERNATING,
        "sliding_window": 512,
        "num_kv_shared_layers": 2,
        "global_head_dim": 16,
        "hidden_size_per_layer_input": 8,
    },
    "phi": {},
    "phi3": {},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2},
}


def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(TINY_MODEL)


def save_network(folder, architecture, vocabulary_size=49_160):
    sizes = {**SIZES, **ARCHITECTURES[architecture], "vocab_size": vocabulary_size}
    if architecture == "gemma4_text":
        sizes["vocab_size_per_layer_input"] = vocabulary_size
    if architecture == "gemma3":
        sizes = {"text_config": sizes, "vision_config": VISION}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **sizes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)
