"""The encoders outside ComfyUI: transformers' CLIP towers and diffusers' VAE, on the checkpoint's weights."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ...errors import InbetweenError
from ..devices import native_bf16
from ..diffusion.conditions import Text
from .checkpoint import REMEDY, TEXT, VAE, VISION, Checkpoint, Part
from .small_vae import LATENT_SCALE
from .towers import CONTEXT, END, PAD, START, Tower, text_tower, tower_input, vision_tower
from .vae import small_vae, vae_shape

PIXELS_AT_ONCE = 2 * 512 * 320


@cache
def _tokenizer() -> Any:
    from open_clip.tokenizer import SimpleTokenizer

    return SimpleTokenizer()


def tokenize(prompt: str) -> Tensor:
    """(pieces, 77). A long prompt is cut into pieces that are encoded apart, as ComfyUI does."""
    words, room = _tokenizer().encode(prompt), CONTEXT - 2
    pieces = [words[start : start + room] for start in range(0, max(len(words), 1), room)]
    return torch.tensor([[START, *piece, END, *[PAD] * (room - len(piece))] for piece in pieces])


def build_tower(config: dict[str, Any]) -> Any:
    import transformers

    if "patch_size" in config:
        return transformers.CLIPVisionModel(transformers.CLIPVisionConfig(**config))
    return transformers.CLIPTextModel(transformers.CLIPTextConfig(**config))


def tower_body(model: Any) -> nn.Module:
    """The module that holds a tower's weights, which is one level down before transformers 5."""
    return getattr(model, "text_model", getattr(model, "vision_model", model))


class _Fetched(nn.Module):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device

    def forward(self, weight: Tensor) -> Tensor:
        return weight.to(self.device).float()


def _load_tower(tower: Tower, device: torch.device) -> nn.Module:
    """It runs in fp32, on a copy of each weight that lasts while that weight is in use."""
    from accelerate import init_empty_weights

    with init_empty_weights():
        model = build_tower(tower.config)
    tower_body(model).load_state_dict(tower.weights, assign=True)
    for module in [*model.modules()]:
        for name in dict(module.named_parameters(recurse=False)):
            parametrize.register_parametrization(module, name, _Fetched(device), unsafe=True)
        for name, buffer in module.named_buffers(recurse=False):
            setattr(module, name, buffer.to(device))
    return model.requires_grad_(False).eval()


class _StableVAE(nn.Module):
    def __init__(self, part: Part) -> None:
        from diffusers import AutoencoderKL
        from diffusers.loaders.single_file_utils import convert_ldm_vae_checkpoint

        super().__init__()
        shape = vae_shape(part)
        with torch.device("meta"):
            self.vae = AutoencoderKL(
                down_block_types=("DownEncoderBlock2D",) * 4,
                up_block_types=("UpDecoderBlock2D",) * 4,
                block_out_channels=shape.widths,
                layers_per_block=shape.depth,
                latent_channels=shape.channels,
            )
        try:
            renamed = convert_ldm_vae_checkpoint(part.tensors, self.vae.config)
        except (KeyError, AttributeError) as error:
            raise InbetweenError(f"{part.file} is incomplete: its VAE lacks {error}. {REMEDY}") from error
        weights = Part(part.file, part.name, renamed).matching(self.vae.state_dict())
        self.vae.load_state_dict(weights, assign=True)
        self.requires_grad_(False)

    def encode(self, image: Tensor) -> Tensor:
        return self.vae.encode(image).latent_dist.mean

    def decode(self, latent: Tensor) -> Tensor:
        return self.vae.decode(latent).sample


@dataclass
class CheckpointEncoders:
    """The towers stay in the checkpoint's precision, off the device.

    Each is built when it is first needed: importing transformers is half the start of a run that needs neither.
    """

    text_tower: Tower
    vision_tower: Tower
    vae: Any
    device: torch.device

    @classmethod
    def load(cls, checkpoint: Checkpoint, device: torch.device) -> "CheckpointEncoders":
        for prefix, name in ((TEXT, "text encoder"), (VISION, "image encoder")):
            if not checkpoint.has(prefix):
                raise InbetweenError(
                    f"{checkpoint.name} has no {name}. Name an OpenCLIP ViT-H-14 file with --clip, "
                    f"or use a checkpoint that holds everything. {REMEDY}"
                )
        text = text_tower(checkpoint.part(TEXT, "text encoder"))
        vision = vision_tower(checkpoint.part(VISION, "image encoder"))
        part = checkpoint.part(VAE, "VAE")
        # The VAE overflows in fp16.
        vae = (small_vae(part) or _StableVAE(part)).to(device, torch.bfloat16 if native_bf16(device) else torch.float32)
        return cls(text, vision, vae, device)

    @cached_property
    def text_model(self) -> Any:
        return _load_tower(self.text_tower, self.device)

    @cached_property
    def vision_model(self) -> Any:
        return _load_tower(self.vision_tower, self.device)

    def resident(self) -> AbstractContextManager[None]:
        return parametrize.cached()

    def text(self, prompt: str) -> Text:
        hidden = self.text_model(tokenize(prompt).to(self.device)).last_hidden_state
        return Text(hidden.flatten(0, 1)[None, None])

    def features(self, pixels: Tensor) -> Tensor:
        planes = tower_input(pixels, self.vision_model.config.image_size)
        return self.vision_model(planes.to(self.device)).last_hidden_state

    def encode(self, pixels: Tensor) -> Tensor:
        images = pixels.movedim(-1, 1).split(max(1, PIXELS_AT_ONCE // pixels[0, ..., 0].numel()))
        like = next(self.vae.parameters())
        return torch.cat([self.vae.encode((2 * image - 1).to(like)).float() for image in images]) * LATENT_SCALE

    def decode(self, latents: Tensor) -> Tensor:
        chunks = latents.split(max(1, PIXELS_AT_ONCE // (64 * latents[0, 0].numel())))
        like = next(self.vae.parameters())
        images = torch.cat([self.vae.decode((chunk / LATENT_SCALE).to(like)).float() for chunk in chunks])
        return ((images + 1) / 2).clamp(0, 1).movedim(1, -1)
