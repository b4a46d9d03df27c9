"""The frames of a manifest's clip, at chosen moments."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from ..clips.fit import Size, cover, size_of
from ..clips.read import numbered_pictures, read_image
from ..errors import InbetweenError
from .demo.world import KINDS, script
from .manifest import DEMO, SPLITS, Clip
from .reels import open_reel


@dataclass(frozen=True)
class Footage:
    pixels: Tensor
    """(T, H, W, 3)."""
    masks: Tensor | None
    """(T, H, W), 1 on the clip's objects."""
    seconds: float
    """The length of the whole clip."""


def read_footage(clip: Clip, times: Tensor, size: Size | None = None) -> Footage:
    """The frames on show at `times`, rising fractions of the clip, cropped and scaled to `size` if given."""
    footage = (_demo if clip.video.startswith(DEMO) else _recorded)(clip, times, size)
    if not clip.masks:
        return footage
    if not (files := numbered_pictures(Path(clip.masks))):
        raise InbetweenError(f"The clip {clip.id} has no masks in {clip.masks}. Correct its path.")
    chosen = (files[index] for index in (times * (len(files) - 1)).round().long().tolist())
    masks = [_sized(read_image(file), size_of(footage.pixels)) for file in chosen]
    return replace(footage, masks=torch.stack(masks).mean(-1))


def _recorded(clip: Clip, times: Tensor, size: Size | None) -> Footage:
    try:
        with open_reel(Path(clip.video), clip.frame_rate) as reel:
            seconds = (clip.end or reel.last_time()) - clip.start
            if seconds < 0:
                raise OSError(f"it ends before {clip.start:.2f} s")
            moments = (clip.start + times.double() * seconds).tolist()
            pictures = [_sized(pixels, size) for pixels in reel.pictures(moments)]
            if len({pixels.shape for pixels in pictures}) > 1:
                raise OSError("its frames have several sizes")
    except OSError as error:
        raise InbetweenError(
            f"The clip {clip.id} can't be read from {clip.video}: {error}. Correct its path or its times, "
            "or take it out of the manifest."
        ) from error
    return Footage(torch.stack(pictures), None, seconds)


def _sized(pixels: Tensor, size: Size | None) -> Tensor:
    return cover(pixels[None], size)[0] if size else pixels


def _demo(clip: Clip, times: Tensor, size: Size | None) -> Footage:
    match clip.video.removeprefix(DEMO).split("/"):
        case [kind, split, seed] if kind in KINDS and split in SPLITS and seed.isdecimal():
            drawn = script(kind, split, int(seed))
        case _:
            raise InbetweenError(f"{clip.video} is no demo clip. Write it as {DEMO}morph/test/0.")
    seconds = (clip.end or drawn.seconds) - clip.start
    moments = (clip.start + times * seconds) / drawn.seconds
    canvas = drawn.render(moments, size) if size else drawn.render(moments)
    return Footage(canvas.pixels, canvas.masks, seconds)
