"""Classifier-free guidance (Ho and Salimans 2022), with the rescale of Lin et al. 2023 applied to v."""

import torch
from torch import Tensor

from .schedule import Level
from .solver import Denoiser


def guide(x: Tensor, level: Level, positive: Tensor, negative: Tensor, scale: float, rescale: float) -> Tensor:
    """The guided x0 from two estimates of it. The spread of v is matched over each whole clip."""
    plain = level.velocity(x, positive)
    pushed = torch.lerp(level.velocity(x, negative), plain, scale)
    clip = list(range(1, x.ndim))
    ratio = plain.std(clip, keepdim=True) / pushed.std(clip, keepdim=True).clamp(min=1e-12)
    return level.clean(x, pushed * (rescale * ratio + 1 - rescale))


def guided(positive: Denoiser, negative: Denoiser, scale: float, rescale: float) -> Denoiser:
    if scale == 1:
        return positive
    return lambda x, level: guide(x, level, positive(x, level), negative(x, level), scale, rescale)
