"""What a clip is conditioned on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, cast

import torch
from torch import Tensor

from ...errors import InbetweenError
from ..defaults import FPS

HIGHEST_FPS = 30
"""The highest frame rate that the model was trained on."""


@dataclass(frozen=True)
class Text:
    """Text tokens, for the whole clip or per frame.

    With `weights`, the tokens are K texts of the given `lengths` laid end to end. Each is attended to
    apart, and a frame takes the weighted sum of the results.
    """

    tokens: Tensor
    """(B, T or 1, L, D)."""
    lengths: tuple[int, ...] = ()
    weights: Tensor | None = None
    """(B, T, K)."""

    @property
    def frames(self) -> int:
        return max(self.tokens.shape[1], 1 if self.weights is None else self.weights.shape[1])

    def flipped(self) -> Text:
        return Text(self.tokens.flip(1), self.lengths, None if self.weights is None else self.weights.flip(1))

    def window(self, frames: slice | list[int]) -> Text:
        """The text for some of the frames."""
        tokens = self.tokens if self.tokens.shape[1] == 1 else self.tokens[:, frames]
        return Text(tokens, self.lengths, None if self.weights is None else self.weights[:, frames])

    def pooled(self, stride: int) -> Text:
        """From a text for each frame, one for each latent frame."""
        tokens, weights = (
            None if each is None else per_latent(each.transpose(0, 1), stride).transpose(0, 1)
            for each in (self.tokens, self.weights)
        )
        return Text(cast(Tensor, tokens), self.lengths, weights)

    def to(self, device: torch.device, dtype: torch.dtype) -> Text:
        weights = None if self.weights is None else self.weights.to(device, dtype)
        return Text(self.tokens.to(device, dtype), self.lengths, weights)


def same_length(texts: list[Tensor]) -> Tensor:
    """Stacks K texts (..., L, D) of several lengths, by repeating the 77-token pieces of the shorter."""
    longest = max(text.shape[-2] for text in texts)
    return torch.stack([text[..., torch.arange(longest) % text.shape[-2], :] for text in texts])


def per_latent(values: Tensor, stride: int) -> Tensor:
    """The mean of `values` (frames, ...) over each latent frame. The first holds one frame, the others `stride`."""
    if stride == 1 or len(values) == 1:
        return values
    return torch.cat([values[:1], values[1:].unflatten(0, (-1, stride)).mean(1)])


@dataclass(frozen=True)
class Picture:
    """An image as the model reads it."""

    latent: Tensor
    """(B, C, h, w), scaled for the model."""
    features: Tensor
    """(B, N, F), from the vision tower."""
    stride: ClassVar[int] = 1
    """The frames that its VAE puts in each latent frame after the first."""

    def held(self, frames: int) -> Tensor:
        """(B, C, T, h, w): the latent of a clip in which nothing moves."""
        return self.latent.unsqueeze(2).expand(-1, -1, frames, -1, -1)


@dataclass(frozen=True)
class Condition:
    first: Picture
    last: Picture
    text: Text
    frames: int
    """Of the latent."""
    fps: Tensor | int = FPS
    guided: bool = True
    """Whether a backbone that applies guidance by itself may do so."""
    span: tuple[float, float] = (0.0, 1.0)
    """Which part of a longer clip it is, for a backbone that lays a blend of its own over the whole."""

    def __post_init__(self) -> None:
        if self.first.latent.shape != self.last.latent.shape:
            raise InbetweenError(
                f"The two ends differ in size (latents of {tuple(self.first.latent.shape)} and "
                f"{tuple(self.last.latent.shape)}). Fit both images to one size first."
            )
        if self.text.frames not in (1, self.frames):
            raise InbetweenError(
                f"The per-frame text was made for {self.text.frames} frames, and the clip has {self.frames}. "
                "Give both the same number of frames."
            )

    def ends(self) -> Tensor:
        """(B, C, T, h, w): the first and last latents, with zeros between."""
        first, last = self.first.latent.unsqueeze(2), self.last.latent.unsqueeze(2)
        return torch.cat([first, *[torch.zeros_like(first)] * (self.frames - 2), last], 2)

    def flipped(self) -> Condition:
        """The same clip, played backwards."""
        return replace(self, first=self.last, last=self.first, text=self.text.flipped())

    def negative(self, text: Text, grey: Tensor) -> Condition:
        """What guidance pushes away from: the same latents, with the features of a grey image."""
        first, last = (replace(end, features=grey) for end in (self.first, self.last))
        return replace(self, first=first, last=last, text=text)
