import re

import pytest
import transformers

from calibrant.config import Doubt, Model
from calibrant.steps.memory import describe_memory
from support.data import doublings

LLAMA_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128_256,
    "dtype": "bfloat16",
}


@pytest.fixture
def llama(tmp_path):
    """Only its config, so anything that loads weights fails."""
    transformers.LlamaConfig(**LLAMA_8B).save_pretrained(tmp_path / "llama")
    return str(tmp_path / "llama")


@pytest.mark.parametrize(
    ("cards", "model", "doubt", "expected"),
    [
        ([24], {"engine": "vllm"}, None, "19 GiB on a GPU, of which 15.0 are its weights. That fits"),
        # Its whole context takes 16 GiB of cache.
        ([24], {"engine": "vllm", "max_model_len": 131_072}, None, "37 GiB.*will not fit.* 24. Lower max_model_len"),
        ([16], {"engine": "vllm"}, None, "Raise tensor_parallel_size"),
        ([16, 16], {"engine": "vllm", "tensor_parallel_size": 2}, None, "each of 2 GPUs, of which 7.5.*fits"),
        ([16], {"engine": "vllm", "tensor_parallel_size": 2}, None, "has only 1"),
        ([24], {"batch_size": 256}, None, "Lower batch_size"),
        ([16], {}, {}, "Set doubt.precision to 4bit"),
        ([24], {}, {"layers": "all"}, "turn on gradient_checkpointing"),
        ([16], {}, {"layers": "all", "precision": "4bit", "gradient_checkpointing": True}, "5.9 are its weights.*fits"),
    ],
)
def test_the_estimate_says_whether_it_fits_and_what_to_change(llama, monkeypatch, cards, model, doubt, expected):
    monkeypatch.setattr("calibrant.steps.memory.gpu_sizes", lambda: [size * 2**30 for size in cards])
    assert re.search(expected, describe_memory(Model(model=llama, **model), None if doubt is None else Doubt(**doubt)))


def test_a_quantised_checkpoint_counts_by_its_bits(tmp_path):
    transformers.LlamaConfig(**LLAMA_8B, quantization_config={"quant_method": "awq", "bits": 4}).save_pretrained(
        tmp_path
    )
    assert "5.9 are its weights" in describe_memory(Model(model=str(tmp_path)))


def test_the_dry_runs_say_it_and_load_nothing(project, llama):
    doublings(5).write_csv("sums.csv")
    models = {"llama": {"model": llama, "engine": "vllm"}, "lost": {"model": str(project.root)}}
    project.configure(models=models, datasets={"sums": {"path": "sums.csv"}})
    outcome = project.call("run", "--dry-run")
    assert (outcome.code, outcome.err.count("15.0 are its weights"), "is not known" in outcome.err) == (0, 1, True)
    outcome = project.call("train", "sums__llama", "--dry-run")
    assert (outcome.code, outcome.err.startswith(f"Training {llama} needs about")) == (0, True)
