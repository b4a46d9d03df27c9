"""The Perceiver that turns the vision tower's features into image tokens for each frame."""

from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor, nn

from .layers import Factory

FRAMES = 16
"""The queries are this many groups, one for each frame of a clip of the trained length."""


@dataclass(frozen=True)
class ResamplerConfig:
    """The defaults are those of the released model."""

    feature_width: int = 1280
    width: int = 1024
    context_width: int = 1024
    inner_width: int = 768
    head_width: int = 64
    depth: int = 4
    queries: int = 256


class PerceiverAttention(nn.Module):
    def __init__(self, config: ResamplerConfig, make: Factory) -> None:
        super().__init__()
        self.head_width, self.attend = config.head_width, make.attend
        self.norm1, self.norm2 = make("LayerNorm", config.width), make("LayerNorm", config.width)
        self.to_q = make("Linear", config.width, config.inner_width, bias=False)
        self.to_kv = make("Linear", config.width, 2 * config.inner_width, bias=False)
        self.to_out = make("Linear", config.inner_width, config.width, bias=False)

    def forward(self, features: Tensor, latents: Tensor) -> Tensor:
        latents = self.norm2(latents)
        k, v = self.to_kv(torch.cat([self.norm1(features), latents], 1)).chunk(2, -1)
        q, k, v = (rearrange(x, "b n (h d) -> b h n d", d=self.head_width) for x in (self.to_q(latents), k, v))
        return self.to_out(rearrange(self.attend(q, k, v), "b h n d -> b n (h d)"))


class Resampler(nn.Module):
    def __init__(self, config: ResamplerConfig, make: Factory) -> None:
        super().__init__()
        width = config.width
        self.latents = nn.Parameter(torch.empty(1, config.queries, width, device=make.device, dtype=make.dtype))
        self.proj_in = make("Linear", config.feature_width, width)
        self.proj_out = make("Linear", width, config.context_width)
        self.norm_out = make("LayerNorm", config.context_width)
        self.layers = nn.ModuleList()
        for _ in range(config.depth):
            widen, narrow = (make("Linear", *pair, bias=False) for pair in [(width, 4 * width), (4 * width, width)])
            feed = nn.Sequential(make("LayerNorm", width), widen, nn.GELU(), narrow)
            self.layers.append(nn.ModuleList([PerceiverAttention(config, make), feed]))

    def forward(self, features: Tensor, frames: int = FRAMES) -> Tensor:
        """(B, N, F) to (B, T, queries / 16, D). Each frame takes the group nearest its place in the clip."""
        latents = self.latents.to(features).expand(len(features), -1, -1)
        features = self.proj_in(features)
        for attention, feed in (layer.children() for layer in self.layers):
            latents = latents + attention(features, latents)
            latents = latents + feed(latents)
        tokens = self.norm_out(self.proj_out(latents)).unflatten(1, (FRAMES, -1))
        return tokens[:, torch.linspace(0, FRAMES - 1, frames).round().long()]
