"""Frames by their time, from a video or a folder of numbered pictures. The first frame is at 0 seconds."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import av
from PIL import Image
from torch import Tensor

from ..clips.fit import resize, size_of
from ..clips.read import numbered_pictures, open_video, read_image, upright
from ..errors import InbetweenError

GRACE = 1.5e-3
"""Seconds by which a frame may be late, as Matroska and WebM round their timestamps to milliseconds."""


class Video:
    """Goes by timestamps and never counts frames, so a variable frame rate makes no difference."""

    def __init__(self, container: Any) -> None:
        if not container.streams.video:
            raise OSError("it holds no video")
        self.container, self.stream = container, container.streams.video[0]
        self.tick, self.origin = float(self.stream.time_base), self.stream.start_time or 0
        self.rate = float(self.stream.average_rate or self.stream.guessed_rate or 30)
        # AVI has no timestamps. Those made up for H.264 start late, and follow the order of decoding.
        self.made_up = container.format.name == "avi" and self.stream.codec_context.name == "h264"
        if self.made_up:
            self.origin = next(container.demux(self.stream)).pts or 0

    def last_time(self, complete: bool = True) -> float:
        """When the last frame appears. With `complete`, a file that is shorter than its header says fails."""
        promised = (self.stream.duration or 0) * self.tick
        whole = (self.container.duration or 0) / av.time_base
        if not promised and len(self.container.streams) == 1:
            promised = whole - self.origin * self.tick
        for start in _earlier(promised or whole):
            packets = (packet for packet in self._packets(start) if not packet.is_discard)
            if last := max(map(self._showing, packets), default=None):
                if complete and last[1] < promised - max(0.5, 3 / self.rate):
                    raise OSError(f"it is cut off after {last[1]:.2f} of its {promised:.2f} s")
                return last[0]
        raise OSError("it holds no frames with timestamps")

    def pictures(self, moments: Sequence[float]) -> Iterator[Tensor]:
        """(H, W, 3) for each of the rising `moments`: what a player shows then."""
        stretch = float(self.stream.sample_aspect_ratio or 1)
        for frame in self._frames(moments):
            pixels = upright(frame)
            if stretch != 1:
                width, height = size_of(pixels)
                turned = round(frame.rotation / 90) % 2
                size = (width, round(height * stretch)) if turned else (round(width * stretch), height)
                pixels = resize(pixels[None], size)[0]
            yield pixels

    def check(self, moments: Sequence[float]) -> None:
        """Fails where `pictures` would, at less cost."""
        for _ in self._frames(moments):
            pass

    def _frames(self, moments: Sequence[float]) -> Iterator[av.VideoFrame]:
        # A seek can land after its target, as it does in MPEG-TS and before an open GOP's leading frames.
        for start in _earlier(moments[0]):
            decoded = self._decoded(start)
            first = next(decoded, None)
            if first and (first[0] <= moments[0] + GRACE or start < 0):
                break
        else:
            raise OSError("it holds no frames with timestamps")
        shown, done = first, 0
        for upcoming in chain([first], decoded):
            while moments[done] + GRACE < upcoming[0]:
                yield shown[2]
                if (done := done + 1) == len(moments):
                    return
            shown = upcoming
            if shown[2].is_corrupt:
                raise OSError(f"its frame at {shown[0]:.2f} s is damaged")
        if moments[-1] > max(shown[1], shown[0] + 1 / self.rate) + GRACE:
            raise OSError(f"it ends before {moments[-1]:.2f} s")
        yield from [shown[2]] * (len(moments) - done)

    def _decoded(self, start: float) -> Iterator[tuple[float, float, av.VideoFrame]]:
        """Each frame, after its time and the time up to which the file is known to run."""
        reach = 0.0
        stamps: deque[int] = deque()
        self._seek(start)
        for packet in self.container.demux(self.stream):
            if packet.pts is not None and not packet.is_discard:
                reach = max(reach, self._showing(packet)[1])
                if self.made_up:
                    stamps.append(packet.pts)
            for frame in packet.decode():
                if (stamp := stamps.popleft() if stamps else frame.pts) is not None:
                    yield (stamp - self.origin) * self.tick, reach, frame

    def _packets(self, start: float) -> Iterator[Any]:
        self._seek(start)
        return (packet for packet in self.container.demux(self.stream) if packet.pts is not None)

    def _seek(self, start: float) -> None:
        stamp = self.origin + math.floor((start + GRACE) / self.tick)
        try:
            self.container.seek(stamp, stream=self.stream)
        except av.FFmpegError:  # some containers refuse a time before their first frame
            self.container.seek(self.origin, stream=self.stream)

    def _showing(self, packet: Any) -> tuple[float, float]:
        start = (packet.pts - self.origin) * self.tick
        return start, start + (packet.duration or 0) * self.tick


class Pictures:
    def __init__(self, folder: Path, rate: float) -> None:
        self.folder, self.rate, self.names = folder, rate, picture_names(folder)
        if not self.names:
            raise OSError("it holds no pictures")

    def last_time(self, complete: bool = True) -> float:
        return (len(self.names) - 1) / self.rate

    def pictures(self, moments: Sequence[float]) -> Iterator[Tensor]:
        try:
            yield from map(read_image, self._files(moments))
        except InbetweenError as error:
            raise OSError(str(error.__cause__)) from error

    def check(self, moments: Sequence[float]) -> None:
        """Tries every picture from the first moment to the last, as training may draw any of them."""
        first, last = (self._index(moment) for moment in (moments[0], moments[-1]))
        for name in self.names[first : last + 1]:
            try:
                with Image.open(self.folder / name) as image:
                    image.draft("L", (1, 1))  # all of a JPEG is still read
                    image.load()
            except (OSError, Image.DecompressionBombError) as error:
                raise OSError(f"{name} is damaged ({error})") from error

    def _files(self, moments: Sequence[float]) -> list[Path]:
        return [self.folder / self.names[self._index(moment)] for moment in moments]

    def _index(self, moment: float) -> int:
        if (index := round(moment * self.rate)) >= len(self.names):
            raise OSError(f"it ends before {moment:.2f} s")
        return index


@contextmanager
def open_reel(path: Path, frame_rate: float) -> Iterator[Video | Pictures]:
    """`frame_rate` is that of a folder. Whatever is wrong with the footage is raised as an OSError."""
    if path.is_dir():
        yield Pictures(path, frame_rate)
        return
    try:
        with open_video(path) as container:
            yield Video(container)
    except av.FFmpegError as error:
        raise OSError(error.strerror) from error


def picture_names(folder: Path) -> tuple[str, ...]:
    """Remembered while the folder is unchanged, as an hour of EPIC-KITCHENS is 216,000 files."""
    return _listing(folder, folder.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _listing(folder: Path, changed: int) -> tuple[str, ...]:
    return tuple(file.name for file in numbered_pictures(folder))


def _earlier(moment: float) -> Iterator[float]:
    """`moment`, then times ever further before it, the last of them before the first frame."""
    back = 1.0
    while moment >= 0:
        yield moment
        moment, back = moment - back, back * 4
    yield -1.0
