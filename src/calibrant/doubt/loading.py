"""Load the base model for training, and add a new LoRA adapter to it."""

from typing import Any

import peft
import psutil
import torch
import transformers

from calibrant._internal.hardware import has_bfloat16
from calibrant.doubt.job import Plan
from calibrant.engines.memory import GIB, Shape
from calibrant.errors import CalibrantError, first_line


def load_network(plan: Plan, device: torch.device) -> Any:
    """Return the plan's model with a new LoRA adapter on every linear module of its top `plan.layers` layers."""
    transformers.logging.disable_progress_bar()
    use_bfloat16 = plan.precision == "bfloat16" or (plan.precision != "float32" and has_bfloat16(device.type))
    dtype = torch.bfloat16 if use_bfloat16 else torch.float32
    options = {"revision": plan.revision, **plan.options}
    try:
        config = transformers.AutoConfig.from_pretrained(plan.model, **options)
        _check_memory(Shape.of(config), dtype, plan, device)
        if plan.precision == "4bit":
            options["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
            )
        options |= {"dtype": dtype, "device_map": {"": device}}
        network = transformers.AutoModelForCausalLM.from_pretrained(plan.model, **options)
        layers = network.get_decoder().layers
    except AttributeError as error:
        raise CalibrantError(
            f"Training does not know the architecture of {plan.model}, {config.model_type}."
        ) from error
    except (ImportError, OSError, TypeError, ValueError) as error:
        raise CalibrantError(f"Cannot load {plan.model} for training: {first_line(error)}") from error
    if plan.gradient_checkpointing:
        network.gradient_checkpointing_enable({"use_reentrant": False})
        network.disable_input_require_grads()  # or the frozen layers would be differentiated too
    top_layers = layers if plan.layers == "all" else layers[-plan.layers :]
    # By their whole names, since a vision tower has modules of the same short ones.
    adapted_modules = {module for module in top_layers.modules() if isinstance(module, torch.nn.Linear)}
    names = [name for name, module in network.named_modules() if module in adapted_modules]
    lora = peft.LoraConfig(task_type="CAUSAL_LM", r=plan.rank, lora_alpha=2 * plan.rank, target_modules=names)
    torch.manual_seed(plan.seed)
    adapted = peft.get_peft_model(network, lora, revision=plan.revision)
    # Training mode turns on dropout, which adds noise to PPO's ratios. It is used only if gradient checkpointing
    # is on, because transformers does not checkpoint without it.
    return adapted.train(plan.gradient_checkpointing)


def _check_memory(shape: Shape, dtype: torch.dtype, plan: Plan, device: torch.device) -> None:
    """Raise `CalibrantError` before loading if the weights alone would not fit in the device's free memory."""
    needed = shape.weights(dtype.itemsize, in_4bit=plan.precision == "4bit")
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if needed > free:
        raise CalibrantError(
            f"The weights of {plan.model} take {needed / GIB:.1f} GiB of memory, and {free / GIB:.1f} is free. "
            "Set doubt.precision to 4bit, or train on a larger machine."
        )
