"""How one window is sampled: its condition, the denoisers around the backbone, its noise and its decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from .errors import finite
from .models.diffusion.backbone import Backbone, Encoders, Patch, picture
from .models.diffusion.conditions import HIGHEST_FPS, Condition, Picture, Text
from .models.diffusion.guidance import guided
from .models.diffusion.schedule import Level
from .models.diffusion.solver import Denoiser, Draw, at_first, sample
from .models.vtg.bidirectional import bidirectional
from .models.vtg.blend import LoraBlend
from .models.vtg.inversion import Inversion
from .models.vtg.noise import SlerpNoise
from .models.vtg.rotation import rotation
from .models.weights_file import Weights
from .presets import Settings
from .progress import Track
from .request import Request
from .segment_text import Script
from .windows import Span, Window, within


@dataclass(frozen=True)
class Segment:
    """From one keyframe to the next. A stage that is off gives None for both ends."""

    frames: int
    """Of each of its windows."""
    span: Span
    """Its place in the whole clip."""
    script: Script
    loras: tuple[Weights | None, Weights | None]
    inversions: tuple[Inversion | None, Inversion | None]


@dataclass(frozen=True)
class WindowSampler:
    """What all the windows of a clip share."""

    backbone: Backbone
    encoders: Encoders
    request: Request
    settings: Settings
    negative: tuple[Text, Tensor]
    """The text and the image features that guidance pushes away from."""
    draw: Draw
    track: Track

    def window(self, segment: Segment, first: Picture, last: Picture, span: Span) -> Window:
        """The part `span` of the segment, between those two pictures."""
        frames, place = (segment.frames - 1) // first.stride + 1, within(segment.span, span)
        condition = Condition(first, last, segment.script(span), frames, self._fps(span), span=place)
        latents = self._sample(segment, condition, span)[0].transpose(0, 1)
        pixels = finite(self.encoders.decode(latents), "Decoding").cpu()
        if first.stride > 1:  # a latent frame holds several frames
            return Window([*pixels], lambda index: picture(self.encoders, pixels[[index]]))
        # An inner end keeps its latent, since another trip through the VAE would blur it.
        return Window([*pixels], lambda index: Picture(latents[[index]], self.encoders.features(pixels[[index]])))

    def _fps(self, span: Span) -> int:
        """A window over less of its segment has less motion from frame to frame."""
        fps = round(self.settings.fps / self.request.motion / (span[1] - span[0]))
        return max(1, min(fps, max(HIGHEST_FPS, self.settings.fps)))

    def _sample(self, segment: Segment, condition: Condition, span: Span) -> Tensor:
        settings, levels = self.settings, self.backbone.schedule.levels(self.settings.steps)
        (lora_a, lora_b), (a, b) = segment.loras, segment.inversions
        shares = torch.linspace(*span, segment.frames)
        patches = [LoraBlend.between(lora_a, lora_b, shares)] if lora_a and lora_b else []
        denoise = self._denoiser(condition, patches, levels)
        x, steer = self.draw(condition.ends()).to(self.backbone.device), None
        if a and b:
            if span != (0, 1):
                a, b = [a.towards(b, time) for time in span]
            noise = SlerpNoise(a, b, settings.noise_strength, settings.injection)
            x, steer = noise.start(x), partial(noise.steer, x)
        return sample(denoise, x, levels, settings.eta, self.draw, steer, self.track)

    def _denoiser(self, positive: Condition, patches: Sequence[Patch], levels: Sequence[Level]) -> Denoiser:
        backbone, settings, tuned = self.backbone, self.settings, self.request.backward
        conditions = positive, positive.negative(*self.negative)
        scale = backbone.profile.guidance if settings.guidance is None else settings.guidance

        def direction(pushed: Denoiser, away: Denoiser) -> Denoiser:
            return at_first(guided(pushed, away, scale, settings.rescale), pushed, settings.guided_share, levels)

        if not settings.backward_share:
            return direction(*[backbone.denoiser(condition, patches) for condition in conditions])
        forward, backward = [], []
        for condition in conditions:
            twins: Sequence[Patch] = rotation(tuned) if tuned else ()
            forward.append(backbone.denoiser(condition, [*patches, *twins[:1]]))
            backward.append(backbone.denoiser(condition, [*patches, *twins[1:]], backwards=True))
        there, back = direction(*forward), direction(*backward)
        return at_first(bidirectional(there, back, settings.backward_share), there, settings.fused_share, levels)
