"""Which moments of a clip to show, so that its change from frame to frame follows a curve.

A position is a frame number, or a fraction of the way to the next, where a new frame is made along the motion.
Positions only rise, so no frame repeats and nothing runs backwards. None falls inside a cut.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InbetweenError
from ..progress import Track, silent
from .flow import Motion, between

CURVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "even": lambda time: time,
    "ease-in": lambda time: 1 - np.cos(time * np.pi / 2),
    "ease-out": lambda time: np.sin(time * np.pi / 2),
    "ease-in-out": lambda time: (1 - np.cos(time * np.pi)) / 2,
}
PARTS = 16
"""The positions on offer within one step."""
ROUNDS = 6


def change(a: Tensor, b: Tensor) -> float:
    """How different two frames look: the RMS of their gamma-encoded difference, averaged over three scales."""
    planes = (a - b).movedim(-1, 0)
    return sum(F.avg_pool2d(planes, side, ceil_mode=True).square().mean().sqrt().item() for side in (1, 2, 4)) / 3


def positions(
    motion: Motion, times: np.ndarray, count: int, pacing: str, holds: Sequence[float] = (), track: Track = silent
) -> list[float]:
    """`count` positions in a clip whose frames are at `times`, 0 to 1. The moments in `holds` keep their time."""
    parts = PARTS * math.ceil(count / len(times))
    steps = ([index] if cut else index + np.arange(parts) / parts for index, cut in enumerate(motion.cuts))
    offered = np.concatenate([*steps, [len(times) - 1]]).astype(float)
    if len(offered) < count:
        raise InbetweenError(
            f"This clip's frames are too unlike for new ones to be made between them. Ask for {len(offered)} or fewer."
        )
    picks = nearest(offered, np.interp(np.linspace(0, 1, count), times, np.arange(len(times))))
    if pacing != "off":
        for start, stop in pairwise(sorted({0, count - 1, *(round(hold * (count - 1)) for hold in holds)})):
            piece = slice(start, stop + 1)
            within = offered[(offered >= picks[start]) & (offered <= picks[stop])]
            picks[piece] = _paced(motion, within, picks[piece], CURVES[pacing], track)
    return picks.tolist()


def frames_at(clip: Sequence[Tensor] | Tensor, motion: Motion, places: Sequence[float]) -> Iterator[Tensor]:
    for place in places:
        index, share = int(place), place % 1
        yield between(clip[index], clip[index + 1], motion.flows[index], share) if share else clip[index]


def nearest(offered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each of the rising `wanted`, the nearest of the rising `offered` that no other has taken."""
    order = np.arange(len(wanted))
    spare = np.interp(wanted, offered, np.arange(len(offered))).round().astype(int) - order
    spare[0] = 0
    return offered[np.maximum.accumulate(spare).clip(max=len(offered) - len(wanted)) + order]


def _paced(
    motion: Motion, offered: np.ndarray, picks: np.ndarray, curve: Callable[[np.ndarray], np.ndarray], track: Track
) -> np.ndarray:
    """Change doesn't add up along a clip, so the steps are measured again after each move, and the best is kept."""
    goal, tried = curve(np.linspace(0, 1, len(picks))), []
    cuts = np.flatnonzero(motion.cuts) + 0.5
    for attempt in track(range(ROUNDS), "Pacing"):
        steps = np.array([change(a, b) for a, b in pairwise(frames_at(motion.small, motion, picks.tolist()))]) + 1e-5
        tried.append((np.square(steps - steps.sum() * np.diff(goal)).sum(), picks))
        # More frames can't shrink a cut; they would only stall beside it.
        steps = np.where(np.diff(np.searchsorted(cuts, picks)), steps.clip(max=np.median(steps)), steps)
        clock = np.concatenate([[0], steps.cumsum()]) / steps.sum()
        wanted = np.interp(goal, clock, picks)
        picks = nearest(offered, (picks + wanted) / 2 if attempt > 2 else wanted)
    return min(tried, key=lambda each: each[0])[1]


def progress(motion: Motion) -> Tensor:
    """(T,): the share of the clip's change that has happened by each frame."""
    clock = torch.tensor([0, *(change(a, b) + 1e-5 for a, b in pairwise(motion.small))]).cumsum(0)
    return clock / clock[-1]
