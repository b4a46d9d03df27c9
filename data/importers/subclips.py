"""Sub-clips with a random frame stride (EgoIn, section 4.1). The paper gives no range for the stride."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random

from ...errors import InbetweenError
from ..manifest import Clip


@dataclass(frozen=True)
class Cutting:
    frames: int = 16
    shortest: float = 1.0
    longest: float = 6.0
    """Seconds. A span is divided into parts of this length or more, and each part gives its own sub-clips."""
    draws: int = 1
    """From each part."""
    whole: bool = False
    """Keeps each span as one clip."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.shortest > self.longest:
            raise InbetweenError(f"No sub-clip is over {self.shortest} s and under {self.longest} s. Raise --longest.")

    @property
    def fewest(self) -> int:
        """The frames that a span must have."""
        return 2 if self.whole else self.frames


def frame_count(seconds: float, rate: float) -> int:
    return math.floor(seconds * rate + 0.1) + 1  # a little over, as timestamps are rounded


def cut(span: Clip, end: float, rate: float, cutting: Cutting) -> list[Clip]:
    """From a span that runs to `end` and has enough frames. No other span has a say in what it gives."""
    if cutting.whole:
        return [replace(span, start=round(span.start, 6), end=round(end, 6))]
    count, gaps = frame_count(end - span.start, rate), cutting.frames - 1
    widest = max(1, math.floor(cutting.longest * rate / gaps + 1e-6))
    narrowest = max(1, math.ceil(cutting.shortest * rate / gaps - 0.01))
    parts = max(1, count // (widest * gaps + 1))
    random, drawn = Random(f"{cutting.seed}/{span.id}".encode(errors="replace")), set()
    for begin, stop in pairwise(count * part // parts for part in range(parts + 1)):
        fits = min(widest, (stop - 1 - begin) // gaps)
        for _ in range(cutting.draws):
            length = gaps * random.randint(min(narrowest, fits), fits)
            # Boxes hold for the span's own first frame, so a sub-clip that can have them starts there.
            first = 0 if span.first_boxes and not begin else random.randint(begin, stop - 1 - length)
            drawn.add((first, first + length))
    return [
        replace(
            span,
            id=f"{span.id}@{first}-{last}",
            start=round(span.start + first / rate, 6),
            end=round(min(span.start + last / rate, end), 6),
            first_caption=span.first_caption if first == 0 else "",
            first_boxes=span.first_boxes if first == 0 else (),
            last_caption=span.last_caption if last == count - 1 else "",
            last_boxes=span.last_boxes if last == count - 1 else (),
        )
        for first, last in sorted(drawn)
    ]
