"""Faster matrix products for decoding on an x86 CPU."""

import platform

import torch

# These are only ever called, in every architecture. Other layers' weights may be read directly.
PROJECTIONS = {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj", "lm_head"}


class PackedLinear(torch.nn.Module):
    """oneDNN, with the weights laid out once as it wants them. On a few rows it is twice as fast as the default."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), None)
        self.bias = linear.bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
        return outputs


def pack_projections(network: torch.nn.Module) -> None:
    has_onednn = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    if not (has_onednn and platform.machine().lower() in ("x86_64", "amd64")):
        return
    for name in [name for name, _ in network.named_modules() if name.rpartition(".")[2] in PROJECTIONS]:
        layer = network.get_submodule(name)
        if type(layer) is torch.nn.Linear and (layer.weight.device.type, layer.weight.dtype) == ("cpu", torch.float32):
            network.set_submodule(name, PackedLinear(layer))
