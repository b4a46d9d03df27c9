"""Optimisers for training from scratch: Muon on the inner weight matrices, and AdamW on the rest."""

from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from ..errors import InbetweenError


def from_scratch(module: nn.Module, rate: float) -> list[Optimizer]:
    if not hasattr(torch.optim, "Muon"):
        raise InbetweenError("Training a model from scratch needs torch 2.9 or later. Upgrade torch.")
    layers = (layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d))
    inner = [layer.weight for layer in layers if layer.weight.requires_grad and min(layer.weight.shape[:2]) >= 16]
    rest = [value for value in module.parameters() if value.requires_grad and all(value is not w for w in inner)]
    # Muon takes only matrices, so it is given a flat view of each kernel.
    flat = [weight.detach().flatten(1) for weight in inner]
    muon = torch.optim.Muon(flat, rate, weight_decay=0.01, adjust_lr_fn="match_rms_adamw")

    def share_gradients(*_: Any) -> None:
        for view, weight in zip(flat, inner, strict=True):
            view.grad = None if weight.grad is None else weight.grad.flatten(1)

    muon.register_step_pre_hook(share_gradients)
    return [muon, torch.optim.AdamW(rest, rate, betas=(0.9, 0.99), weight_decay=0, fused=True)]
