"""DynamiCrafter behind the Backbone protocol."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..diffusion.backbone import Patch, Profile
from ..diffusion.conditions import Condition
from ..diffusion.schedule import Level, Schedule
from ..diffusion.solver import Denoiser
from .checkpoint import Checkpoint
from .compiled import Compiled
from .layers import Attention, CrossAttention
from .network import Network, frozen, layers_named, read_network

RECOMPUTE_FROM = 100_000_000
"""Networks with more parameters than this trade time for memory in a backward pass."""


@dataclass
class DynamiCrafter:
    network: Network
    profile: Profile
    device: torch.device
    dtype: torch.dtype
    schedule: Schedule = field(default_factory=Schedule)
    compiled: Compiled | None = None

    @classmethod
    def load(
        cls, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype, compiled: Compiled | None = None
    ) -> "DynamiCrafter":
        empty, weights = read_network(checkpoint)
        network = frozen(empty, {key: weight.to(device, dtype) for key, weight in weights.items()})
        return cls(network, checkpoint.profile, device, dtype, compiled=compiled)

    def denoiser(self, condition: Condition, patches: Sequence[Patch] = (), backwards: bool = False) -> Denoiser:
        if backwards:
            condition, patches = condition.flipped(), [patch.flipped() for patch in patches]
        changes = [patch.for_clip(self.profile, condition.frames).applied for patch in patches]
        if self.compiled and condition.guided:  # a still clip takes too few passes to repay a warm-up of its own
            changes.append(self.compiled.applied)
        inputs = self.network.prepare(condition, self.device, self.dtype)

        def denoise(x: Tensor, level: Level) -> Tensor:
            with ExitStack() as stack:
                for change in changes:
                    stack.enter_context(change(self.network))
                return level.clean(x, self.network.velocity(x, level.timestep, inputs))

        return denoise

    def spatial_projections(self) -> list[str]:
        attentions = layers_named(self.network, (Attention, CrossAttention))
        return [f"{name}.{layer}" for name in attentions for layer in ("to_q", "to_k", "to_v", "to_out.0")]

    def weights(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    def with_weights(self, tensors: dict[str, Tensor]) -> "DynamiCrafter":
        placed = {key: tensor.to(self.device, self.dtype) for key, tensor in tensors.items()}
        return replace(self, network=frozen(self.network, self.weights() | placed))

    def trainable(self) -> "DynamiCrafter":
        with torch.inference_mode(False):
            # Weights that were made in inference mode can't be saved for a backward pass; the rest are shared.
            weights = {
                key: weight.to(self.device, self.dtype, copy=weight.is_inference())
                for key, weight in self.weights().items()
            }
            network, schedule = frozen(self.network, weights), Schedule()
        network.recompute = sum(weight.numel() for weight in weights.values()) > RECOMPUTE_FROM
        return DynamiCrafter(network, self.profile, self.device, self.dtype, schedule)
