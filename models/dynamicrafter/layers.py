"""The U-Net's blocks. Between layers a clip is always (B, T, H, W, C), so that convolutions see a
channels-last view of it and linear layers take it as it is.

Attribute names, spelling included, are those of the released checkpoint.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from ..diffusion.conditions import Text

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Scaled dot-product attention on (batch, heads, tokens, width)."""
FEED_AT_ONCE = 2**22
"""Values per call of a feed-forward layer, whose inside is 16 times as large and would set the peak memory."""
SCORES_AT_ONCE = 2**28


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return (attend_in_pieces if q.device.type == "mps" else F.scaled_dot_product_attention)(q, k, v)


def attend_in_pieces(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """For Apple silicon. There torch holds every score at once, which fails above 4 GB, and some versions misread
    up to 8 queries that are not contiguous, such as a still clip's frames."""
    pieces = q.tensor_split(math.ceil(q[..., 0].numel() * k.shape[2] / SCORES_AT_ONCE), 2)
    k, v = k.contiguous(), v.contiguous()
    return torch.cat([F.scaled_dot_product_attention(piece.contiguous(), k, v) for piece in pieces], 2)


class Linear(nn.Linear):
    """On a CPU, tokens (B, T, N, C) go through a 1 x 1 convolution, whose kernels are up to twice as fast as BLAS."""

    def forward(self, input: Tensor) -> Tensor:
        if input.device.type != "cpu" or input.ndim != 4 or input.requires_grad:
            return super().forward(input)
        kernel = self.weight[..., None, None]
        return per_frame(lambda planes: F.conv2d(planes, kernel, self.bias), input.unsqueeze(3)).squeeze(3)


@dataclass(frozen=True)
class Factory:
    """Makes the layers that hold weights. A host passes its own, to offload and cast them."""

    layers: Any = nn
    attend: Attend = attend
    device: torch.device | str | None = None
    dtype: torch.dtype | None = None
    groups: int = 32

    def __call__(self, kind: str, *args: Any, **options: Any) -> Any:
        layer = getattr(self.layers, kind)
        if layer is nn.Linear:
            layer = Linear
        return layer(*args, **options, device=self.device, dtype=self.dtype)

    def group_norm(self, width: int, eps: float = 1e-5) -> nn.Module:
        return self("GroupNorm", self.groups, width, eps=eps)


@dataclass(frozen=True)
class Context:
    time: Tensor
    """(B, E): the embedding of the timestep and the frame rate."""
    text: Text
    image: Tensor
    """(B, T, N, D)."""


def per_frame(layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Runs a 2-D layer on each frame."""
    return layer(x.flatten(0, 1).movedim(-1, 1)).movedim(1, -1).unflatten(0, x.shape[:2])


def per_clip(layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Runs a 3-D layer on each clip."""
    return layer(x.movedim(-1, 1)).movedim(1, -1)


@cache
def _flat(conv3d: Any) -> Any:
    """A convolution along time as a 2-D one over (T, H * W), whose kernels are over twice as fast on a CPU."""

    class TemporalConv(conv3d):
        def _conv_forward(self, x: Tensor, weight: Tensor, bias: Tensor, **_: Any) -> Tensor:
            return F.conv2d(x.flatten(3), weight.flatten(3), bias, padding=(1, 0)).unflatten(3, x.shape[3:])

    return TemporalConv


class TemporalConvs(nn.Module):
    def __init__(self, width: int, dropout: float, make: Factory) -> None:
        super().__init__()

        def stage(*extra: nn.Module) -> nn.Module:
            conv = _flat(make.layers.Conv3d)(width, width, (3, 1, 1), device=make.device, dtype=make.dtype)
            return nn.Sequential(make.group_norm(width), nn.SiLU(), *extra, conv)

        self.conv1 = stage()
        self.conv2, self.conv3, self.conv4 = (stage(nn.Dropout(dropout)) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv4(self.conv3(self.conv2(self.conv1(x))))


class ResBlock(nn.Module):
    def __init__(self, width_in: int, width: int, time_width: int, dropout: float, make: Factory) -> None:
        super().__init__()
        self.in_layers = nn.Sequential(
            make.group_norm(width_in), nn.SiLU(), make("Conv2d", width_in, width, 3, padding=1)
        )
        self.emb_layers = nn.Sequential(nn.SiLU(), make("Linear", time_width, width))
        self.out_layers = nn.Sequential(
            make.group_norm(width), nn.SiLU(), nn.Dropout(dropout), make("Conv2d", width, width, 3, padding=1)
        )
        self.skip_connection = nn.Identity() if width_in == width else make("Conv2d", width_in, width, 1)
        self.temopral_conv = TemporalConvs(width, dropout, make)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        hidden = per_frame(self.in_layers, x) + self.emb_layers(context.time)[:, None, None, None]
        x = per_frame(self.skip_connection, x) + per_frame(self.out_layers, hidden)
        return per_clip(self.temopral_conv, x)


class Attention(nn.Module):
    """Self-attention within each frame, on (B, T, N, C)."""

    def __init__(self, width: int, head_width: int, make: Factory, source_width: int | None = None) -> None:
        super().__init__()
        self.heads = width // head_width
        self.attend = make.attend
        self.to_q = make("Linear", width, width, bias=False)
        self.to_k = make("Linear", source_width or width, width, bias=False)
        self.to_v = make("Linear", source_width or width, width, bias=False)
        self.to_out = nn.Sequential(make("Linear", width, width))

    def mix(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Keys and values that all frames share, (B, 1, L, C), meet every frame's queries at once."""
        shape = q.shape
        if k.shape[1] == 1:
            q = q.flatten(1, 2).unsqueeze(1)
        q, k, v = (rearrange(x, "b t n (h d) -> (b t) h n d", h=self.heads) for x in (q, k, v))
        return self.attend(q, k, v).transpose(1, 2).reshape(shape)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return self.to_out(self.mix(self.to_q(x), self.to_k(x), self.to_v(x)))


class TemporalAttention(Attention):
    """Self-attention along time at each position, with no position code."""

    def mix(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        batch = len(q)
        q, k, v = (rearrange(x, "b t n (h d) -> (b n) h t d", h=self.heads) for x in (q, k, v))
        return rearrange(self.attend(q, k, v), "(b n) h t d -> b t n (h d)", b=batch)


class CrossAttention(Attention):
    """The sum of attention over the text and attention over that frame's image tokens."""

    def __init__(self, width: int, head_width: int, make: Factory, source_width: int) -> None:
        super().__init__(width, head_width, make, source_width)
        self.to_k_ip = make("Linear", source_width, width, bias=False)
        self.to_v_ip = make("Linear", source_width, width, bias=False)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        q, text = self.to_q(x), context.text
        out = self.mix(q, self.to_k_ip(context.image), self.to_v_ip(context.image))
        k, v = self.to_k(text.tokens), self.to_v(text.tokens)
        if text.weights is None:
            return self.to_out(out + self.mix(q, k, v))
        parts = zip(k.split(text.lengths, 2), v.split(text.lengths, 2), text.weights.unbind(2), strict=True)
        for keys, values, weight in parts:
            out = out + weight[..., None, None] * self.mix(q, keys, values)
        return self.to_out(out)


class GEGLU(nn.Module):
    def __init__(self, width: int, hidden: int, make: Factory) -> None:
        super().__init__()
        self.proj = make("Linear", width, 2 * hidden)

    def forward(self, x: Tensor) -> Tensor:
        value, gate = self.proj(x).chunk(2, -1)
        return value * F.gelu(gate)


class TransformerBlock(nn.Module):
    def __init__(self, width: int, hidden: int, first: Attention, second: Attention, make: Factory) -> None:
        super().__init__()
        self.attn1, self.attn2 = first, second
        net = nn.Sequential(GEGLU(width, hidden, make), nn.Identity(), make("Linear", hidden, width))
        self.ff = nn.ModuleDict({"net": net})
        self.norm1, self.norm2, self.norm3 = (make("LayerNorm", width) for _ in range(3))

    def forward(self, x: Tensor, context: Context) -> Tensor:
        x = x + self.attn1(self.norm1(x), context)
        x = x + self.attn2(self.norm2(x), context)
        if (pieces := math.ceil(x.numel() / FEED_AT_ONCE)) == 1:
            return x + self.ff["net"](self.norm3(x))
        return x + torch.cat([self.ff["net"](self.norm3(piece)) for piece in x.chunk(pieces, 2)], 2)


class Transformer(nn.Module):
    """A spatial transformer is normed frame by frame, and a temporal one over the whole clip."""

    def __init__(self, width: int, block: TransformerBlock, make: Factory) -> None:
        super().__init__()
        self.normed = per_clip if isinstance(block.attn1, TemporalAttention) else per_frame
        self.norm = make.group_norm(width, 1e-6)
        self.transformer_blocks = nn.ModuleList([block])
        self.proj_in, self.proj_out = self.projections(width, block.attn1.to_q.in_features, make)

    def projections(self, width: int, inner: int, make: Factory) -> tuple[nn.Module, nn.Module]:
        return make("Linear", width, inner), make("Linear", inner, width)

    def project(self, layer: nn.Module, x: Tensor) -> Tensor:
        return layer(x)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        tokens = self.project(self.proj_in, self.normed(self.norm, x).flatten(2, 3))
        tokens = self.transformer_blocks[0](tokens, context)
        return x + self.project(self.proj_out, tokens).unflatten(2, x.shape[2:4])


class StemTransformer(Transformer):
    """The temporal transformer after the first convolution, whose projections are stored as convolutions."""

    def projections(self, width: int, inner: int, make: Factory) -> tuple[nn.Module, nn.Module]:
        return make("Conv1d", width, inner, 1), make("Conv1d", inner, width, 1)

    def project(self, layer: nn.Module, x: Tensor) -> Tensor:
        return per_frame(layer, x).contiguous()


class Downsample(nn.Module):
    def __init__(self, width: int, make: Factory) -> None:
        super().__init__()
        self.op = make("Conv2d", width, width, 3, stride=2, padding=1)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return per_frame(self.op, x)


class Upsample(nn.Module):
    def __init__(self, width: int, make: Factory) -> None:
        super().__init__()
        self.conv = make("Conv2d", width, width, 3, padding=1)

    def forward(self, x: Tensor, context: Context) -> Tensor:
        return per_frame(lambda frames: self.conv(F.interpolate(frames, scale_factor=2.0)), x)
