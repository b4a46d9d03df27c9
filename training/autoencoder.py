"""The objective of the demo model's stand-in VAE."""

from collections.abc import Sequence
from random import Random

import torch
from torch import Tensor
from torch.optim import Optimizer

from ..clips.fit import Size
from ..data.footage import read_footage
from ..data.manifest import Clip
from ..models.dynamicrafter.small_vae import LATENT_SCALE, SmallVAE
from .loop import Example, Objective
from .muon import from_scratch


class Autoencoding(Objective):
    """Rebuilds frames from slightly noisy latents, which are held at zero mean and unit variance."""

    def __init__(self, vae: SmallVAE, clips: Sequence[Clip], size: Size) -> None:
        super().__init__()
        self.vae, self.clips, self.size = vae, clips, size

    def example(self, number: int, random: Random) -> Example:
        times = torch.tensor(sorted(random.random() for _ in range(2)))
        return {"pixels": read_footage(random.choice(self.clips), times, self.size).pixels}

    def forward(self, batch: Example) -> dict[str, Tensor]:
        images = 2 * batch["pixels"].flatten(0, 1).movedim(-1, 1) - 1
        latent = self.vae.encode(images).float() * LATENT_SCALE
        noise = torch.randn_like(latent) * 0.15 * torch.rand_like(latent[:, :1, :1, :1])
        error = self.vae.decode((latent + noise) / LATENT_SCALE).float() - images
        spread = (latent.square().mean() - 1).square() + latent.mean((0, 2, 3)).square().mean()
        return {"pixels": error.square().mean() + 0.2 * error.abs().mean(), "spread": 0.01 * spread}

    def optimizers(self, rate: float) -> Sequence[Optimizer]:
        return from_scratch(self, rate)
