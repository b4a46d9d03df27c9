"""Long clips from a model that makes short ones, coarse to fine.

One window spans the whole segment. Some of its frames become the ends of further windows, and so on until the
frames are as dense as was asked for. Each window is told its times, so that it takes its own part of every blend.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from torch import Tensor

from .clips.ends import pinned
from .clips.flow import measure
from .models.diffusion.conditions import Picture

Span = tuple[float, float]
"""From when to when, as fractions of a segment."""


def within(outer: Span, inner: Span) -> Span:
    """The part of `outer` that `inner` gives in fractions of it."""
    start, stop = ((1 - time) * outer[0] + time * outer[1] for time in inner)
    return start, stop


@dataclass(frozen=True)
class Window:
    frames: list[Tensor]
    """Each (H, W, 3), on the CPU."""
    picture: Callable[[int], Picture]
    """One of them as the model reads it."""


def coarse_to_fine(
    sample: Callable[[Picture, Picture, Span], Window],
    ends: tuple[Picture, Picture],
    steps: float,
    seamless: bool,
    span: Span = (0.0, 1.0),
) -> tuple[list[Tensor], list[float]]:
    """Frames and their times, at most 1 / `steps` of the span apart. `seamless` pins each window to its ends."""
    window = sample(*ends, span)
    gaps = len(window.frames) - 1
    times = np.linspace(*span, gaps + 1).tolist()
    if steps <= gaps:
        return window.frames, times
    reach = gaps  # the steps that a part can be given with one level fewer than this span needs
    while reach * gaps < steps:
        reach *= gaps
    widest = int(gaps * reach / steps)
    anchors = np.linspace(0, gaps, math.ceil(gaps / widest) + 1).round().astype(int).tolist()
    pictures = [ends[0], *map(window.picture, anchors[1:-1]), ends[1]]
    frames, moments = window.frames[:1], times[:1]
    for (a, b), pair in zip(pairwise(anchors), pairwise(pictures), strict=True):
        part, when = coarse_to_fine(sample, pair, steps * (b - a) / gaps, seamless, (times[a], times[b]))
        if seamless:
            part = [*pinned(part, measure(part), window.frames[a], window.frames[b])]
        frames += part[1:]
        moments += when[1:]
    return frames, moments
