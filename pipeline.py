"""The whole job, from images to frames: which stages run, and in what order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from .clips.finish import finish, gathered
from .clips.fit import Size, fitted, flatten, resize, same_area
from .clips.pace import nearest
from .errors import InbetweenError
from .memory import REMEMBERED, Memory
from .models.diffusion.backbone import Backbone, Encoders, Profile, picture
from .models.diffusion.conditions import Picture, Text
from .models.diffusion.solver import Draw, seeded
from .models.egoin.local_vlm import LocalVlm
from .models.egoin.planner import make_plan
from .models.egoin.teacher_forcing import plan_features
from .models.egoin.transition_conditioning import TUNED
from .models.egoin.vlm import Vlm
from .models.vtg.endpoint import Endpoint
from .models.vtg.inversion import Inversion, invert_endpoint
from .models.vtg.lora import Fitting, fit_lora
from .models.weights_file import Weights
from .presets import FRAMES, Settings
from .progress import Track, silent
from .request import Request, require_work_size
from .sampling import Segment, WindowSampler
from .segment_text import segment_scripts
from .windows import coarse_to_fine

GREY = torch.full((1, 224, 224, 3), 0.5)
"""The image that guidance pushes away from."""


def work_size_for(profile: Profile, size: Size, asked: Size | None) -> Size:
    return require_work_size(asked or same_area(size, profile.size, profile.multiple))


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
    noise: Callable[[int], Draw] = seeded
    """A clip's noise, from its seed."""

    def generate(self, request: Request, settings: Settings) -> Tensor:
        """The clip (T, H, W, 3), on the CPU."""
        return gathered(self.stream(request, settings), request.length, request.output_size)

    @torch.no_grad()
    def stream(self, request: Request, settings: Settings) -> Iterator[Tensor]:
        """The clip's frames (H, W, 3), one at a time. Only one segment is held, at the work size."""
        for weights in filter(None, (request.backward, request.conditioning)):
            weights.require_base(self.backbone.profile.identity)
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
        scripts, negative = segment_scripts(request, settings, ends, windows, encode), (encode(""), grey)

        tuned = self._under(request.conditioning)
        loras = [tuned._lora(end, settings) for end in ends]
        inversions = [tuned._inversion(end, lora, settings) for end, lora in zip(ends, loras, strict=True)]
        draw, spans = self.noise(request.seed), request.spans
        sampler = WindowSampler(tuned.backbone, self.encoders, request, settings, negative, draw, self.track)
        for index, ((a, b), length) in enumerate(zip(request.pairs, request.lengths, strict=True)):
            stages = scripts[index], (loras[a], loras[b]), (inversions[a], inversions[b])
            window = partial(sampler.window, Segment(windows[index], spans[index], *stages))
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

    def _under(self, conditioning: Weights | None) -> "Pipeline":
        """With the layers that were trained beside the module. That is another model, so nothing of it is kept."""
        if conditioning and (layers := conditioning.split(TUNED)[0]):
            return replace(self, backbone=self.backbone.with_weights(layers), memory=Memory())
        return self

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
