"""The text of each segment: its part of a plan, a slerp between its ends' captions, or one prompt."""

from collections.abc import Callable
from functools import partial
from typing import cast

import torch

from .models.diffusion.conditions import Text
from .models.egoin.frame_text import MIXING, Mixing
from .models.egoin.frame_weights import SOFTNESS
from .models.egoin.plan import Plan
from .models.egoin.plan_conditions import plan_text
from .models.vtg.endpoint import Endpoint
from .models.vtg.slerp import TEXT_RANGE, slerp_text
from .presets import Settings
from .request import Request
from .windows import Span, within

Script = Callable[[Span], Text]
"""A segment's text, for any part of it."""


def segment_scripts(
    request: Request, settings: Settings, ends: list[Endpoint], windows: list[int], encode: Callable[[str], Text]
) -> list[Script]:
    """`ends` has an entry for each image, and `windows` the frames of each segment's passes."""
    if request.plan:
        return _from_plan(request.plan, request, settings, ends, windows, encode)

    def script(pair: tuple[int, int], frames: int, prompt: str) -> Script:
        first, last = (ends[end].caption for end in pair)
        if settings.text_slerp and not prompt:
            return lambda span: slerp_text(first, last, frames, within(TEXT_RANGE, span), ends[0].picture.stride)
        text = encode(prompt or ", then ".join(dict.fromkeys(filter(None, (request.captions[end] for end in pair)))))
        return lambda span: text

    return [*map(script, request.pairs, windows, request.segment_prompts or [""] * len(windows))]


def _from_plan(
    plan: Plan,
    request: Request,
    settings: Settings,
    ends: list[Endpoint],
    windows: list[int],
    encode: Callable[[str], Text],
) -> list[Script]:
    """The plan is laid over the whole clip, and each window takes its frames of that."""
    gaps = sum(max(each) - 1 for each in zip(request.lengths, windows, strict=True))
    whole = plan_text(
        plan,
        [encode(step.text) for step in plan.steps],
        (ends[0].picture, ends[request.pairs[-1][1]].picture),
        gaps + 1,
        SOFTNESS if settings.softness is None else settings.softness,
        cast(Mixing, settings.mixing or MIXING),
        request.conditioning,
        request.plan_features,
    )

    def part(segment: Span, frames: int, span: Span) -> Text:
        times = torch.linspace(*within(segment, span), frames)
        return whole.window((times * gaps).round().long().tolist()).pooled(ends[0].picture.stride)

    return [partial(part, *each) for each in zip(request.spans, windows, strict=True)]
