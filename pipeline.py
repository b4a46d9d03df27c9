"""The whole job, from images to frames: which stages run, and in what order."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from .clips.fit import Size, cover, flatten, resize, same_area, size_of
from .errors import InbetweenError, finite
from .models.diffusion.backbone import Backbone, Encoders, Patch, picture
from .models.diffusion.conditions import Condition, Text
from .models.diffusion.guidance import guided
from .models.diffusion.solver import Denoiser, Draw, sample, seeded
from .models.egoin.frame_text import MIXING, Mixing, mix_steps
from .models.egoin.frame_weights import SOFTNESS, frame_weights
from .models.egoin.plan import Plan
from .models.egoin.plan_features import PlanFeatures
from .models.egoin.transition_conditioning import TransitionConditioning
from .models.vtg.bidirectional import bidirectional
from .models.vtg.blend import LoraBlend
from .models.vtg.endpoint import Endpoint
from .models.vtg.inversion import Inversion, invert_endpoint
from .models.vtg.lora import Fitting, fit_lora
from .models.vtg.noise import SlerpNoise
from .models.vtg.rotation import rotation
from .models.vtg.slerp import slerp_text
from .models.weights_file import Weights
from .presets import FRAMES, MAX_FRAMES, Settings
from .progress import Track, silent

MAX_PIXELS = 8192 * 8192
MAX_WORK_PIXELS = 1280 * 1280
REMEMBERED = 16
Result = TypeVar("Result")


@dataclass(frozen=True)
class Request:
    images: Sequence[Tensor]
    """Each (H, W, C) in [0, 1]."""
    prompts: Sequence[str] = ()
    """None, one for the whole clip, or one per image."""
    frames: int = FRAMES
    """Of each segment, with both of its ends."""
    seed: int = 0
    size: Size | None = None
    work_size: Size | None = None
    loop: bool = False
    raw: bool = False
    plan: Plan | None = None
    plan_features: PlanFeatures | None = None
    conditioning: Weights | None = None
    """A trained Transition Conditioning module, which needs the plan and its features."""
    backward: Weights | None = None
    """Tuned backward weights."""

    def __post_init__(self) -> None:
        if len(self.images) < 2:
            raise InbetweenError("A transition needs two images or more.")
        if len(self.prompts) not in (0, 1, len(self.images)):
            raise InbetweenError(
                f"There are {len(self.images)} images and {len(self.prompts)} prompts. "
                "Give one prompt for the whole clip, or one for each image."
            )
        if not 2 <= self.frames <= MAX_FRAMES:
            raise InbetweenError(f"A segment can't have {self.frames} frames. Ask for 2 to {MAX_FRAMES}.")
        for name, size, limit in (
            ("size", self.output_size, MAX_PIXELS),
            ("work size", self.work_size, MAX_WORK_PIXELS),
        ):
            if size and size[0] * size[1] > limit:
                raise InbetweenError(
                    f"The {name} {size[0]}x{size[1]} is over {limit:,} pixels. Give a smaller one."
                )
        if self.work_size and any(side % 8 for side in self.work_size):
            raise InbetweenError("The model works in blocks of 8 pixels. Give a work size in multiples of 8.")
        if self.conditioning and not (self.plan and self.plan_features):
            raise InbetweenError("A trained conditioning module needs a plan and its features. Give both.")

    @property
    def output_size(self) -> Size:
        return self.size or size_of(self.images[0])

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The images at the ends of each segment."""
        count = len(self.images)
        return [(index, (index + 1) % count) for index in range(count if self.loop else count - 1)]

    @property
    def captions(self) -> list[str]:
        return [*self.prompts] if len(self.prompts) > 1 else ["".join(self.prompts)] * len(self.images)


