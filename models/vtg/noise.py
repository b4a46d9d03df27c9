"""VTG's noise: frame n starts from slerp(z_first, z_last, n / (T - 1)), and gets it again in early steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...errors import InbetweenError
from ..diffusion.schedule import Level
from .inversion import Inversion
from .slerp import slerp

FRAME = (1, 3, 4)


@dataclass(frozen=True)
class SlerpNoise:
    first: Inversion
    last: Inversion
    strength: float
    """How far the latent turns towards the slerped one: 0 not at all, 1 all the way."""
    injection: float
    """The share of the steps, from the first, that get it."""

    def __post_init__(self) -> None:
        if self.first.path.shape[1:] != self.last.path.shape[1:]:
            raise InbetweenError("The two inversions differ in size. Fit both images to one size first.")

    def start(self, fresh: Tensor) -> Tensor:
        """The noise to start from, in the shape of `fresh` (B, C, T, h, w)."""
        noise = self._slerped(self.first.timesteps[0], fresh)
        # Inversion in a finite number of steps comes out below the unit variance that the model expects.
        noise = noise / noise.square().mean(FRAME, keepdim=True).sqrt().clamp(min=1e-6)
        return slerp(fresh, noise, self.strength, FRAME)

    def steer(self, x: Tensor, index: int, levels: Sequence[Level]) -> Tensor:
        if not 0 < index < round(self.injection * (len(levels) - 1)):
            return x
        return slerp(x, self._slerped(int(levels[index].timestep), x), self.strength, FRAME)

    def _slerped(self, timestep: int, like: Tensor) -> Tensor:
        a, b = (end.at(timestep).to(like.device) for end in (self.first, self.last))
        if like.ndim != 5 or like[:1, :, :1].shape != a[:1].shape:
            raise InbetweenError(
                f"The inversions are of frames of {tuple(a[0, :, 0].shape)}, and the latent is {tuple(like.shape)}. "
                "Invert the same endpoints that the clip is conditioned on."
            )
        return slerp(a, b, torch.linspace(0, 1, like.shape[2], device=like.device)[:, None, None], FRAME)
