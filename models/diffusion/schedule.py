"""Noise levels.

A noisy latent is x = alpha * x0 + sigma * noise. DynamiCrafter also shrinks the clean latent by s(t), so

    alpha = s * sqrt(abar),   sigma = sqrt(1 - abar),   v = sqrt(abar) * noise - sigma * s * x0.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Level:
    """One level as scalars, or a level per clip as (B, 1, 1, 1, 1) tensors."""

    timestep: Tensor
    signal: Tensor
    """sqrt(abar)."""
    sigma: Tensor
    scale: Tensor
    """s(t)."""

    @property
    def alpha(self) -> Tensor:
        return self.signal * self.scale

    def noised(self, clean: Tensor, noise: Tensor) -> Tensor:
        return self.alpha * clean + self.sigma * noise

    def velocity(self, noisy: Tensor, clean: Tensor) -> Tensor:
        return (self.signal * noisy - self.scale * clean) / self.sigma

    def clean(self, noisy: Tensor, velocity: Tensor) -> Tensor:
        return (self.signal * noisy - self.sigma * velocity) / self.scale


CLEAN = Level(torch.tensor(-1), torch.tensor(1.0), torch.tensor(0.0), torch.tensor(1.0))


def flow_level(sigma: Tensor) -> Level:
    """Of a flow model such as Wan, where alpha = 1 - sigma. DDIM's step between two of these is Euler's."""
    return Level(sigma * Schedule.LENGTH, 1 - sigma, sigma, torch.ones_like(sigma))


class Schedule:
    """Scaled-linear betas, rescaled to zero terminal SNR (Lin et al. 2023), with DynamiCrafter's s(t)."""

    LENGTH = 1000

    def __init__(self) -> None:
        # Derived in double precision on the CPU: the buffers in half-precision checkpoints are rounded.
        betas = torch.linspace(0.00085**0.5, 0.012**0.5, self.LENGTH, dtype=torch.float64, device="cpu") ** 2
        signal = (1 - betas).cumprod(0).sqrt()
        signal = (signal - signal[-1]) * signal[0] / (signal[0] - signal[-1])
        self.signal = signal.float()
        self.sigma = (1 - signal**2).sqrt().float()
        self.scale = (1 - 0.3 * torch.arange(self.LENGTH, device="cpu") / 399).clamp(min=0.7)

    def level(self, timestep: Tensor | int) -> Level:
        """The level at a timestep, on that timestep's device."""
        index = torch.as_tensor(timestep)
        return Level(index, *(table.to(index.device)[index] for table in (self.signal, self.sigma, self.scale)))

    def levels(self, steps: int) -> list[Level]:
        """`steps` + 1 levels with trailing spacing, from pure noise down to the clean latent."""
        timesteps = [round(self.LENGTH * (steps - index) / steps) - 1 for index in range(steps)]
        return [*map(self.level, timesteps), CLEAN]
