"""What is evaluated. An entry names its files; it becomes a case, with pixels, only when its turn comes."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from ..clips.fit import Size, same_area, size_of
from ..data.footage import read_footage
from ..data.manifest import Clip
from ..errors import InbetweenError
from ..models.egoin.plan import Plan

LARGEST = (512, 512)
"""Unless a size is given, larger pictures are scored at this area."""
SHORTEST_SIDE = 16
ASSERTION_FRAMES = 16


@dataclass(frozen=True)
class Assertion:
    """A question whose answer should be yes."""

    question: str
    frames: tuple[int, ...] = (1, 5, 9, 13, 16)
    """Those that the judge sees, counted from 1 as if the clip had 16."""


@dataclass(frozen=True)
class Words:
    caption: str = ""
    first_caption: str = ""
    last_caption: str = ""
    plan: Plan | None = None
    assertions: tuple[Assertion, ...] = ()


@dataclass(frozen=True)
class Case:
    id: str
    task: str
    ends: Tensor = field(repr=False)
    """(2, H, W, 3): the given images, in the order that they were given."""
    frames: int
    words: Words = Words()
    truth: Tensor | None = field(default=None, repr=False)
    """(T, H, W, 3)."""
    seed: int = 0
    aliases: tuple[str, ...] = ()
    mirrored: bool = False
    """The clip is to run from the second image to the first, on noise that is flipped in time."""

    @property
    def images(self) -> Tensor:
        """(2, H, W, 3): what the clip starts and ends on."""
        return self.ends.flip(0) if self.mirrored else self.ends

    def both_ways(self) -> tuple["Case", "Case"]:
        """The case and its mirror image, with no whole-clip caption or plan, as those can't be reversed."""
        first, last = self.words.first_caption, self.words.last_caption
        forward = replace(self, words=Words("", first, last), truth=None)
        return forward, replace(forward, words=Words("", last, first), mirrored=True)


@dataclass(frozen=True)
class Entry:
    id: str
    task: str
    read: Callable[[int, Size | None], Tensor]
    """Given a length and a size: the true clip, or only the two ends where there is none."""
    words: Words = Words()
    aliases: tuple[str, ...] = ()
    """Other names by which captions, assertions and given clips may call it."""

    def load(self, frames: int, size: Size | None = None, seed: int = 0) -> Case:
        """The case's seed follows from its id, so it does not depend on which other cases run."""
        pixels = self.read(frames, checked_size(size) if size else scoring_size(self.read(2, None)))
        truth = pixels if len(pixels) == frames else None
        own_seed = zlib.crc32(f"{seed}/{self.id}".encode(errors="replace"))
        return Case(self.id, self.task, pixels[[0, -1]], frames, self.words, truth, own_seed, self.aliases)


def scoring_size(pixels: Tensor) -> Size:
    size = size_of(pixels)
    return checked_size(same_area(size, LARGEST, 8) if math.prod(size) > math.prod(LARGEST) else size)


def checked_size(size: Size) -> Size:
    if min(size) < SHORTEST_SIDE:
        raise InbetweenError(f"{size[0]}x{size[1]} is too small to score. Give {SHORTEST_SIDE} pixels a side or more.")
    return size


def from_clip(clip: Clip) -> Entry:
    if not all(isinstance(each, str) and each.strip() for each in clip.assertions):
        raise InbetweenError(f"An assertion of the clip {clip.id} is not text. Write each as a question.")
    assertions = tuple(map(Assertion, clip.assertions))
    words = Words(clip.caption, clip.first_caption, clip.last_caption, clip.plan, assertions)
    return Entry(clip.id, clip.task, partial(_footage, clip), words)


def choose(entries: Iterable[Entry], tasks: Sequence[str] = (), count: int | None = None) -> list[Entry]:
    """The first `count` of each of `tasks`."""
    seen: Counter[str] = Counter()
    chosen = []
    for entry in entries:
        seen[entry.task] += 1
        if (not tasks or entry.task in tasks) and (count is None or seen[entry.task] <= count):
            chosen.append(entry)
    if absent := [task for task in tasks if task not in seen]:
        raise InbetweenError(f"The data has no {absent[0]} cases. Choose from {', '.join(seen)}.")
    return chosen


def _footage(clip: Clip, frames: int, size: Size | None) -> Tensor:
    return read_footage(replace(clip, masks=None), torch.linspace(0, 1, frames), size).pixels
