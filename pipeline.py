"""The whole job, from images to frames: which stages run, and in what order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from .clips.finish import finish, gathered
from .clips.fit import Size, fitted, flatten, resize, same_area
from .clips.pace import nearest
from .errors import InbetweenError, finite
from .memory import REMEMBERED, Memory
from .models.diffusion.backbone import Backbone, Encoders, Patch, Profile, picture
from .models.diffusion.conditions import HIGHEST_FPS, Condition, Picture, Text
from .models.diffusion.guidance import guided
from .models.diffusion.solver import Denoiser, Draw, at_first, sample, seeded
from .models.egoin.frame_text import MIXING, Mixing
from .models.egoin.frame_weights import SOFTNESS
from .models.egoin.local_vlm import LocalVlm
from .models.egoin.plan_conditions import plan_text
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
from .models.vtg.slerp import TEXT_RANGE, slerp_text
from .models.weights_file import Weights
from .presets import FRAMES, Settings
from .progress import Track, silent
from .request import Request, require_work_size
from .windows import Span, Window, coarse_to_fine

GREY = torch.full((1, 224, 224, 3), 0.5)
"""The image that guidance pushes away from."""
Script = Callable[[Span], Text]
"""A segment's text, for any part of it."""


def work_size_for(profile: Profile, size: Size, asked: Size | None) -> Size:
    return require_work_size(asked or same_area(size, profile.size, profile.multiple))


@dataclass(frozen=True)
class _Segment:
    frames: int
    """Of each of its windows."""
    span: Span
    """Its place in the whole clip."""
    script: Script
    loras: tuple[Weights | None, Weights | None]
    inversions: tuple[Inversion | None, Inversion | None]


def planned(request: Request, vlm: Vlm) -> Request:
    """The request with a plan, written by the VLM if it has none, and the features that a trained module needs."""
    if request.conditioning and not isinstance(vlm, LocalVlm):
        raise InbetweenError("A trained conditioning module reads a VLM's hidden states. Choose a local VLM.")
    request.require_plannable()
    first, last = (flatten(request.images[index]) for index in (0, request.pairs[-1][1]))
    plan = request.plan or make_plan(vlm, first, last, ", then ".join(filter(None, request.prompts)))
    features = plan_features(cast(LocalVlm, vlm), first, last, plan) if request.conditioning else None
    return replace(request, plan=plan, plan_features=features)


