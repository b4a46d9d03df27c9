"""VTG's noise: frame n starts from slerp(z_first, z_last, n / (T - 1)), and gets it again in early steps.

An inversion holds only what its frames share, which is less than the unit variance that the model expects.
Each frame makes up the rest with fresh noise of its own.

Under a causal VAE, a latent frame takes the mean time of the frames that it holds. The first holds one frame and
is encoded as an image, so it takes the first endpoint's own first latent frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...errors import InbetweenError
from ..diffusion.conditions import per_latent
from ..diffusion.schedule import Level
from .inversion import Inversion
from .slerp import slerp

FRAME = (1, 3, 4)


@dataclass(frozen=True)
class SlerpNoise:
    first: Inversion
    last: Inversion
    strength: float
    """0 is fresh noise alone, and 1 takes all of the slerped latent."""
    injection: float
    """The share of the steps, from the first, that get it."""

    def __post_init__(self) -> None:
        if self.first.path.shape[1:] != self.last.path.shape[1:]:
            raise InbetweenError("The two inversions differ in size. Fit both images to one size first.")

    def start(self, fresh: Tensor) -> Tensor:
        """The noise to start from, in the shape of `fresh` (B, C, T, h, w)."""
        shared = self.strength * self._slerped(self.first.timesteps[0], fresh)
        return shared / _power(shared).clamp(min=1).sqrt() + _room(shared) * fresh

    def steer(self, fresh: Tensor, x: Tensor, index: int, levels: Sequence[Level]) -> Tensor:
        if not 0 < index < round(self.injection * (len(levels) - 1)):
            return x
        return self.inject(fresh, x, levels[index])

    def inject(self, fresh: Tensor, x: Tensor, level: Level) -> Tensor:
        rest = level.sigma * _room(self._slerped(self.first.timesteps[0], x)) * fresh
        return slerp(x, self._slerped(level.timestep.item(), x) + rest, self.strength, FRAME)

    def _slerped(self, timestep: float, like: Tensor) -> Tensor:
        a, b = (end.at(timestep).to(like.device) for end in (self.first, self.last))
        if like.ndim != 5 or like[:1, :, :1].shape != a[:1].shape:
            raise InbetweenError(
                f"The inversions are of frames of {tuple(a[0, :, 0].shape)}, and the latent is {tuple(like.shape)}. "
                "Invert the same endpoints that the clip is conditioned on."
            )
        stride = self.first.stride
        shares = per_latent(torch.linspace(0, 1, stride * (like.shape[2] - 1) + 1, device=like.device), stride)
        slerped = slerp(a, b, shares[:, None, None], FRAME)
        if self.first.opening is not None:
            slerped[:, :, :1] = self.first.at(timestep, opening=True)
        return slerped


def _power(noise: Tensor) -> Tensor:
    return noise.square().mean(FRAME, keepdim=True)


def _room(noise: Tensor) -> Tensor:
    """The size of the fresh noise that brings each frame up to unit variance."""
    return (1 - _power(noise)).clamp(min=0).sqrt()
