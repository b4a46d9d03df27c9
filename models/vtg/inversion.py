"""DDIM inversion of an endpoint: without guidance, under its own caption and LoRA.

Inversion has to be seeded, and much of the seed survives to the top. That part says nothing about the picture,
and copied into every frame it would be taken for something that is really there. So the seeds of the still
clip's middle frames are made to sum to zero, and only what those frames share is kept.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...progress import Track, silent
from ..diffusion.backbone import Backbone
from ..diffusion.solver import invert, seeded
from ..weights_file import Weights
from .blend import LoraBlend
from .endpoint import STILL_FRAMES, Endpoint


@dataclass(frozen=True)
class Inversion:
    timesteps: list[int]
    """Falling, from pure noise to the clean latent."""
    path: Tensor
    """(levels, B, C, 1, h, w): the mean of the still clip's middle frames at each of them."""

    def at(self, timestep: int) -> Tensor:
        """Between two levels of the path, the straight line between them."""
        after = next(index for index, each in enumerate(self.timesteps) if index and each <= timestep)
        high, low = self.timesteps[after - 1 : after + 1]
        return torch.lerp(self.path[after], self.path[after - 1], (timestep - low) / (high - low))


def invert_endpoint(
    backbone: Backbone,
    endpoint: Endpoint,
    steps: int,
    lora: Weights | None = None,
    frames: int = STILL_FRAMES,
    seed: int = 0,
    track: Track = silent,
) -> Inversion:
    clean, condition = endpoint.still(frames)
    denoise = backbone.denoiser(condition, [LoraBlend.of([lora], torch.ones(1, 1))] if lora else [])
    levels = backbone.schedule.levels(steps)

    def balanced(like: Tensor) -> Tensor:
        noise, middle = seeded(seed)(like), frames - 2
        noise[:, :, 1:-1] = (noise[:, :, 1:-1] - _shared(noise)) * (middle / (middle - 1)) ** 0.5
        return noise

    path = invert(denoise, clean.to(backbone.device), levels, balanced, track)
    return Inversion([int(level.timestep) for level in levels], torch.stack([_shared(x) for x in path]))


def _shared(x: Tensor) -> Tensor:
    return x[:, :, 1:-1].mean(2, keepdim=True)
