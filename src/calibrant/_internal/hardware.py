"""Detect what this machine's processors support."""


def has_bfloat16(device: str) -> bool:
    """Whether the device has native bfloat16, which is twice as fast where it is native and far slower where not."""
    import torch

    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
