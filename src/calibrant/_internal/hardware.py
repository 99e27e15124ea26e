"""What this machine is good at."""


def has_bfloat16(device: str) -> bool:
    """Half precision is twice as fast where the hardware has it, and far slower where it has not."""
    import torch

    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
