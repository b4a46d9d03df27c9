"""What the stages need from a video model and its encoders."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import singledispatch
from typing import ClassVar, Protocol

import torch
from torch import Tensor, nn

from ...errors import finite
from .conditions import Condition, Picture, Text
from .schedule import Schedule
from .solver import Denoiser


@dataclass(frozen=True)
class Profile:
    """Facts about a checkpoint that its shapes don't give."""

    identity: str
    """Names the weights, whatever precision they were saved in."""
    size: tuple[int, int] = (512, 320)
    """The (width, height) that it was trained at."""
    guidance: float = 7.5
    multiple: ClassVar[int] = 8
    """What the sides that it works at are multiples of."""

    def window(self, usual: int, length: int) -> int:
        """The frames of each pass for a clip of `length`, where a model of one fixed length would take `usual`."""
        return usual


class Patch(Protocol):
    """A change to the network that lasts for one pass, and leaves its weights alone."""

    def applied(self, network: nn.Module) -> AbstractContextManager[None]: ...

    def flipped(self) -> Patch:
        """The same change for a clip that is played backwards."""

    def for_clip(self, profile: Profile, frames: int) -> Patch:
        """The change for a clip of that length. Raises if it was made for another model."""


class Backbone(Protocol):
    @property
    def profile(self) -> Profile: ...

    @property
    def schedule(self) -> Schedule: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def network(self) -> nn.Module:
        """The module that patches and LoRAs act on."""

    def denoiser(self, condition: Condition, patches: Sequence[Patch] = (), backwards: bool = False) -> Denoiser:
        """With `backwards`, it takes the latent flipped in time, and all that is per frame flips with it."""

    def spatial_projections(self) -> list[str]:
        """The names of the network's layers that an endpoint's LoRA adapts."""

    def with_weights(self, tensors: dict[str, Tensor]) -> Backbone:
        """A backbone in which these parameters are replaced."""

    def trainable(self) -> Backbone:
        """The same frozen weights in modules of their own, which may be changed and back-propagated through."""


class Encoders(Protocol):
    """Pixels are (B, H, W, 3) in [0, 1]."""

    def resident(self) -> AbstractContextManager[None]:
        """For many calls in a row: the encoders may stay on the device until the block ends."""

    def text(self, prompt: str) -> Text: ...

    def features(self, pixels: Tensor) -> Tensor: ...

    def encode(self, pixels: Tensor) -> Tensor:
        """(B, C, h, w), scaled for the model."""

    def decode(self, latents: Tensor) -> Tensor:
        """Pixels from (B, C, h, w)."""


@singledispatch
def picture(encoders: Encoders, pixels: Tensor) -> Picture:
    """Encoders whose pictures hold more than this register a function of their own."""
    latent, features = encoders.encode(pixels), encoders.features(pixels)
    return Picture(finite(latent, "The VAE's encoder"), finite(features, "The image encoder"))
