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


@dataclass(frozen=True, eq=False)
class LoraBlend:
    loras: tuple[Weights, ...]
    gates: Tensor
    """(T or 1, 1, R): the weight of each rank in each frame."""
    _factors: dict[tuple[str, torch.device, torch.dtype], tuple[Tensor, Tensor]] = field(default_factory=dict)

    @classmethod
    def of(cls, loras: Sequence[Weights], shares: Tensor) -> LoraBlend:
        """`shares` is (T or 1, K), for the K LoRAs."""
        ranks = torch.tensor([lora.settings["rank"] for lora in loras])
        return cls(tuple(loras), shares.repeat_interleave(ranks, 1)[:, None])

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

    @contextmanager
    def applied(self, network: nn.Module) -> Iterator[None]:
        placed: list[Tensor] = []

        def add(layer: str, module: nn.Module, given: tuple[Tensor], output: Tensor) -> Tensor:
            """The input is (B, T or 1, tokens, C). What frames shared, they have apart afterwards."""
            if not placed:
                placed.append(self.gates.to(output))
            down, up = self._joined(layer, output)
            return output + F.linear(F.linear(given[0], down) * placed[0], up)

        with ExitStack() as hooks:
            for layer in (key.removesuffix(DOWN) for key in self.loras[0].tensors if key.endswith(DOWN)):
                module = network.get_submodule(layer.removeprefix(PREFIX))
                hooks.enter_context(module.register_forward_hook(partial(add, layer)))
            yield

    def _joined(self, layer: str, like: Tensor) -> tuple[Tensor, Tensor]:
        key = (layer, like.device, like.dtype)
        if key not in self._factors:
            down, up = ([lora.tensors[layer + half].to(like) for lora in self.loras] for half in (DOWN, UP))
            self._factors[key] = torch.cat(down), torch.cat(up, 1)
        return self._factors[key]
