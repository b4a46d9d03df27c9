"""The host's CLIP, CLIP_VISION and VAE behind the Encoders protocol."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import comfy.model_management
import torch
from torch import Tensor

from ...errors import InbetweenError
from ...models.diffusion.conditions import Text
from ...models.dynamicrafter.small_vae import LATENT_SCALE
from ...models.dynamicrafter.towers import tower_input


@dataclass(frozen=True)
class HostEncoders:
    clip: Any = None
    clip_vision: Any = None
    vae: Any = None

    def resident(self) -> AbstractContextManager[None]:
        return nullcontext()  # the host decides

    def text(self, prompt: str) -> Text:
        """Brackets are words here, and not weights, as on the command line."""
        if self.clip is None:
            raise InbetweenError(
                "The checkpoint has no text encoder. Connect Load CLIP, with OpenCLIP ViT-H (Stable Diffusion 2's)."
            )
        return Text(self.clip.encode_from_tokens(self.clip.tokenize(prompt, disable_weights=True))[:, None])

    def features(self, pixels: Tensor) -> Tensor:
        """The host's own `encode_image` resizes in another way, and rounds to 8 bits."""
        vision = self.clip_vision
        if vision is None:
            raise InbetweenError("The checkpoint has no image encoder. Connect Load CLIP Vision, with CLIP-ViT-H-14.")
        comfy.model_management.load_models_gpu([vision.patcher])
        return vision.model(pixel_values=tower_input(pixels, vision.image_size).to(vision.load_device))[0].float()

    def encode(self, pixels: Tensor) -> Tensor:
        latent = self.vae.encode(pixels)
        if latent.ndim != 4:
            raise InbetweenError("The VAE is a video model's. Connect the one from Load DynamiCrafter.")
        return latent.to(comfy.model_management.get_torch_device(), torch.float32) * LATENT_SCALE

    def decode(self, latents: Tensor) -> Tensor:
        return self.vae.decode(latents / LATENT_SCALE).float()
