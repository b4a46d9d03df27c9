"""Our levels in ComfyUI's terms, where a latent is x0 + ratio * noise and ratio = sigma / alpha.

The top level has no signal, so its ratio would be infinite. It gets the host's usual finite stand-in.
"""

import comfy.model_sampling
import torch
from torch import Tensor

from ...models.diffusion.schedule import CLEAN, Level, Schedule

LEAST_SIGNAL = 4.8973451890853435e-08**0.5

with torch.inference_mode(False):
    SCHEDULE = Schedule()
    RATIOS = SCHEDULE.sigma / (SCHEDULE.signal.clamp(min=LEAST_SIGNAL) * SCHEDULE.scale)


def ratio_of(level: Level) -> Tensor:
    return level.sigma / (level.signal.clamp(min=LEAST_SIGNAL) * level.scale)


def level_at(sigma: Tensor) -> Level:
    """The level for one of the host's sigmas, which may lie between two timesteps."""
    ratio = sigma.flatten()[0].to("cpu", torch.float32)
    if ratio <= 0:
        return CLEAN
    if ratio >= RATIOS[-1] * (1 - 1e-5):
        return SCHEDULE.level(len(RATIOS) - 1)
    nearest = SCHEDULE.level((RATIOS.log() - ratio.log()).abs().argmin())
    signal = (1 + (ratio * nearest.scale) ** 2).rsqrt()
    return Level(nearest.timestep, signal, ratio * nearest.scale * signal, nearest.scale)


def alpha_at(sigma: Tensor) -> Tensor:
    """What the host's latent is multiplied by to give ours."""
    ratio = sigma.flatten()[0].to("cpu", torch.float32)
    return level_at(ratio).sigma / ratio if ratio > 0 else CLEAN.alpha


class ModelSampling(comfy.model_sampling.ModelSamplingDiscrete, comfy.model_sampling.EPS):
    """The table that the host's schedulers read, and its way of adding noise."""

    def __init__(self) -> None:
        super().__init__()
        self.set_sigmas(RATIOS.clone())
