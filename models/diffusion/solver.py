"""DDIM (Song et al. 2021). Every denoiser returns x0, and one step goes from any level to any other:

    noise = (x - alpha * x0) / sigma,   x' = alpha' * x0 + sigma' * noise.

Inversion is the same step over reversed levels. With eta, part of that noise is drawn afresh.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ...errors import finite
from ...progress import Track, silent
from .schedule import Level

Denoiser = Callable[[Tensor, Level], Tensor]
"""The estimate of the clean latent, from a noisy one."""
Draw = Callable[[Tensor], Tensor]
"""Fresh Gaussian noise in the shape, and on the device, of its argument."""
Steer = Callable[[Tensor, int, Sequence[Level]], Tensor]
"""The latent to go on with, given the one that reached `levels[index]`."""


def seeded(seed: int) -> Draw:
    """Noise from the CPU on every device. The first draw is the noise that ComfyUI gives for the seed."""
    generator = torch.Generator().manual_seed(seed)
    return lambda like: torch.randn(like.shape, generator=generator).to(like.device)


def at_first(early: Denoiser, late: Denoiser, share: float, levels: Sequence[Level]) -> Denoiser:
    """`early` for that share of the steps through `levels`, and then `late`, which costs less."""
    if (count := round(share * (len(levels) - 1))) == len(levels) - 1:
        return early
    return lambda x, level: (early if level.sigma > levels[count].sigma else late)(x, level)


def step(x: Tensor, clean: Tensor, level: Level, to: Level, eta: float = 0, draw: Draw | None = None) -> Tensor:
    noise = (x - level.alpha * clean) / level.sigma
    if eta and draw and to.sigma > 0:
        shrink = (to.sigma * level.signal) / (level.sigma * to.signal)
        fresh = (eta**2 * (1 - shrink**2)).clamp(0, 1)
        noise = (1 - fresh).sqrt() * noise + fresh.sqrt() * draw(x)
    return to.noised(clean, noise)


def sample(
    denoise: Denoiser,
    x: Tensor,
    levels: Sequence[Level],
    eta: float = 0,
    draw: Draw | None = None,
    steer: Steer | None = None,
    track: Track = silent,
) -> Tensor:
    """Takes x (B, C, T, h, w) from the first of `levels` to the last."""
    for index, (level, to) in enumerate(track(list(pairwise(levels)), "Sampling")):
        if steer:
            x = steer(x, index, levels)
        x = step(x, finite(denoise(x, level), "Sampling"), level, to, eta, draw)
    return x


def invert(
    denoise: Denoiser, clean: Tensor, levels: Sequence[Level], draw: Draw, track: Track = silent
) -> list[Tensor]:
    """The latent at each of `levels` (noisiest first, the clean one last) that leads back to `clean`."""
    # A step from zero noise has no direction, so the lowest noisy level is seeded.
    rising = levels[-2::-1]
    path = [clean, rising[0].noised(clean, draw(clean))]
    for level, to in track(list(pairwise(rising)), "Inverting"):
        path.append(step(path[-1], finite(denoise(path[-1], level), "Inversion"), level, to))
    return path[::-1]
