"""Which of the host's models are the Wan that we know."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import comfy.model_base

from ...errors import InbetweenError
from ...models.diffusion.backbone import Profile

STRIDE = 4
"""The frames in each latent frame but the first, which holds one."""


@dataclass(frozen=True)
class WanProfile(Profile):
    longest: int = 81
    multiple: ClassVar[int] = 16

    def window(self, usual: int, length: int) -> int:
        """Wan makes any 4n + 1 frames, so it makes no more than the clip needs."""
        frames = min(max(usual, length, 2 * STRIDE), self.longest)
        return pixel_frames(math.ceil((frames - 1) / STRIDE) + 1)


PROFILE = WanProfile("Wan", size=(640, 640), guidance=1)
"""Guidance is 1 because the host applies it, inside the denoiser."""


def is_wan(model: Any) -> bool:
    """Not the subclasses (VACE, Animate, S2V and others): they lay out their tokens and frames in other ways."""
    return type(model) in (comfy.model_base.WAN21, comfy.model_base.WAN22)


def require_wan(model: Any, what: str, remedy: str = "Connect one of those.") -> None:
    if not is_wan(model):
        raise InbetweenError(
            f"{what} works on Wan 2.1's and 2.2's text-to-video and image-to-video models, and the model is "
            f"{type(model).__name__}. {remedy}"
        )


def pixel_frames(latent_frames: int) -> int:
    return STRIDE * (latent_frames - 1) + 1
