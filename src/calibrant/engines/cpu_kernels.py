"""Faster linear layers for decoding on an x86 CPU, through PyTorch's private oneDNN ops where those work."""

import platform

import torch

# Only layers with these names are replaced. Every architecture just calls them, but may read other layers' weights.
PROJECTIONS = {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj", "lm_head"}


class PackedLinear(torch.nn.Module):
    """A linear layer whose weights are reordered once for oneDNN. On a few rows it is twice as fast as `nn.Linear`."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), None)
        self.bias = bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # The last three arguments say that no activation function is fused in.
        outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
        return outputs


def pack_projections(network: torch.nn.Module) -> None:
    """Replace the network's float32 CPU projections with `PackedLinear`, or leave them if that cannot run here."""
    if not _can_pack():
        return
    names = [name for name, _ in network.named_modules() if name.rpartition(".")[2] in PROJECTIONS]
    for name in names:
        layer = network.get_submodule(name)
        if type(layer) is torch.nn.Linear and layer.weight.device.type == "cpu" and layer.weight.dtype == torch.float32:
            network.set_submodule(name, PackedLinear(layer.weight, layer.bias))


def _can_pack() -> bool:
    """Return whether `PackedLinear` works here. It is tried once, since any PyTorch release may change its ops."""
    has_onednn = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    if not has_onednn or platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    weight = torch.arange(4, dtype=torch.float32, device="cpu").reshape(2, 2)
    try:
        return torch.equal(PackedLinear(weight, bias=None)(weight), weight @ weight.T)
    except (AttributeError, RuntimeError, TypeError):
        return False
