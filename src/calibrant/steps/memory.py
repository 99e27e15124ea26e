"""Say how much GPU memory a local model or its training needs, and what to change if this machine has too little."""

from typing import NamedTuple

import torch
import transformers

from calibrant.config import Doubt, Model
from calibrant.engines.local import TOKENS_PER_ROW, VLLM_MEMORY_SHARE, batch_size
from calibrant.engines.memory import GIB, RUNTIME_BYTES, Shape
from calibrant.errors import first_line

LEAST_USEFUL_CONTEXT = 4096  # tokens, where vLLM chooses the length itself
TOKENS_PER_TRAINING_PROMPT = 256
BYTES_BY_DTYPE = {"float32": 4, "float16": 2, "bfloat16": 2}


class Need(NamedTuple):
    """The bytes on each GPU, and the settings that would lower them."""

    weights: float
    working: float  # the cache of keys and values, or the activations
    for_weights: str
    for_working: str
    usable_share: float = 1
    gpus: int = 1


def describe_memory(model: Model, doubt: Doubt | None = None, is_on_cluster: bool = False) -> str:
    """Return a sentence or two about answering with the model or, given `doubt`, about training it."""
    try:
        config = transformers.AutoConfig.from_pretrained(
            model.model, revision=model.revision, trust_remote_code=model.options.get("trust_remote_code", False)
        )
        shape = Shape.of(config)
    except (AttributeError, ImportError, KeyError, OSError, TypeError, ValueError) as error:
        return f"The memory that {model.model} needs is not known: {first_line(error)}"
    cards = [] if is_on_cluster else gpu_sizes()
    need = _to_train(shape, doubt) if doubt else _to_answer(shape, model, len(cards))
    least, total = ((need.weights + more + RUNTIME_BYTES) / need.usable_share for more in (0, need.working))
    where = f" on each of {need.gpus} GPUs" if need.gpus > 1 else " on a GPU"
    subject = f"Training {model.model}" if doubt else model.model
    estimate = f"{subject} needs about {total / GIB:.0f} GiB{where}, of which {need.weights / GIB:.1f} are its weights."
    if not cards:
        return estimate
    if len(cards) < need.gpus:
        return f"{estimate} This machine has only {len(cards)}."
    if total <= min(cards):
        return f"{estimate} That fits in this machine's {min(cards) / GIB:.0f}."
    remedy = need.for_weights if least > min(cards) else need.for_working
    return f"{estimate} That will not fit in this machine's {min(cards) / GIB:.0f}. {remedy}"


def gpu_sizes() -> list[int]:
    return [torch.cuda.get_device_properties(index).total_memory for index in range(torch.cuda.device_count())]


def _to_answer(shape: Shape, model: Model, n_cards: int) -> Need:
    size, gpus = BYTES_BY_DTYPE.get(model.dtype, shape.stored_bytes), model.tensor_parallel_size
    if model.engine == "vllm":
        size = BYTES_BY_DTYPE.get(model.dtype, 2)  # vLLM halves a checkpoint in float32
        tokens, setting = model.max_model_len or LEAST_USEFUL_CONTEXT, "max_model_len"
        share = model.options.get("gpu_memory_utilization", VLLM_MEMORY_SHARE)
    else:
        tokens, setting, share = batch_size(model) * TOKENS_PER_ROW, "batch_size", 1
        gpus = max(gpus, n_cards) if model.workers == 1 else gpus
    larger = "Raise tensor_parallel_size on a machine with more GPUs, or choose a quantised checkpoint."
    return Need(shape.weights(size) / gpus, shape.cache(size, tokens) / gpus, larger, f"Lower {setting}.", share, gpus)


def _to_train(shape: Shape, doubt: Doubt) -> Need:
    size, is_4bit = BYTES_BY_DTYPE.get(doubt.precision, 2), doubt.precision == "4bit"
    layers = shape.layers if doubt.layers == "all" else min(doubt.layers, shape.layers)
    tokens = doubt.batch_size * TOKENS_PER_TRAINING_PROMPT
    return Need(
        weights=shape.weights(size, is_4bit),
        working=shape.activations(size, tokens, layers, doubt.gradient_checkpointing),
        for_weights="Train on a larger GPU." if is_4bit else "Set doubt.precision to 4bit.",
        for_working="Under doubt, lower batch_size or layers, or turn on gradient_checkpointing.",
        gpus=doubt.processes,
    )
