"""The frames of a manifest's clip, at chosen moments."""

from dataclasses import dataclass
from pathlib import Path

import av
import torch
from torch import Tensor

from ..clips.fit import Size, cover
from ..clips.read import numbered_pictures, read_image, upright
from ..errors import InbetweenError
from .demo.world import KINDS, script
from .manifest import DEMO, SPLITS, Clip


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
    if clip.video.startswith(DEMO):
        return _demo(clip, times, size)
    path = Path(clip.video)
    try:
        frames, seconds = (
            _folder(clip, path, times, size) if path.is_dir() else _video(clip, path, times, size)
        )
    except (OSError, av.FFmpegError, IndexError) as error:
        raise InbetweenError(f"The clip {clip.id} can't be read from {path} ({error}).") from error
    masks = None
    if clip.masks:
        if not (files := numbered_pictures(Path(clip.masks))):
            raise InbetweenError(f"The clip {clip.id} has no masks in {clip.masks}. Correct its path.")
        chosen = (files[index] for index in (times * (len(files) - 1)).round().long().tolist())
        masks = torch.stack(
            [_sized(read_image(file), (frames.shape[2], frames.shape[1])) for file in chosen]
        ).mean(-1)
    return Footage(frames, masks, seconds)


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


def _folder(clip: Clip, path: Path, times: Tensor, size: Size | None) -> tuple[Tensor, float]:
    files = numbered_pictures(path)
    seconds = (clip.end or (len(files) - 1) / clip.frame_rate) - clip.start
    indices = ((clip.start + times.double() * seconds) * clip.frame_rate).round().long().tolist()
    return torch.stack([_sized(read_image(files[index]), size) for index in indices]), seconds


def _video(clip: Clip, path: Path, times: Tensor, size: Size | None) -> tuple[Tensor, float]:
    with av.open(f"file:{path}") as video:
        stream = video.streams.video[0]
        tick = float(stream.time_base or 0)
        origin, gap = (stream.start_time or 0) * tick, 1 / float(stream.average_rate or 30)
        length = stream.duration * tick if stream.duration else (video.duration or 0) / av.time_base
        seconds = (clip.end or length - gap) - clip.start
        wanted = (origin + clip.start + times.double() * seconds).tolist()
        video.seek(int(wanted[0] / tick), stream=stream)
        decoded = video.decode(stream)
        shown, upcoming, frames = None, next(decoded, None), []
        for moment in wanted:
            # A millisecond's grace, as containers round their timestamps.
            while upcoming is not None and (shown is None or upcoming.time <= moment + 1e-3):
                shown, upcoming = upcoming, next(decoded, None)
            if shown is None or (upcoming is None and moment > max(origin + length, shown.time) + gap):
                raise OSError(f"it ends before {moment - origin:.2f} s")
            frames.append(_sized(upright(shown), size))
    return torch.stack(frames), seconds
