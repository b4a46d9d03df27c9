"""Two videos as one, with a bridge from the last frame of the first to the first frame of the second."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Protocol

import av
import numpy as np
from torch import Tensor

from .clips.fit import fitted
from .clips.sound import SAMPLE_RATE, fade_in, placed
from .clips.write import write_clip
from .data.reels import GRACE, Video, open_reel
from .errors import InbetweenError
from .progress import Track, silent
from .request import Request

MAX_SECONDS = 1800
"""Of each video. The sound is held in memory."""
JITTER = 1 / 3
"""The share of a frame by which a timestamp may be late. A phone's wander, and would repeat and skip frames."""


class Source(Protocol):
    rate: float
    seconds: float

    def pictures(self, moments: Sequence[float]) -> Iterator[Tensor]:
        """What a player shows at each of the rising moments."""

    def sound(self, samples: int) -> np.ndarray | None: ...


class Recording:
    """A video file, or the part of it from `start` that lasts `seconds`. It is never held in memory."""

    def __init__(self, path: Path, start: float = 0, seconds: float = 0) -> None:
        self.path, self.start = path, start
        with self._opened() as reel:
            last, stated = reel.last_time(), (reel.stream.duration or 0) * reel.tick
            self.origin = reel.origin * reel.tick
        with self._opened() as reel:
            self.rate = _shot_rate(reel)
        rest = (stated if stated > last + 2 * GRACE else last + max(1 / self.rate, 2 * GRACE)) - start
        self.seconds, self.last = min(seconds or rest, rest), last
        if not 0 < self.seconds <= MAX_SECONDS:
            raise InbetweenError(f"{path.name} lasts {self.seconds:.0f} s. Trim it to between 0 and {MAX_SECONDS} s.")

    def pictures(self, moments: Sequence[float]) -> Iterator[Tensor]:
        with self._opened() as reel:
            yield from reel.pictures([min(self.start + moment, self.last) for moment in moments])

    def sound(self, samples: int) -> np.ndarray | None:
        with self._opened() as reel:
            # A stream without a decoder, such as a phone's spatial audio, has no context.
            stream = next((each for each in reel.container.streams.audio if each.codec_context), None)
            return stream and placed(reel.container.decode(stream), self.origin + self.start, samples)

    @contextmanager
    def _opened(self) -> Iterator[Video]:
        try:
            with open_reel(self.path, 1) as reel:
                if not isinstance(reel, Video):
                    raise OSError("it is a folder")
                yield reel
        except OSError as error:
            raise InbetweenError(f"{self.path} can't be read as a video: {error}. Give a whole video file.") from error


def _shot_rate(reel: Video) -> float:
    """A phone drops a few frames, which makes its average rate one that its frames don't keep to."""
    if math.isclose(reel.rate, _usual_rate(reel.rate), rel_tol=1e-5):
        return reel.rate
    stamps = [packet.pts for packet in reel.container.demux(reel.stream) if packet.pts is not None]
    times = np.unique(stamps) * reel.tick
    if len(times) < 3:
        return reel.rate
    gaps = np.diff(times)
    rate = float(np.polyfit(times, [0, *(gaps / np.median(gaps)).round().cumsum()], 1)[0])
    usual = _usual_rate(rate)
    return (
        usual if math.isclose(rate, usual, rel_tol=0.003) and math.isclose(rate, reel.rate, rel_tol=0.1) else reel.rate
    )


def _usual_rate(rate: float) -> float:
    """The nearest whole rate, or NTSC's version of it."""
    return min((round(rate), round(rate) / 1.001), key=lambda usual: abs(usual - rate))


class Frames:
    """A video in memory: (T, H, W, C), and perhaps (channels, samples) with its sample rate."""

    def __init__(self, clip: Tensor, rate: float, audio: tuple[Tensor, int] | None = None) -> None:
        self.clip, self.rate, self.seconds, self.audio = clip, rate, len(clip) / rate, audio

    def pictures(self, moments: Sequence[float]) -> Iterator[Tensor]:
        return (self.clip[min(int((moment + GRACE) * self.rate), len(self.clip) - 1)] for moment in moments)

    def sound(self, samples: int) -> np.ndarray | None:
        if self.audio is None:
            return None
        waves, rate = self.audio
        frame = av.AudioFrame.from_ndarray(waves.float().cpu().contiguous().numpy(), "fltp", f"{len(waves)}c")
        frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), 0
        return placed([frame], 0, samples)


@dataclass(frozen=True)
class Join:
    first: Source
    second: Source
    asked_rate: float | None = None

    @property
    def rate(self) -> Fraction:
        return Fraction(self.asked_rate or min(self.first.rate, 240)).limit_denominator(1001)

    def ends(self) -> list[Tensor]:
        """The frames on either side of the bridge."""
        return [*self.first.pictures(self._moments(self.first)[-1:]), *self.second.pictures([0])]

    def length_for(self, seconds: float) -> int:
        """The frames of a bridge that adds that much time, counting the two that it shares with the videos."""
        return round(seconds * self.rate) + 2

    def write(
        self, request: Request, bridge: Iterable[Tensor], path: Path, tags: dict[str, str], track: Track = silent
    ) -> None:
        """`bridge` is the clip of `request`, whose images are `ends()`."""
        before, after = self._moments(self.first), self._moments(self.second)

        def played(source: Source, moments: list[float]) -> Iterator[Tensor]:
            for _, picture in zip(track(moments, "Copying"), source.pictures(moments), strict=True):
                yield fitted(picture, request.output_size, request.fit)

        def frames() -> Iterator[Tensor]:
            yield from played(self.first, before)
            yield from islice(bridge, 1, request.length - 1)
            yield from played(self.second, after)

        marks = np.cumsum([len(before), request.length - 2, len(after)]).tolist()
        leaves, returns, total = (round(mark * SAMPLE_RATE / self.rate) for mark in marks)
        early, late, sound = self.first.sound(leaves), self.second.sound(total - returns), None
        if early is not None or late is not None:
            sound = np.zeros((2, total), np.float32)
            sound[:, :leaves], sound[:, returns:] = (0 if part is None else part for part in (early, late))
            fade_in(sound[:, :leaves][:, ::-1])
            fade_in(sound[:, returns:])
        write_clip(frames(), path, float(self.rate), tags, sound)

    def _moments(self, source: Source) -> list[float]:
        """When each output frame is in the source. Its true last frame is kept, at any rate."""
        count = max(1, round(source.seconds * self.rate))
        slack = JITTER / max(source.rate, float(self.rate))
        return [
            *(index and index / float(self.rate) + slack for index in range(count - 1)),
            max(0, source.seconds - 2 * GRACE),
        ]
