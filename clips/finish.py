"""From any model's frames to a clip that can be cut into an edit: colour, then pace, then the ends."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..errors import InbetweenError, finite
from ..progress import Track, silent
from .colour import corrected, corrections
from .ends import pinned
from .fit import Size, fitted, flatten, resize, size_of
from .flow import measure
from .pace import CURVES, frames_at, positions, progress

MAX_PIXELS = 8192 * 8192
"""Of a frame."""
MAX_HELD_PIXELS = 2**32
"""Of a clip that is held in memory whole, at 12 bytes each."""


def finish(
    clip: Sequence[Tensor] | Tensor,
    first: Tensor,
    last: Tensor,
    count: int | None = None,
    pacing: str = "even",
    holds: Sequence[float] = (),
    times: np.ndarray | None = None,
    colour: bool = True,
    track: Track = silent,
) -> Iterator[Tensor]:
    """`count` frames from `first` to `last`, at their size. All pictures are (H, W, 3) on the CPU.

    `times` (0 to 1) are those of the clip's frames, if they aren't even. `holds` are a plan's boundaries.
    """
    if pacing not in ("off", *CURVES):
        raise InbetweenError(f"There is no pacing named {pacing}. Choose from {', '.join(CURVES)} and off.")
    times = np.linspace(0, 1, len(clip)) if times is None else times
    frames, motion = [*clip], measure(clip, track)
    if colour:
        # Under a plan the light may be meant to change at one moment, so the target moves when the picture does.
        changes = corrections(motion, first, last, progress(motion) if holds else torch.tensor(times).float())
        frames = [*map(corrected, frames, changes)]
        motion = replace(motion, small=torch.stack([*map(corrected, motion.small, changes)]))
    seen = motion
    if pacing != "off":  # sharp frames change more than soft ones, so the steps are measured with the ends' detail in
        ends = [resize(end[None], size_of(motion.small))[0] for end in (first, last)]
        seen = replace(motion, small=torch.stack([*pinned([*motion.small], motion, ends[0], ends[1])]))
    places = positions(seen, times, count or len(frames), pacing, holds, track)
    if places != [*range(len(frames))]:
        frames = [*frames_at(frames, motion, places)]
        motion = measure(frames, track)
    return pinned(frames, motion, first, last, track)


def refinish(
    clip: Tensor,
    first: Tensor | None,
    last: Tensor | None,
    count: int,
    size: Size | None = None,
    fit: str = "crop",
    pacing: str = "even",
    holds: Sequence[float] = (),
    colour: bool = True,
    track: Track = silent,
) -> Tensor:
    """`finish` for a clip made elsewhere, whose pictures were cropped to its shape as ComfyUI's models crop them."""
    if min(len(clip), count) < 2:
        raise InbetweenError(f"A clip of {len(clip)} frame(s) can't become one of {count}. Both need 2 or more.")
    clip = flatten(finite(clip, "The model that made the clip").cpu().float())
    first, last = clip[0] if first is None else first, clip[-1] if last is None else last
    size = size or _shaped(size_of(first), size_of(clip), min)
    canvas = _shaped(size, size_of(clip), min if fit == "pad" else max)
    require_size(canvas)
    require_size(size, count)
    frames = finish(clip, fitted(first, canvas), fitted(last, canvas), count, pacing, holds, None, colour, track)
    return gathered((fitted(frame, size, fit) for frame in frames), count, size)


def _shaped(size: Size, shape: Size, choose: Callable[[float, float], float]) -> Size:
    """`shape`, scaled to lie within `size` (min) or to cover it (max)."""
    zooms = size[0] / shape[0], size[1] / shape[1]
    if math.isclose(*zooms, rel_tol=1 / min(shape)):
        return size
    width, height = (max(1, round(side * choose(*zooms))) for side in shape)
    return width, height


def require_size(size: Size, held_frames: int = 1) -> None:
    width, height = size
    if width * height > MAX_PIXELS:
        raise InbetweenError(f"The size {width}x{height} is over {MAX_PIXELS:,} pixels. Give a smaller one.")
    if width * height * held_frames > MAX_HELD_PIXELS:
        raise InbetweenError(
            f"{held_frames} frames of {width}x{height} are over {MAX_HELD_PIXELS:,} pixels, too many to hold in "
            "memory. Ask for fewer or smaller frames, or use `inbetween generate`, which writes them as they come."
        )


def gathered(frames: Iterable[Tensor], count: int, size: Size) -> Tensor:
    """(T, H, W, 3), filled in place so that the clip is never in memory twice."""
    require_size(size, count)
    clip = torch.empty(count, size[1], size[0], 3)
    for index, frame in zip(range(count), frames, strict=True):
        clip[index] = frame
    return clip
