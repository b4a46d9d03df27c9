"""The whole job, from images to frames: which stages run, and in what order."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from .clips.fit import Size, cover, flatten, resize, same_area, size_of
from .errors import InbetweenError, finite
from .models.diffusion.backbone import Backbone, Encoders, Patch, Profile, picture
from .models.diffusion.conditions import Condition, Text
from .models.diffusion.guidance import guided
from .models.diffusion.solver import Denoiser, Draw, sample, seeded
from .models.egoin.frame_text import MIXING, Mixing
from .models.egoin.frame_weights import SOFTNESS
from .models.egoin.local_vlm import LocalVlm
from .models.egoin.plan import Plan
from .models.egoin.plan_conditions import plan_text
from .models.egoin.plan_features import PlanFeatures
from .models.egoin.planner import make_plan
from .models.egoin.teacher_forcing import plan_features
from .models.egoin.transition_conditioning import TUNED
from .models.egoin.vlm import Vlm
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
GREY = torch.full((1, 224, 224, 3), 0.5)
"""The image that guidance pushes away from."""
Result = TypeVar("Result")


def require_work_size(size: Size) -> Size:
    width, height = size
    if width % 8 or height % 8 or width * height > MAX_WORK_PIXELS:
        raise InbetweenError(
            f"The model can't work at {width}x{height}. Give sides in multiples of 8, and at most "
            f"{MAX_WORK_PIXELS:,} pixels. In ComfyUI, Fit Images does that."
        )
    return size


def work_size_for(profile: Profile, size: Size, asked: Size | None) -> Size:
    return require_work_size(asked or same_area(size, profile.size, 8))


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
        width, height = self.output_size
        if width * height > MAX_PIXELS:
            raise InbetweenError(f"The size {width}x{height} is over {MAX_PIXELS:,} pixels. Give a smaller one.")
        if self.work_size:
            require_work_size(self.work_size)

    @property
    def timeline(self) -> int:
        """The frames from the first image to the last, or in a loop back to the first."""
        return (self.frames - 1) * len(self.pairs) + 1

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


def planned(request: Request, vlm: Vlm) -> Request:
    """The request with a plan, written by the VLM if it has none, and the features that a trained module needs."""
    if request.conditioning and not isinstance(vlm, LocalVlm):
        raise InbetweenError("A trained conditioning module reads a VLM's hidden states. Choose a local VLM.")
    if not request.plan and (len(request.images) > 2 or request.loop):
        raise InbetweenError("The planner plans from one image to one other. For more, give a plan of your own.")
    first, last = (flatten(request.images[index]) for index in (0, request.pairs[-1][1]))
    plan = request.plan or make_plan(vlm, first, last, ", then ".join(filter(None, request.prompts)))
    features = plan_features(cast(LocalVlm, vlm), first, last, plan) if request.conditioning else None
    return replace(request, plan=plan, plan_features=features)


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
        if request.conditioning and (split := request.conditioning.split(TUNED))[0]:
            tuned = Pipeline(self.backbone.with_weights(split[0]), self.encoders, self.track)
            return tuned.generate(replace(request, conditioning=split[1]), settings)
        size = request.output_size
        work_size = work_size_for(self.backbone.profile, size, request.work_size)
        keyframes = [cover(flatten(image.float())[None], size) for image in request.images]

        # All the encoding comes first, so that the encoders and the backbone need not share the device.
        encode = cache(self.encoders.text)
        pictures = [picture(self.encoders, resize(keyframe, work_size)) for keyframe in keyframes]
        grey = self.encoders.features(GREY)
        ends = [Endpoint(each, encode(caption)) for each, caption in zip(pictures, request.captions, strict=True)]
        texts, empty = self._texts(request, settings, ends, encode), encode("")

        loras = [self._lora(end, settings) for end in ends]
        inversions = [self._inversion(end, lora, settings) for end, lora in zip(ends, loras, strict=True)]
        draw, latents = seeded(request.seed), []
        for (a, b), text in zip(request.pairs, texts, strict=True):
            positive = Condition(pictures[a], pictures[b], text, request.frames, settings.fps)
            first, last = loras[a], loras[b]
            patches = [LoraBlend.between(first, last, torch.linspace(0, 1, request.frames))] if first and last else []
            denoise = self._denoiser(positive, positive.negative(empty, grey), patches, request.backward, settings)
            latents.append(self._sample(denoise, positive, (inversions[a], inversions[b]), draw, settings))

        segments = []
        for latent, (a, b) in zip(latents, request.pairs, strict=True):
            frames = resize(finite(self.encoders.decode(latent[0].transpose(0, 1)), "Decoding").cpu(), size)
            if not request.raw:
                frames[0], frames[-1] = keyframes[a][0], keyframes[b][0]
            segments.append(frames)
        return torch.cat([*(frames[:-1] for frames in segments), *([] if request.loop else [segments[-1][-1:]])])

    def _texts(
        self, request: Request, settings: Settings, ends: list[Endpoint], encode: Callable[[str], Text]
    ) -> list[Text]:
        """The text of each segment. A plan is laid over the whole clip."""
        if plan := request.plan:
            whole = plan_text(
                plan,
                [encode(step.text) for step in plan.steps],
                (ends[0].picture, ends[request.pairs[-1][1]].picture),
                request.timeline,
                SOFTNESS if settings.softness is None else settings.softness,
                cast(Mixing, settings.mixing or MIXING),
                request.conditioning,
                request.plan_features,
            )
            starts = range(0, request.timeline - 1, request.frames - 1)
            return [whole.window(slice(start, start + request.frames)) for start in starts]
        if settings.text_slerp:
            return [slerp_text(ends[a].caption, ends[b].caption, request.frames) for a, b in request.pairs]
        captions = (dict.fromkeys(filter(None, (request.captions[end] for end in pair))) for pair in request.pairs)
        return [encode(", then ".join(distinct)) for distinct in captions]

    def _lora(self, end: Endpoint, settings: Settings) -> Weights | None:
        if not settings.lora_steps:
            return None
        fitting = Fitting(settings.lora_steps, rate=settings.lora_rate, frames=settings.still_frames)
        return self.once(end.tensors, fitting, lambda: fit_lora(self.backbone, end, fitting, self.track))

    def _inversion(self, end: Endpoint, lora: Weights | None, settings: Settings) -> Inversion | None:
        steps, frames = settings.inversion_steps, settings.still_frames
        if not (steps and settings.noise_strength):
            return None
        how = (steps, frames, lora and tuple(lora.settings.items()))
        return self.once(
            end.tensors,
            how,
            lambda: invert_endpoint(self.backbone, end, steps, lora, frames, track=self.track),
        )

    def once(self, tensors: Sequence[Tensor], how: object, make: Callable[[], Result]) -> Result:
        """What `make` gives, or gave before for the same tensors and settings."""
        digests = (hashlib.sha256(tensor.float().cpu().contiguous().numpy().data).digest() for tensor in tensors)
        key = (*digests, *(tensor.shape for tensor in tensors), how)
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
            return guided(self.backbone.denoiser(positive, patches), self.backbone.denoiser(negative, patches), scale)
        forward, backward = [], []
        for condition in (positive, negative):
            twins: Sequence[Patch] = rotation(tuned) if tuned else ()
            forward.append(self.backbone.denoiser(condition, [*patches, *twins[:1]]))
            backward.append(self.backbone.denoiser(condition, [*patches, *twins[1:]], backwards=True))
        there, back = (guided(pushed, away, scale) for pushed, away in (forward, backward))
        return bidirectional(there, back, settings.backward_share)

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
        return sample(denoise, x, self.backbone.schedule.levels(settings.steps), settings.eta, draw, steer, self.track)
