"""The denoising loss. Both papers write it on the noise, which is empty at zero terminal SNR, so it is on v."""

from torch import Tensor

from .schedule import Level
from .solver import Denoiser


def velocity_error(denoise: Denoiser, clean: Tensor, noise: Tensor, level: Level) -> Tensor:
    """The squared error of v at each element of (B, C, T, h, w)."""
    return ((denoise(level.noised(clean, noise), level) - clean) * level.scale / level.sigma).square()
