"""Live previews. The host shows a video latent's first frame, which here is only the image that was given."""

from collections.abc import Iterable, Sequence
from typing import Any

import comfy.utils
import latent_preview
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from ..models.diffusion.backbone import Patch
from ..models.diffusion.conditions import Condition
from ..models.diffusion.schedule import Level
from ..models.diffusion.solver import Denoiser
from ..models.dynamicrafter.small_vae import SmallVAE
from ..progress import Item
from . import progress

SIDE = 2
"""Frames along each side of a preview."""


def contact_sheet(latent: Tensor) -> Tensor:
    """(B, C, T, h, w) as a clip of one frame, which holds evenly spaced inner frames in reading order."""
    frames = latent.shape[2]
    if frames - 2 < SIDE**2:
        return latent[:, :, frames // 2, None]
    chosen = torch.linspace(0, frames - 1, SIDE**2 + 2)[1:-1].round().long()
    return rearrange(latent[:, :, chosen], "b c (rows columns) h w -> b c 1 (rows h) (columns w)", rows=SIDE)


def fit_colours(latent_format: Any, vae: SmallVAE) -> None:
    """Gives the format the least-squares map from the sampler's latents to colour, on smooth random pictures."""
    coarse = 2 * torch.rand(8, 3, 5, 5, generator=torch.Generator().manual_seed(0)) - 1
    pictures = F.interpolate(coarse, size=128, mode="bilinear")
    pairs = latent_format.process_in(vae.encode(pictures)), F.avg_pool2d(pictures, 8)
    latents, colours = (rearrange(each, "b c h w -> (b h w) c") for each in pairs)
    *factors, bias = torch.linalg.lstsq(F.pad(latents, (0, 1), value=1), colours, driver="gelsd").solution.tolist()
    latent_format.latent_rgb_factors, latent_format.latent_rgb_factors_bias = factors, bias


class Previews:
    """For a node that samples by itself. Its pipeline takes `watched(backbone)` and `track` from here."""

    def __init__(self, model: Any) -> None:
        self.previewer = latent_preview.get_previewer(model.load_device, model.model.latent_format)
        self.estimate: Tensor | None = None

    def watched(self, backbone: Any) -> Any:
        return _Watched(backbone, self) if self.previewer else backbone

    def track(self, items: Sequence[Item], label: str, /) -> Iterable[Item]:
        bar = comfy.utils.ProgressBar(len(items))
        for done, item in enumerate(progress.track(items, label), 1):
            self.estimate = None
            yield item
            if label == "Sampling" and self.estimate is not None:
                image = self.previewer.decode_latent_to_preview_image("JPEG", contact_sheet(self.estimate.float()))
                bar.update_absolute(done, preview=image)


class _Watched:
    """A backbone that keeps each step's first estimate, which is the forward pass on the prompt."""

    def __init__(self, backbone: Any, previews: Previews) -> None:
        self._backbone, self._previews = backbone, previews

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backbone, name)

    def with_weights(self, tensors: dict[str, Tensor]) -> "_Watched":
        return _Watched(self._backbone.with_weights(tensors), self._previews)

    def denoiser(self, condition: Condition, patches: Sequence[Patch] = (), backwards: bool = False) -> Denoiser:
        denoise = self._backbone.denoiser(condition, patches, backwards)

        def watched(x: Tensor, level: Level) -> Tensor:
            clean = denoise(x, level)
            if self._previews.estimate is None:
                self._previews.estimate = clean
            return clean

        return watched
