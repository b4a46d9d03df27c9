"""The demo model: DynamiCrafter's network and objective at a small size, trained from scratch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ..data.footage import read_footage
from ..data.manifest import Clip
from ..models.diffusion.backbone import Profile
from ..models.diffusion.conditions import Condition, Picture, Text
from ..models.diffusion.loss import velocity_error
from ..models.diffusion.solver import seeded
from ..models.dynamicrafter import checkpoint, towers
from ..models.dynamicrafter.backbone import DynamiCrafter
from ..models.dynamicrafter.encoders import CheckpointEncoders, build_tower, tokenize, tower_body
from ..models.dynamicrafter.layers import Factory, ResBlock, Transformer
from ..models.dynamicrafter.network import UNSEEN, Network
from ..models.dynamicrafter.resampler import FRAMES, ResamplerConfig
from ..models.dynamicrafter.small_vae import LATENT_SCALE, SmallVAE
from ..models.dynamicrafter.unet import UNetConfig
from ..models.weights_file import Weights
from ..pipeline import Pipeline
from ..presets import settings_for
from .autoencoder import Autoencoding
from .examples import dropped, model_fps
from .loop import Example, Objective, Recipe, Run
from .muon import from_scratch
from .previews import write_preview

PROFILE = Profile("untrained", size=(64, 64), guidance=2.0)
UNET = UNetConfig(
    8,
    (64, 96),
    (True, True),
    1,
    head_width=32,
    stem_width=32,
    context_width=32,
    expansion=2,
    groups=4,
    dropout=0,
)
RESAMPLER = ResamplerConfig(
    feature_width=32, width=32, context_width=32, inner_width=32, head_width=32, depth=1, queries=32
)
TEXT = towers.text_config(width=32, layers=2)
VISION = towers.vision_config(width=32, layers=1, patch=16, side=64)


def _attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """On sequences this short, the fused kernel's backward pass is slower than the plain products."""
    return (q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5).softmax(-1) @ v


class Denoising(Objective):
    """The v loss under one caption per clip, as the released backbone was trained."""

    def __init__(self, vae: SmallVAE, clips: Sequence[Clip]) -> None:
        super().__init__()
        self.vae, self.clips = vae.requires_grad_(False), clips
        self.network = Network(UNET, RESAMPLER, Factory(attend=_attend))
        self.text, self.vision = build_tower(TEXT), build_tower(VISION)
        nn.init.normal_(self.network.image_proj_model.latents)
        for name, table in self.text.named_parameters():
            if "embedding" in name:
                nn.init.normal_(table, std=0.5 if "token" in name else 0.25)
        # Each block starts as the identity.
        last = [self.network.out[-1]]
        for block in self.network.modules():
            if isinstance(block, ResBlock):
                last += [block.out_layers[-1], block.get_submodule("temopral_conv.conv4.3")]
            elif isinstance(block, Transformer):
                last.append(block.proj_out)
        for value in nn.ModuleList(last).parameters():
            nn.init.zeros_(value)

    def example(self, number: int, random: Random) -> Example:
        clip, kind = random.choice(self.clips), random.random()
        start, span, caption = 0.0, 1.0, clip.caption
        if kind < 0.04:  # a still of one end
            start, span = random.randrange(2), 0
            caption = (clip.last_caption if start else clip.first_caption) or caption
        elif kind < 0.14:  # a part, at a higher frame rate
            span = random.uniform(0.15, 0.6)
            start = random.uniform(0, 1 - span)
        footage = read_footage(clip, start + span * torch.linspace(0, 1, FRAMES), PROFILE.size)
        no_text, no_image = dropped(random)
        shown = torch.full_like(footage.pixels[:1], 0.5) if no_image else footage.pixels[:1]
        width, height = PROFILE.size
        return {
            "pixels": footage.pixels,
            "tokens": tokenize("" if no_text else caption)[0],
            "shown": towers.tower_input(shown, VISION["image_size"])[0],
            "fps": torch.tensor(model_fps(FRAMES, span * footage.seconds)),
            # More often at high noise, where the path between the ends is decided.
            "timestep": torch.tensor(int(1000 * random.random() ** 0.6)),
            "noise": seeded(random.getrandbits(63))(torch.empty(UNET.latent_channels, FRAMES, height // 8, width // 8)),
        }

    def forward(self, batch: Example) -> dict[str, Tensor]:
        pixels = batch["pixels"]
        latents = self.vae.encode(2 * pixels.flatten(0, 1).movedim(-1, 1) - 1).float() * LATENT_SCALE
        clean = latents.unflatten(0, pixels.shape[:2]).transpose(1, 2)
        features = self.vision(batch["shown"]).last_hidden_state
        text = Text(self.text(batch["tokens"]).last_hidden_state[:, None])
        ends = Picture(clean[:, :, 0], features), Picture(clean[:, :, -1], features)
        backbone = DynamiCrafter(self.network, PROFILE, clean.device, torch.float32)
        denoise = backbone.denoiser(Condition(*ends, text, FRAMES, batch["fps"]))
        level = backbone.schedule.level(batch["timestep"].view(-1, 1, 1, 1, 1))
        return {"v": velocity_error(denoise, clean, batch["noise"], level).mean()}

    def optimizers(self, rate: float) -> Sequence[Optimizer]:
        return from_scratch(self, rate)

    def save(self, path: Path) -> None:
        """As a half-precision checkpoint in the released layout."""
        parts = {
            checkpoint.UNET: {k: v for k, v in self.network.state_dict().items() if checkpoint.RESAMPLER not in k},
            checkpoint.RESAMPLER: self.network.image_proj_model.state_dict(),
            checkpoint.VAE: self.vae.state_dict(),
            checkpoint.TEXT: towers.as_open_clip(towers.Tower(TEXT, tower_body(self.text).state_dict())),
            checkpoint.VISION: towers.as_open_clip(towers.Tower(VISION, tower_body(self.vision).state_dict())),
        }
        tensors = {prefix + key: value.half() for prefix, part in parts.items() for key, value in part.items()}
        settings = {"size": PROFILE.size, "guidance": PROFILE.guidance} | {name: getattr(UNET, name) for name in UNSEEN}
        Weights("base", "", tensors, settings).save(path)


def train_base(clips: Sequence[Clip], recipe: Recipe, run: Run) -> Path:
    """Trains the VAE and then the rest, each for the recipe's steps, and returns the checkpoint's path."""
    torch.manual_seed(recipe.seed)
    vae = SmallVAE(UNET.latent_channels)
    run.train("autoencoder", Autoencoding(vae, clips, PROFILE.size), replace(recipe, batch=2 * recipe.batch))
    torch.manual_seed(recipe.seed)
    objective, path, cpu = Denoising(vae, clips), run.folder / "base.safetensors", torch.device("cpu")

    def on_save(step: int) -> None:
        objective.save(path)
        if run.previews:
            saved = checkpoint.Checkpoint.read(path)
            pipeline = Pipeline(DynamiCrafter.load(saved, cpu, torch.float32), CheckpointEncoders.load(saved, cpu))
            write_preview(
                pipeline, clips[0], settings_for(), PROFILE.size, run.folder / f"previews/base-{step:06d}.mp4"
            )

    run.train("denoiser", objective, recipe, on_save)
    return path
