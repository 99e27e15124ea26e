"""The base model with a new LoRA adapter, if it fits in memory."""

from typing import Any

import peft
import psutil
import torch
import transformers

from calibrant._internal.hardware import has_bfloat16
from calibrant.doubt.job import Plan
from calibrant.errors import CalibrantError, first_line


def load_network(plan: Plan, device: torch.device) -> Any:
    transformers.logging.disable_progress_bar()
    halved = plan.precision == "bfloat16" or (plan.precision != "float32" and has_bfloat16(device.type))
    dtype, options = torch.bfloat16 if halved else torch.float32, {"revision": plan.revision, **plan.options}
    try:
        config = transformers.AutoConfig.from_pretrained(plan.model, **options)
        _check_room(config, 0.6 if plan.precision == "4bit" else dtype.itemsize, plan, device)
        if plan.precision == "4bit":
            options["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
            )
        options |= {"dtype": dtype, "device_map": {"": device}, "attn_implementation": "sdpa"}
        network = transformers.AutoModelForCausalLM.from_pretrained(plan.model, **options)
        depth = len(network.get_decoder().layers)
    except (AttributeError, ImportError, OSError, TypeError, ValueError) as error:
        raise CalibrantError(f"Cannot load {plan.model} for training: {first_line(error)}") from error
    if plan.gradient_checkpointing:
        network.gradient_checkpointing_enable({"use_reentrant": False})
        network.disable_input_require_grads()  # or the frozen layers would be differentiated too
    lowest = 0 if plan.layers == "all" else max(depth - plan.layers, 0)
    modules = network.get_decoder().layers[-1].named_modules()
    lora = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=plan.rank,
        lora_alpha=2 * plan.rank,
        target_modules=sorted({name.rpartition(".")[2] for name, each in modules if isinstance(each, torch.nn.Linear)}),
        layers_to_transform=list(range(lowest, depth)),
    )
    torch.manual_seed(plan.seed)
    adapted = peft.get_peft_model(network, lora, revision=plan.revision)
    # transformers checkpoints only in training mode, which is otherwise just dropout: noise in PPO's ratios.
    return adapted.train(plan.gradient_checkpointing)


def _check_room(config: Any, bytes_each: float, plan: Plan, device: torch.device) -> None:
    with torch.device("meta"):
        needed = transformers.AutoModelForCausalLM.from_config(config).num_parameters() * bytes_each
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if needed > free:
        raise CalibrantError(
            f"The weights of {plan.model} take {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} is free. "
            "Set doubt.precision to 4bit, or train on a larger machine."
        )
