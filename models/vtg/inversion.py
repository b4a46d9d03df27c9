"""DDIM inversion of an endpoint: without guidance, under its own caption and LoRA.

Inversion has to be seeded, and much of the seed survives to the top. That part says nothing about the picture,
and copied into every frame it would be taken for something that is really there. So the seeds of the still
clip's middle frames are made to sum to zero, and only what those frames share is kept.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...progress import Track, silent
from ..defaults import STILL_FRAMES
from ..diffusion.backbone import Backbone
from ..diffusion.solver import invert, seeded
from ..weights_file import Weights
from .blend import LoraBlend
from .endpoint import Endpoint
from .slerp import slerp


@dataclass(frozen=True)
class Inversion:
    timesteps: list[float]
    """Falling, from pure noise to the clean latent."""
    path: Tensor
    """(levels, B, C, 1, h, w): the mean of the still clip's middle frames at each of them."""
    stride: int = 1
    opening: Tensor | None = None
    """The same for the first latent frame, if a causal VAE makes it of another kind than the rest."""

    def at(self, timestep: float, opening: bool = False) -> Tensor:
        """Between two levels of the path, the straight line between them."""
        path = self.opening if opening and self.opening is not None else self.path
        after = next(index for index, each in enumerate(self.timesteps) if index and each <= timestep)
        high, low = self.timesteps[after - 1 : after + 1]
        return torch.lerp(path[after], path[after - 1], (timestep - low) / (high - low))

    def towards(self, other: "Inversion", share: float) -> "Inversion":
        """For a picture part of the way from this endpoint to the other."""
        frame, opening = (2, 4, 5), None
        if self.opening is not None and other.opening is not None:
            opening = slerp(self.opening, other.opening, share, frame)
        return replace(self, path=slerp(self.path, other.path, share, frame), opening=opening)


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
    timesteps, stride = [level.timestep.item() for level in levels], endpoint.picture.stride
    opening = torch.stack([x[:, :, :1] for x in path]) if stride > 1 else None
    return Inversion(timesteps, torch.stack([_shared(x) for x in path]), stride, opening)


def _shared(x: Tensor) -> Tensor:
    return x[:, :, 1:-1].mean(2, keepdim=True)