@dataclass
class Pipeline:
    backbone: Backbone
    encoders: Encoders
    track: Track = silent
    memory: OrderedDict[Any, Any] = field(default_factory=OrderedDict)
    """The latest LoRAs and inversions, by content. It must only ever serve one backbone."""

    @torch.no_grad()
    def generate(self, request: Request, settings: Settings) -> Tensor:
        """The clip (T, H, W, 3), on the CPU."""
        for weights in filter(None, (request.backward, request.conditioning)):
            weights.require_base(self.backbone.profile.identity)
        size = request.output_size
        work_size = request.work_size or same_area(size, self.backbone.profile.size, 8)
        keyframes = [cover(flatten(image.float())[None], size) for image in request.images]

        # All the encoding comes first, so that the encoders and the backbone need not share the device.
        encode = cache(self.encoders.text)
        pictures = [picture(self.encoders, resize(keyframe, work_size)) for keyframe in keyframes]
        grey = self.encoders.features(torch.full((1, *work_size[::-1], 3), 0.5))
        ends = [
            Endpoint(each, encode(caption)) for each, caption in zip(pictures, request.captions, strict=True)
        ]
        texts, empty = self._texts(request, settings, ends, encode), encode("")
        for end in ends:
            finite(
                torch.cat([end.picture.latent.flatten().cpu(), end.picture.features.flatten().cpu()]),
                "Encoding",
            )

        loras = [self._lora(end, settings) for end in ends]
        inversions = [self._inversion(end, lora, settings) for end, lora in zip(ends, loras, strict=True)]
        draw, latents = seeded(request.seed), []
        for (a, b), text in zip(request.pairs, texts, strict=True):
            positive = Condition(pictures[a], pictures[b], text, request.frames, settings.fps)
            first, last = loras[a], loras[b]
            patches = (
                [LoraBlend.between(first, last, torch.linspace(0, 1, request.frames))]
                if first and last
                else []
            )
            denoise = self._denoiser(
                positive, positive.negative(empty, grey), patches, request.backward, settings
            )
            latents.append(self._sample(denoise, positive, (inversions[a], inversions[b]), draw, settings))

        segments = []
        for latent, (a, b) in zip(latents, request.pairs, strict=True):
            frames = resize(finite(self.encoders.decode(latent[0].transpose(0, 1)), "Decoding").cpu(), size)
            if not request.raw:
                frames[0], frames[-1] = keyframes[a][0], keyframes[b][0]
            segments.append(frames)
        return torch.cat(
            [*(frames[:-1] for frames in segments), *([] if request.loop else [segments[-1][-1:]])]
        )

    def _texts(
        self, request: Request, settings: Settings, ends: list[Endpoint], encode: Callable[[str], Text]
    ) -> list[Text]:
        """The text of each segment. A plan is laid over the whole clip."""
        if request.plan:
            stride = request.frames - 1
            frames, steps = (
                stride * len(request.pairs) + 1,
                [encode(step.text) for step in request.plan.steps],
            )
            if request.conditioning:
                module = TransitionConditioning.from_weights(request.conditioning)
                first, last = (ends[index].picture.features for index in (0, request.pairs[-1][1]))
                whole = module(request.plan, steps, request.plan_features, first, last, frames)
            else:
                softness = SOFTNESS if settings.softness is None else settings.softness
                whole = mix_steps(
                    steps,
                    frame_weights(request.plan, frames, softness),
                    cast(Mixing, settings.mixing or MIXING),
                )
            return [
                whole.window(slice(start, start + request.frames)) for start in range(0, frames - 1, stride)
            ]
        if settings.text_slerp:
            return [slerp_text(ends[a].caption, ends[b].caption, request.frames) for a, b in request.pairs]
        captions = (
            dict.fromkeys(filter(None, (request.captions[end] for end in pair))) for pair in request.pairs
        )
        return [encode(", then ".join(distinct)) for distinct in captions]

    def _lora(self, end: Endpoint, settings: Settings) -> Weights | None:
        if not settings.lora_steps:
            return None
        fitting = Fitting(settings.lora_steps, rate=settings.lora_rate, frames=settings.still_frames)
        return self._once(end, fitting, lambda: fit_lora(self.backbone, end, fitting, self.track))

    def _inversion(self, end: Endpoint, lora: Weights | None, settings: Settings) -> Inversion | None:
        steps, frames = settings.inversion_steps, settings.still_frames
        if not (steps and settings.noise_strength):
            return None
        how = (steps, frames, lora and tuple(lora.settings.items()))
        return self._once(
            end, how, lambda: invert_endpoint(self.backbone, end, steps, lora, frames, track=self.track)
        )

    def _once(self, end: Endpoint, how: object, make: Callable[[], Result]) -> Result:
        tensors = (end.picture.latent, end.picture.features, end.caption.tokens)
        content = hashlib.sha256(b"".join(tensor.float().cpu().numpy().tobytes() for tensor in tensors))
        key = (content.digest(), end.picture.latent.shape, how)
        self.memory[key] = self.memory.pop(key) if key in self.memory else make()
        while len(self.memory) > REMEMBERED:
            self.memory.popitem(last=False)
        return self.memory[key]

    def _denoiser(
        self,
        positive: Condition,
        negative: Condition,
        patches: Sequence[Patch],
        tuned: Weights | None,
        settings: Settings,
    ) -> Denoiser:
        scale = self.backbone.profile.guidance if settings.guidance is None else settings.guidance
        if not settings.backward_share:
            return guided(
                self.backbone.denoiser(positive, patches), self.backbone.denoiser(negative, patches), scale
            )
        forward, backward = [], []
        for condition in (positive, negative):
            twins: Sequence[Patch] = rotation(tuned) if tuned else ()
            forward.append(self.backbone.denoiser(condition, [*patches, *twins[:1]]))
            backward.append(self.backbone.denoiser(condition, [*patches, *twins[1:]], backwards=True))
        directions = (guided(pushed, away, scale) for pushed, away in (forward, backward))
        return bidirectional(*directions, share=settings.backward_share)

    def _sample(
        self,
        denoise: Denoiser,
        condition: Condition,
        inversions: tuple[Inversion | None, Inversion | None],
        draw: Draw,
        settings: Settings,
    ) -> Tensor:
        x, steer, (first, last) = draw(condition.ends()).to(self.backbone.device), None, inversions
        if first and last:
            noise = SlerpNoise(first, last, settings.noise_strength, settings.injection)
            x, steer = noise.start(x), noise.steer
        return sample(
            denoise, x, self.backbone.schedule.levels(settings.steps), settings.eta, draw, steer, self.track
        )
