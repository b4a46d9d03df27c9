"""Euler's sampler with VTG's injection, on the flow schedule."""

from collections.abc import Sequence
from typing import Any

import comfy.samplers
from torch import Tensor

from ...models.diffusion.schedule import Level
from ...models.diffusion.solver import seeded
from ...models.vtg.noise import SlerpNoise
from ..host.sampling import ddim
from .model import require_wan


def injecting(noise: SlerpNoise, seed: int) -> Any:
    """The early steps are told by their sigma and not counted, since two experts each see only part of them."""

    def sample_injecting(model: Any, x: Tensor, sigmas: Tensor, **options: Any) -> Tensor:
        host = model.inner_model.inner_model
        require_wan(host, "Noise from Wan's inversions")
        lowest = host.model_sampling.percent_to_sigma(noise.injection) + 1e-5

        def steer(x: Tensor, index: int, levels: Sequence[Level]) -> Tensor:
            return noise.inject(seeded(seed)(x), x, levels[index]) if lowest < levels[index].sigma < 1 else x

        return ddim(0, steer, flow=True).sampler_function(model, x, sigmas, **options)

    return comfy.samplers.KSAMPLER(sample_injecting)
