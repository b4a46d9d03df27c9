"""VTG's LoRA blend: frame n runs with W + (1 - l_n) * B1 A1 + l_n * B2 A2.

Laying the LoRAs' ranks side by side, with a gate per frame between A and B, gives exactly that in one pass.
Mixing the factors instead would be another function.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..diffusion.backbone import Profile
from ..weights_file import Weights
from .lora import PREFIX

DOWN, UP = ".lora_A.weight", ".lora_B.weight"


@dataclass(frozen=True)
class Factors:
    """One layer's LoRAs, side by side."""

    down: Tensor
    up: Tensor
    owners: Tensor
    """(R,): the LoRA that each rank is from."""

    def gated(self, x: Tensor, gates: Tensor, copies: Tensor | slice = slice(None)) -> Tensor:
        """(..., R), which `up` turns into the layer's change. `gates` is (..., K); `copies` picks along axis 1."""
        return F.linear(x, self.down)[:, copies] * gates[..., self.owners]


@dataclass(frozen=True, eq=False)
class LoraBlend:
    loras: tuple[Weights, ...]
    gates: Tensor
    """(T or 1, 1, K): the weight of each LoRA in each frame."""
    _factors: dict[tuple[str, torch.device, torch.dtype], Factors] = field(default_factory=dict)

    @classmethod
    def of(cls, loras: Sequence[Weights], shares: Tensor) -> LoraBlend:
        """`shares` is (T or 1, K), for the K LoRAs."""
        return cls(tuple(loras), shares[:, None])

    @classmethod
    def between(cls, first: Weights, last: Weights, shares: Tensor) -> LoraBlend:
        """`shares` is (T or 1,), the weight of the last LoRA."""
        return cls.of([first, last], torch.stack([1 - shares, shares], 1))

    def flipped(self) -> LoraBlend:
        return replace(self, gates=self.gates.flip(0))

    def for_clip(self, profile: Profile, frames: int) -> LoraBlend:
        """Gates for another number of frames are spread evenly over these."""
        for lora in self.loras:
            lora.require_base(profile.identity)
        if len(self.gates) in (1, frames):
            return self
        spread = F.interpolate(self.gates.permute(1, 2, 0), frames, mode="linear", align_corners=True)
        return replace(self, gates=spread.permute(2, 0, 1))

    def within(self, span: tuple[float, float], frames: int) -> LoraBlend:
        """For `frames` frames that cover only that part of the clip."""
        if span == (0, 1) or len(self.gates) == 1:
            return self
        places = torch.linspace(*span, frames) * (len(self.gates) - 1)
        before = places.long().clamp(max=len(self.gates) - 2)
        gates = torch.lerp(self.gates[before], self.gates[before + 1], (places - before)[:, None, None])
        return replace(self, gates=gates)

    @contextmanager
    def applied(self, network: nn.Module) -> Iterator[None]:
        placed: list[Tensor] = []

        def add(layer: str, module: nn.Module, given: tuple[Tensor], output: Tensor) -> Tensor:
            """The input is (B, T or 1, tokens, C). What frames shared, they have apart afterwards."""
            if not placed:
                placed.append(self.gates.to(output))
            key = (layer, output.device, output.dtype)
            if key not in self._factors:
                self._factors[key] = self.factors(layer, output)
            factors = self._factors[key]
            return output + F.linear(factors.gated(given[0], placed[0]), factors.up)

        with ExitStack() as hooks:
            for layer in self.layers:
                hooks.enter_context(network.get_submodule(layer).register_forward_hook(partial(add, layer)))
            yield

    @property
    def layers(self) -> set[str]:
        """Those that any of the LoRAs changes."""
        keys = (key for lora in self.loras for key in lora.tensors if key.endswith(DOWN))
        return {key.removeprefix(PREFIX).removesuffix(DOWN) for key in keys}

    def factors(self, layer: str, like: Tensor) -> Factors:
        name = PREFIX + layer
        having = {index: lora.tensors for index, lora in enumerate(self.loras) if name + DOWN in lora.tensors}
        down, up = ([tensors[name + half].to(like) for tensors in having.values()] for half in (DOWN, UP))
        owners = [torch.full((len(part),), index, device=like.device) for index, part in zip(having, down, strict=True)]
        return Factors(torch.cat(down), torch.cat(up, 1), torch.cat(owners))
