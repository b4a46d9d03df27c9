"""Wan's text encoder, image encoder and VAE behind the Encoders protocol."""

from dataclasses import dataclass
from typing import Any, ClassVar

import comfy.latent_formats
import torch
from torch import Tensor

from ...errors import InbetweenError, finite
from ...models.diffusion.backbone import picture
from ...models.diffusion.conditions import Picture, Text
from ..host.encoders import HostEncoders
from .model import STRIDE, pixel_frames

FORMATS = {16: comfy.latent_formats.Wan21, 48: comfy.latent_formats.Wan22}


def is_wan_vae(vae: Any) -> bool:
    return type(getattr(vae, "first_stage_model", None)).__name__ == "WanVAE" and vae.latent_channels in FORMATS


class WanEncoders(HostEncoders):
    def text(self, prompt: str) -> Text:
        if not hasattr(getattr(self.clip, "cond_stage_model", None), "umt5xxl"):
            raise InbetweenError("The text encoder is not Wan's. Connect Load CLIP, with UMT5 and the type `wan`.")
        return super().text(prompt)

    def features(self, pixels: Tensor) -> Tensor:
        """Empty. Guidance replaces a picture's features, and Wan's image tokens must stay: see `WanPicture`."""
        return torch.zeros(len(pixels), 0, 0)

    def encode(self, pixels: Tensor) -> Tensor:
        return torch.cat([self.encode_clip(image[None])[:, :, 0] for image in pixels])

    def encode_clip(self, pixels: Tensor) -> Tensor:
        """(1, C, T, h, w) from 4 (T - 1) + 1 frames."""
        return self._format().process_in(finite(self.vae.encode(pixels).float(), "The VAE's encoder"))

    def decode(self, latents: Tensor) -> Tensor:
        """The latents are one whole clip's, since each is decoded with those before it."""
        return self.vae.decode(self._format().process_out(latents.transpose(0, 1)[None]))[0].float()

    def _format(self) -> Any:
        if not is_wan_vae(self.vae):
            raise InbetweenError("The VAE is not Wan's. Connect Load VAE, with the one that the model was made for.")
        return FORMATS[self.vae.latent_channels]()


@dataclass(frozen=True)
class WanPicture(Picture):
    """It keeps its pixels, because Wan's VAE encodes a picture together with the frames before it."""

    pixels: Tensor
    vision: Any
    """The host's image tokens, for the models that read them."""
    encoders: WanEncoders
    stride: ClassVar[int] = STRIDE

    def held(self, frames: int) -> Tensor:
        return self.encoders.encode_clip(self.pixels.expand(pixel_frames(frames), -1, -1, -1))


@picture.register
def _wan_picture(encoders: WanEncoders, pixels: Tensor) -> Picture:
    vision = None if encoders.clip_vision is None else encoders.clip_vision.encode_image(pixels, crop=False)
    return WanPicture(encoders.encode(pixels), encoders.features(pixels), pixels, vision, WanEncoders(vae=encoders.vae))
