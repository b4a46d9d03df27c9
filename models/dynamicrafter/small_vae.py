"""The demo model's stand-in for the VAE: the same 8x scale and interface, at a thousandth of the cost."""

from torch import Tensor, nn

LATENT_SCALE = 0.18215
"""Brings either VAE's latents to about unit variance."""


class Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(*(layer for _ in range(2) for layer in (nn.SiLU(), nn.Conv2d(width, width, 3, padding=1))))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class SmallVAE(nn.Module):
    """A linear encoder, so that latents move smoothly as shapes do, and a decoder that restores the edges."""

    def __init__(self, channels: int = 8, width: int = 80) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, channels, 12, stride=8, padding=2, padding_mode="replicate")
        self.painter = nn.Sequential(
            nn.Conv2d(channels, width, 3, padding=1, padding_mode="replicate"),
            *(Residual(width) for _ in range(3)),
            nn.Conv2d(width, 32 * 4, 1),
            nn.PixelShuffle(2),
            Residual(32),
            nn.Conv2d(32, 16 * 4, 1),
            nn.PixelShuffle(2),
            Residual(16),
            nn.Conv2d(16, 3 * 4, 1),
            nn.PixelShuffle(2),
        )

    def encode(self, image: Tensor) -> Tensor:
        """(B, 3, H, W) in [-1, 1] to (B, C, H/8, W/8)."""
        return self.patches(image) / LATENT_SCALE

    def decode(self, latent: Tensor) -> Tensor:
        return self.painter(latent * LATENT_SCALE)
