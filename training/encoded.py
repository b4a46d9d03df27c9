"""Clips as the video model reads them, for the objectives that tune it."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

from ..clips.fit import Size
from ..data.footage import Footage, read_footage
from ..data.manifest import Clip
from ..models.diffusion.conditions import Condition, Picture, Text
from ..models.diffusion.schedule import Level
from ..models.diffusion.solver import seeded
from ..pipeline import GREY, Pipeline
from .cache import Cache
from .examples import dropped, model_fps
from .loop import Run


@dataclass(frozen=True)
class Noised:
    """One clip at one noise level."""

    clean: Tensor
    noise: Tensor
    level: Level
    condition: Condition
    has_text: bool
    steps: list[Text]
    """Its plan's, encoded."""
    pictures: tuple[Picture, Picture]
    """Its ends, even when the condition leaves the image tokens out."""
    masks: Tensor | None
    """(T, h, w)."""


class EncodedClips:
    def __init__(self, pipeline: Pipeline, run: Run, size: Size, frames: int) -> None:
        self.pipeline, self.run, self.size, self.frames = pipeline, run, size, frames
        self.cache = self.cache_of(pipeline.backbone.profile.identity)
        with torch.no_grad():
            self.empty, self.grey = pipeline.encoders.text(""), pipeline.encoders.features(GREY)

    def cache_of(self, network: str) -> Cache:
        return Cache(self.run.folder / "cache", f"{network} {self.size} {self.frames}")

    def footage(self, clip: Clip) -> Footage:
        return read_footage(clip, torch.linspace(0, 1, self.frames), self.size)

    def encode(self, clips: Sequence[Clip]) -> list[Clip]:
        with self.pipeline.encoders.resident():
            return self.cache.fill(self.run, "Encoding", clips, self._encode)

    def _encode(self, clip: Clip) -> dict[str, Tensor]:
        footage, encoders = self.footage(clip), self.pipeline.encoders
        latents = encoders.encode(footage.pixels)
        tensors = {"latents": latents, "features": encoders.features(footage.pixels[[0, -1]])}
        prompts = [clip.caption, *(step.text for step in (clip.plan.steps if clip.plan else ()))]
        tensors |= {f"text.{index}": encoders.text(prompt).tokens for index, prompt in enumerate(prompts)}
        if footage.masks is not None:
            tensors["masks"] = F.interpolate(footage.masks[None], latents.shape[-2:], mode="area")[0]
        return {key: value.half() for key, value in tensors.items()} | {"seconds": torch.tensor(footage.seconds)}

    def noised(self, clip: Clip, random: Random, may_drop: bool = True) -> Noised:
        backbone = self.pipeline.backbone
        stored = {key: value.to(backbone.device, torch.float32) for key, value in self.cache[clip].items()}
        clean = stored["latents"].transpose(0, 1)[None]
        first, last = (Picture(clean[:, :, end], stored["features"][[end]]) for end in (0, -1))
        caption, *steps = (Text(stored[f"text.{index}"]) for index in range(sum("text" in key for key in stored)))
        no_text, no_image = dropped(random) if may_drop else (False, False)
        fps = model_fps(self.frames, stored["seconds"].item())
        condition = Condition(first, last, self.empty if no_text else caption, self.frames, fps)
        if no_image:
            condition = condition.negative(condition.text, self.grey)
        level = backbone.schedule.level(random.randrange(backbone.schedule.LENGTH))
        noise = seeded(random.getrandbits(63))(clean)
        return Noised(clean, noise, level, condition, not no_text, steps, (first, last), stored.get("masks"))
