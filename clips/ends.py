"""Exact ends, with their detail carried into the frames between.

An end's detail is what the model lost of it: the picture minus the clip's own end frame, at the output size. It
moves with the clip, and is added only where a frame still shows what that end frame did. So it leaves no ghost.
"""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..progress import Track, silent
from .fit import resize, size_of
from .flow import Motion, add_warped, agreement, arriving, blur, warp

FAINT = 0.01


def pinned(
    clip: Sequence[Tensor], motion: Motion, first: Tensor, last: Tensor, track: Track = silent
) -> Iterator[Tensor]:
    """The clip's frames, one at a time, at the size of `first` and `last`, which replace its own ends."""
    size, small = size_of(first), motion.small
    details = [end - resize(frame[None], size)[0] for end, frame in ((first, clip[0]), (last, clip[-1]))]
    to_first = _traced(first, small, [-arriving(flow, 1) for flow in motion.flows], motion.cuts)
    to_last = _traced(last, small.flip(0), [*motion.flows.flip(0)], motion.cuts[::-1])[::-1]
    yield first
    for index in track(range(1, len(clip) - 1), "Finishing"):
        time = index / (len(clip) - 1)
        late = time * time * (3 - 2 * time)
        frame = resize(clip[index][None], size)[0].clone()
        for detail, (flow, trust), share in zip(
            details, (to_first[index], to_last[index]), (1 - late, late), strict=True
        ):
            if share * trust.max() > FAINT:
                add_warped(frame, detail, flow, share * trust)
        yield frame.clamp_(0, 1)
    yield last


def _traced(end: Tensor, frames: Tensor, flows: list[Tensor], cuts: list[bool]) -> list[tuple[Tensor, Tensor]]:
    """For each frame, the flow back to the first, and how far each pixel can be trusted to have come from there."""
    # Where the model missed the picture itself, the difference is another picture and not detail.
    missed = blur(resize(end[None], size_of(frames))[0] - frames[0], 2).abs().amax(-1, keepdim=True)
    reached = torch.exp(-((missed / 0.25) ** 4))
    flow, trust = torch.zeros_like(flows[0]), reached * (reached.mean() > 0.75)
    # The more that would be added, the closer the match must be: a lost corner that stays behind is a ghost.
    strictness = 1 + (_widened(missed) / 0.02).square()
    traced = [(flow, trust)]
    for frame, step, cut in zip(frames[1:], flows, cuts, strict=True):
        flow = step + warp(flow, step)
        doubt = blur(_widened(1 - agreement(frame, warp(frames[0], flow))), 1).clamp(0, 1)
        inside = warp(torch.ones_like(trust), flow, outside="zeros")
        trust = warp(trust, step).minimum(inside * (1 - doubt) ** warp(strictness, flow)) * (not cut)
        traced.append((flow, trust))
    return traced


def _widened(field: Tensor) -> Tensor:
    """(h, w, 1): the largest value within two pixels."""
    return F.max_pool2d(field.movedim(-1, 0), 5, 1, 2).movedim(0, -1)
