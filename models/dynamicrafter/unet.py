"""DynamiCrafter's U-Net: a latent-diffusion U-Net with temporal convolutions and temporal attention."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..diffusion.conditions import Text
from .layers import (
    Attention,
    Context,
    CrossAttention,
    Downsample,
    Factory,
    ResBlock,
    StemTransformer,
    TemporalAttention,
    Transformer,
    TransformerBlock,
    Upsample,
    per_frame,
)


@dataclass(frozen=True)
class UNetConfig:
    """The defaults are those of the released model."""

    latent_channels: int = 4
    widths: tuple[int, ...] = (320, 640, 1280, 1280)
    attention: tuple[bool, ...] = (True, True, True, False)
    """Whether each level has transformers."""
    depth: int = 2
    """Residual blocks per level on the way down."""
    head_width: int = 64
    stem_width: int = 512
    context_width: int = 1024
    expansion: int = 4
    groups: int = 32
    dropout: float = 0.1

    def __post_init__(self) -> None:
        if len(self.widths) != len(self.attention):
            raise ValueError("each level needs a width and an attention flag")
        if any(width % self.head_width for width in (*self.widths, self.stem_width)):
            raise ValueError(f"widths must be multiples of the head width, {self.head_width}")


class Stage(nn.ModuleList):
    def forward(self, x: Tensor, context: Context) -> Tensor:
        for layer in self:
            x = layer(x, context)
        return x


class Stem(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return per_frame(self[0], x).contiguous()


def sinusoids(values: Tensor, width: int) -> Tensor:
    """(B,) to (B, width), cosines first."""
    rates = torch.exp(-math.log(10000) * torch.arange(width // 2, device=values.device) / (width // 2))
    angles = values.float()[:, None] * rates
    return torch.cat([angles.cos(), angles.sin()], 1)


class UNet(nn.Module):
    def __init__(self, config: UNetConfig, make: Factory) -> None:
        super().__init__()
        self.config = config
        self.recompute = False
        """Gradient checkpointing: less memory in a backward pass, for a third more time."""
        make = replace(make, groups=config.groups)
        base, head = config.widths[0], config.head_width

        def embedding() -> nn.Module:
            return nn.Sequential(make("Linear", base, 4 * base), nn.SiLU(), make("Linear", 4 * base, 4 * base))

        def residual(width_in: int, width: int) -> nn.Module:
            return ResBlock(width_in, width, 4 * base, config.dropout, make)

        def temporal(width: int) -> TransformerBlock:
            first, second = (TemporalAttention(width, head, make) for _ in range(2))
            return TransformerBlock(width, config.expansion * width, first, second, make)

        def transformers(width: int) -> list[nn.Module]:
            cross = CrossAttention(width, head, make, config.context_width)
            spatial = TransformerBlock(width, config.expansion * width, Attention(width, head, make), cross, make)
            return [Transformer(width, spatial, make), Transformer(width, temporal(width), make)]

        def stage(width_in: int, level: int) -> Stage:
            width = config.widths[level]
            return Stage([residual(width_in, width), *(transformers(width) if config.attention[level] else [])])

        self.time_embed, self.fps_embedding = embedding(), embedding()
        self.input_blocks = nn.ModuleList([Stem(make("Conv2d", 2 * config.latent_channels, base, 3, padding=1))])
        self.init_attn = Stage([StemTransformer(base, temporal(config.stem_width), make)])
        skips = [base]
        for level, width in enumerate(config.widths):
            if level:
                self.input_blocks.append(Stage([Downsample(skips[-1], make)]))
                skips.append(skips[-1])
            for _ in range(config.depth):
                self.input_blocks.append(stage(skips[-1], level))
                skips.append(width)
        self.middle_block = Stage([residual(width, width), *transformers(width), residual(width, width)])
        self.output_blocks = nn.ModuleList()
        for level in reversed(range(len(config.widths))):
            for block in range(config.depth + 1):
                rising = stage(width + skips.pop(), level)
                width = config.widths[level]
                if level and block == config.depth:
                    rising.append(Upsample(width, make))
                self.output_blocks.append(rising)
        self.out = nn.Sequential(
            make.group_norm(base), nn.SiLU(), make("Conv2d", base, config.latent_channels, 3, padding=1)
        )

    def forward(self, x: Tensor, timestep: Tensor, fps: Tensor, text: Text, image: Tensor) -> Tensor:
        """Predicts v (B, C, T, h, w).

        Args:
            x: (B, 2C, T, h, w), the noisy latent and then the ends. Any T, h and w.
            timestep, fps: (B,).
            image: (B, T, N, D), each frame's image tokens.
        """
        base = self.config.widths[0]
        time = self.time_embed(sinusoids(timestep, base).to(x.dtype))
        context = Context(time + self.fps_embedding(sinusoids(fps, base).to(x.dtype)), text, image)

        def run(stage: nn.Module, x: Tensor) -> Tensor:
            return checkpoint(stage, x, context, use_reentrant=False) if self.recompute else stage(x, context)

        stem, *falling = self.input_blocks
        skips = [run(self.init_attn, stem(x.movedim(1, -1)))]
        for stage in falling:
            skips.append(run(stage, skips[-1]))
        x = run(self.middle_block, skips[-1])
        for stage in self.output_blocks:
            # An odd side was rounded up on the way down, so it comes back one too long.
            height, width = skips[-1].shape[2:4]
            x = run(stage, torch.cat([x[:, :, :height, :width], skips.pop()], -1))
        return per_frame(self.out, x).movedim(-1, 1)
