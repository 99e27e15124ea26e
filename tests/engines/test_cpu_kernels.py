"""Packed linear layers, and the fallback for a PyTorch whose private oneDNN ops are gone or have changed."""

from types import SimpleNamespace

import pytest
import torch

from calibrant.engines.cpu_kernels import pack_projections


def reject_arguments(*_arguments):
    raise RuntimeError("the op expects other arguments")


def test_packing_keeps_the_outputs():
    network = torch.nn.ModuleDict({"q_proj": torch.nn.Linear(8, 4)})
    inputs = torch.randn(3, 8)
    with torch.inference_mode():
        expected = network["q_proj"](inputs)
        pack_projections(network)
        torch.testing.assert_close(network["q_proj"](inputs), expected)


@pytest.mark.parametrize(
    "ops",
    [
        {},
        {"_reorder_linear_weight": lambda weight, _: weight},
        {"_reorder_linear_weight": lambda weight, _: weight, "_linear_pointwise": reject_arguments},
        {
            "_reorder_linear_weight": lambda weight, _: weight,
            "_linear_pointwise": lambda rows, weight, *_: rows @ weight,
        },
    ],
    ids=["both missing", "one missing", "another signature", "another result"],
)
def test_the_plain_layers_stay_without_working_ops(ops, monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace(**ops))
    layer = torch.nn.Linear(8, 4)
    network = torch.nn.ModuleDict({"q_proj": layer})
    pack_projections(network)
    assert network["q_proj"] is layer
