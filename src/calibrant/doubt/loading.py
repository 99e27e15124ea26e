"""Load the base model for training, and add a new LoRA adapter to it."""

from typing import Any

import peft
import psutil
import torch
import transformers

from calibrant._internal.hardware import has_bfloat16
from calibrant.doubt.job import Plan
from calibrant.errors import CalibrantError, first_line

BYTES_PER_4BIT_WEIGHT = 0.6  # half a byte, and some overhead


def load_network(plan: Plan, device: torch.device) -> Any:
    """Return the plan's model with a new LoRA adapter on every linear module of its top `plan.layers` layers."""
    transformers.logging.disable_progress_bar()
    use_bfloat16 = plan.precision == "bfloat16" or (plan.precision != "float32" and has_bfloat16(device.type))
    dtype = torch.bfloat16 if use_bfloat16 else torch.float32
    bytes_per_weight = BYTES_PER_4BIT_WEIGHT if plan.precision == "4bit" else dtype.itemsize
    options = {"revision": plan.revision, **plan.options}
    try:
        config = transformers.AutoConfig.from_pretrained(plan.model, **options)
        _check_memory(config, bytes_per_weight, plan, device)
        if plan.precision == "4bit":
            options["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
            )
        options |= {"dtype": dtype, "device_map": {"": device}, "attn_implementation": "sdpa"}
        network = transformers.AutoModelForCausalLM.from_pretrained(plan.model, **options)
        n_layers = len(network.get_decoder().layers)
    except (AttributeError, ImportError, OSError, TypeError, ValueError) as error:
        raise CalibrantError(f"Cannot load {plan.model} for training: {first_line(error)}") from error
    if plan.gradient_checkpointing:
        network.gradient_checkpointing_enable({"use_reentrant": False})
        network.disable_input_require_grads()  # or the frozen layers would be differentiated too
    first_adapted_layer = 0 if plan.layers == "all" else max(n_layers - plan.layers, 0)
    modules = network.get_decoder().layers[-1].named_modules()
    linear_names = {name.rpartition(".")[2] for name, module in modules if isinstance(module, torch.nn.Linear)}
    lora = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=plan.rank,
        lora_alpha=2 * plan.rank,
        target_modules=sorted(linear_names),
        layers_to_transform=list(range(first_adapted_layer, n_layers)),
    )
    torch.manual_seed(plan.seed)
    adapted = peft.get_peft_model(network, lora, revision=plan.revision)
    # Training mode turns on dropout, which adds noise to PPO's ratios. It is used only if gradient checkpointing
    # is on, because transformers does not checkpoint without it.
    return adapted.train(plan.gradient_checkpointing)


def _check_memory(config: Any, bytes_per_weight: float, plan: Plan, device: torch.device) -> None:
    """Raise `CalibrantError` before loading if the weights alone would not fit in the device's free memory."""
    with torch.device("meta"):
        needed = transformers.AutoModelForCausalLM.from_config(config).num_parameters() * bytes_per_weight
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if needed > free:
        raise CalibrantError(
            f"The weights of {plan.model} take {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} is free. "
            "Set doubt.precision to 4bit, or train on a larger machine."
        )
