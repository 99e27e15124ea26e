"""Detect what this machine's processors support."""

import shutil
from importlib.util import find_spec


def has_gpu() -> bool:
    """Whether PyTorch can use a GPU. Where no driver's tool is installed, it is not even imported."""
    if not (shutil.which("nvidia-smi") or shutil.which("rocm-smi")) or not find_spec("torch"):
        return False
    import torch

    return torch.cuda.is_available()


def has_bfloat16(device: str) -> bool:
    """Whether the device has native bfloat16, which is twice as fast where it is native and far slower where not."""
    import torch

    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