@dataclass
class Pipeline:
    backbone: Backbone
    encoders: Encoders
    track: Track = silent
    memory: Memory = field(default_factory=Memory)
    """Encodings, LoRAs and inversions, so that a new seed only samples again."""

    def generate(self, request: Request, settings: Settings) -> Tensor:
        """The clip (T, H, W, 3), on the CPU."""
        return gathered(self.stream(request, settings), request.length, request.output_size)

    @torch.no_grad()
    def stream(self, request: Request, settings: Settings) -> Iterator[Tensor]:
        """The clip's frames (H, W, 3), one at a time. Only one segment is held, at the work size."""
        for weights in filter(None, (request.backward, request.conditioning)):
            weights.require_base(self.backbone.profile.identity)
        if request.conditioning and (split := request.conditioning.split(TUNED))[0]:
            tuned = replace(self, backbone=self.backbone.with_weights(split[0]), memory=Memory())
            yield from tuned.stream(replace(request, conditioning=split[1]), settings)
            return
        size = request.output_size
        work_size = work_size_for(self.backbone.profile, size, request.work_size)
        keyframe = partial(fitted, size=size, fit=request.fit)
        # The model does best at the length that it was trained on, so a shorter clip is picked from one of those.
        usual = [min(length, FRAMES) if request.raw or length == 2 else FRAMES for length in request.lengths]
        windows = [*map(self.backbone.profile.window, usual, request.lengths)]

        # The encoding comes first, so that the encoders and the backbone need not share the device.
        self.memory.room, encode = REMEMBERED + 4 * len(request.images), self._text
        pictures = [self._picture(resize(keyframe(image)[None], work_size)) for image in request.images]
        grey = self.memory.once([], "grey", partial(self.encoders.features, GREY))
        ends = [Endpoint(each, encode(caption)) for each, caption in zip(pictures, request.captions, strict=True)]
        scripts, negative = _scripts(request, settings, ends, windows, encode), (encode(""), grey)

        loras = [self._lora(end, settings) for end in ends]
        inversions = [self._inversion(end, lora, settings) for end, lora in zip(ends, loras, strict=True)]
        draw, spans = seeded(request.seed), request.spans
        for index, ((a, b), length) in enumerate(zip(request.pairs, request.lengths, strict=True)):
            stages = scripts[index], (loras[a], loras[b]), (inversions[a], inversions[b])
            segment = _Segment(windows[index], spans[index], *stages)
            window = partial(self._window, request, settings, segment, negative, draw)
            clip, moments = coarse_to_fine(window, (pictures[a], pictures[b]), length - 1, not request.raw)
            times = np.array(moments)
            if request.raw:
                picks = np.searchsorted(times, nearest(times, np.linspace(0, 1, length)))
                frames: Iterator[Tensor] = (resize(each[None], size)[0] for each in [clip[pick] for pick in picks])
            else:
                first, last, holds = keyframe(request.images[a]), keyframe(request.images[b]), request.holds(index)
                frames = finish(clip, first, last, length, request.pacing, holds, times, track=self.track)
            del clip
            closes = index == len(windows) - 1 and not request.loop
            yield from (frame for number, frame in enumerate(frames, 1) if number < length or closes)

    def _window(
        self,
        request: Request,
        settings: Settings,
        segment: _Segment,
        negative: tuple[Text, Tensor],
        draw: Draw,
        first: Picture,
        last: Picture,
        span: Span,
    ) -> Window:
        fps = round(settings.fps / request.motion / (span[1] - span[0]))
        fps = max(1, min(fps, max(HIGHEST_FPS, settings.fps)))
        frames = (segment.frames - 1) // first.stride + 1
        positive = Condition(first, last, segment.script(span), frames, fps, span=_within(segment.span, span))
        (lora_a, lora_b), (a, b) = segment.loras, segment.inversions
        shares = torch.linspace(*span, segment.frames)
        patches = [LoraBlend.between(lora_a, lora_b, shares)] if lora_a and lora_b else []
        if a and b and span != (0, 1):
            a, b = [a.towards(b, time) for time in span]
        denoise = self._denoiser(positive, positive.negative(*negative), patches, request.backward, settings)
        latents = self._sample(denoise, positive, (a, b), draw, settings)[0].transpose(0, 1)
        pixels = finite(self.encoders.decode(latents), "Decoding").cpu()
        if first.stride > 1:  # a latent frame holds several frames
            return Window([*pixels], lambda index: picture(self.encoders, pixels[[index]]))
        # An inner end keeps its latent, since another trip through the VAE would blur it.
        return Window([*pixels], lambda index: Picture(latents[[index]], self.encoders.features(pixels[[index]])))

    def _text(self, prompt: str) -> Text:
        return self.memory.once([], ("text", prompt), partial(self.encoders.text, prompt))

    def _picture(self, pixels: Tensor) -> Picture:
        return self.memory.once([pixels], "picture", partial(picture, self.encoders, pixels))

    def _lora(self, end: Endpoint, settings: Settings) -> Weights | None:
        if not settings.lora_steps:
            return None
        fitting = Fitting(settings.lora_steps, rate=settings.lora_rate, frames=settings.still_frames)
        return self.memory.once(end.tensors, fitting, lambda: fit_lora(self.backbone, end, fitting, self.track))

    def _inversion(self, end: Endpoint, lora: Weights | None, settings: Settings) -> Inversion | None:
        steps, frames = settings.inversion_steps, settings.still_frames
        if not (steps and settings.noise_strength):
            return None
        how = (steps, frames, lora and tuple(lora.settings.items()))
        invert = partial(invert_endpoint, self.backbone, end, steps, lora, frames, track=self.track)
        return self.memory.once(end.tensors, how, invert)

    def _denoiser(
        self,
        positive: Condition,
        negative: Condition,
        patches: Sequence[Patch],
        tuned: Weights | None,
        settings: Settings,
    ) -> Denoiser:
        scale = self.backbone.profile.guidance if settings.guidance is None else settings.guidance
        levels = self.backbone.schedule.levels(settings.steps)

        def direction(pushed: Denoiser, away: Denoiser) -> Denoiser:
            return at_first(guided(pushed, away, scale, settings.rescale), pushed, settings.guided_share, levels)

        if not settings.backward_share:
            return direction(self.backbone.denoiser(positive, patches), self.backbone.denoiser(negative, patches))
        forward, backward = [], []
        for condition in (positive, negative):
            twins: Sequence[Patch] = rotation(tuned) if tuned else ()
            forward.append(self.backbone.denoiser(condition, [*patches, *twins[:1]]))
            backward.append(self.backbone.denoiser(condition, [*patches, *twins[1:]], backwards=True))
        there, back = direction(*forward), direction(*backward)
        return at_first(bidirectional(there, back, settings.backward_share), there, settings.fused_share, levels)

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
            x, steer = noise.start(x), partial(noise.steer, x)
        return sample(denoise, x, self.backbone.schedule.levels(settings.steps), settings.eta, draw, steer, self.track)


def _scripts(
    request: Request, settings: Settings, ends: list[Endpoint], windows: list[int], encode: Callable[[str], Text]
) -> list[Script]:
    """The text of each segment. A plan is laid over the whole clip."""
    stride = ends[0].picture.stride
    if plan := request.plan:
        steps = sum(max(each) - 1 for each in zip(request.lengths, windows, strict=True))
        whole = plan_text(
            plan,
            [encode(step.text) for step in plan.steps],
            (ends[0].picture, ends[request.pairs[-1][1]].picture),
            steps + 1,
            SOFTNESS if settings.softness is None else settings.softness,
            cast(Mixing, settings.mixing or MIXING),
            request.conditioning,
            request.plan_features,
        )

        def part(segment: Span, frames: int, span: Span) -> Text:
            times = torch.linspace(*_within(segment, span), frames)
            return whole.window(cast(slice, (times * steps).round().long().tolist())).pooled(stride)

        return [partial(part, *each) for each in zip(request.spans, windows, strict=True)]

    def script(pair: tuple[int, int], frames: int, prompt: str) -> Script:
        first, last = (ends[end].caption for end in pair)
        if settings.text_slerp and not prompt:
            return lambda span: slerp_text(first, last, frames, _within(TEXT_RANGE, span), stride)
        text = encode(prompt or ", then ".join(dict.fromkeys(filter(None, (request.captions[end] for end in pair)))))
        return lambda span: text

    return [*map(script, request.pairs, windows, request.segment_prompts or [""] * len(windows))]


def _within(outer: Span, inner: Span) -> Span:
    start, stop = ((1 - time) * outer[0] + time * outer[1] for time in inner)
    return start, stop
