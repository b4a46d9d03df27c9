"""The checkpoint's towers as the host's CLIP and CLIP_VISION, and the host's encoders behind our protocol."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import comfy.clip_vision
import comfy.model_management
import comfy.sd
import comfy.sd1_clip
import comfy.supported_models_base
import comfy.text_encoders.sd2_clip
import folder_paths
import torch
from torch import Tensor

from ...errors import InbetweenError
from ...models.diffusion.conditions import Text
from ...models.dynamicrafter.small_vae import LATENT_SCALE
from ...models.dynamicrafter.towers import END, PAD, START, Tower, tower_input


def host_clip(tower: Tower) -> Any:
    width = tower.config["hidden_size"]
    tokens = {"start": START, "end": END, "pad": PAD}
    body = partial(comfy.sd1_clip.SDClipModel, textmodel_json_config=tower.config, special_tokens=tokens)
    model = partial(comfy.sd1_clip.SD1ClipModel, clip_name="h", clip_model=body)
    target = comfy.supported_models_base.ClipTarget(comfy.text_encoders.sd2_clip.SD2Tokenizer, model)
    weights = {f"clip_h.transformer.text_model.{key}": value for key, value in tower.weights.items()}
    weights["clip_h.transformer.text_projection.weight"] = torch.eye(width)  # the pooled output is not used
    count = sum(value.numel() for value in weights.values())
    return comfy.sd.CLIP(target, folder_paths.get_folder_paths("embeddings"), parameters=count, state_dict=weights)


def host_clip_vision(tower: Tower) -> Any:
    vision = comfy.clip_vision.ClipVisionModel(tower.config)
    vision.load_sd({f"vision_model.{key}": value for key, value in tower.weights.items()})
    return vision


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
