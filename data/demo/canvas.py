"""Draws signed-distance shapes on every frame of a clip at once. The world is 64 units square, y down."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...models.egoin.plan import Plan

SIDE = 64
Number = Tensor | float
"""A constant, or a value per frame as (T, 1, 1)."""
Point = tuple[Number, Number]

COLOURS = {
    "red": (0.9, 0.15, 0.15),
    "yellow": (0.95, 0.85, 0.1),
    "green": (0.15, 0.75, 0.25),
    "cyan": (0.1, 0.8, 0.85),
    "blue": (0.2, 0.3, 0.95),
    "purple": (0.7, 0.2, 0.85),
}


def _box(x: Tensor, y: Tensor, half_width: Number, half_height: Number) -> Tensor:
    return torch.maximum(x.abs() - half_width, y.abs() - half_height)


SHAPES: dict[str, Callable[[Tensor, Tensor, Number], Tensor]] = {
    "circle": lambda x, y, r: torch.hypot(x, y) - r,
    "square": lambda x, y, r: _box(x, y, 0.85 * r, 0.85 * r),
    "diamond": lambda x, y, r: (x.abs() + y.abs() - 1.2 * r) * 0.707,
    "triangle": lambda x, y, r: torch.maximum(0.866 * x.abs() - 0.5 * y, y) - 0.65 * r,
    "cross": lambda x, y, r: torch.minimum(_box(x, y, 1.1 * r, 0.4 * r), _box(x, y, 0.4 * r, 1.1 * r)),
    "ring": lambda x, y, r: (torch.hypot(x, y) - 0.8 * r).abs() - 0.28 * r,
}


def mix(a: Number, b: Number, share: Number) -> Number:
    return a + (b - a) * share


def between(a: Point, b: Point, share: Number) -> Point:
    return mix(a[0], b[0], share), mix(a[1], b[1], share)


def tint(a: Sequence[float], b: Sequence[float], share: Tensor) -> Tensor:
    """A colour for each frame or pixel of `share`."""
    return torch.lerp(torch.tensor(a), torch.tensor(b), share[..., None])


class Canvas:
    def __init__(self, times: Tensor, size: tuple[int, int]) -> None:
        width, height = size
        self.time = times[:, None, None]
        self.x = ((torch.arange(width) + 0.5) * SIDE / width)[None, None, :]
        self.y = ((torch.arange(height) + 0.5) * SIDE / height)[None, :, None]
        self.pixels = torch.zeros(len(times), height, width, 3)
        self.masks = torch.zeros(len(times), height, width)
        """How much of each pixel shows an object that the clip is about."""

    def shape(self, name: str, centre: Point, radius: Number) -> Tensor:
        return SHAPES[name](self.x - centre[0], self.y - centre[1], radius)

    def box(self, centre: Point, half_width: Number, half_height: Number) -> Tensor:
        return _box(self.x - centre[0], self.y - centre[1], half_width, half_height)

    def fill(self, colour: Tensor | Sequence[float]) -> None:
        self.pixels[:] = torch.as_tensor(colour)

    def draw(self, distance: Tensor, colour: Tensor | Sequence[float], subject: bool = False) -> None:
        cover = (0.5 - distance * self.pixels.shape[2] / SIDE).clamp(0, 1)
        self.pixels.lerp_(torch.as_tensor(colour), cover[..., None])
        self.masks.lerp_(torch.tensor(float(subject)), cover)


@dataclass(frozen=True)
class Script:
    """One clip: its words, and how to draw it."""

    paint: Callable[[Canvas], None]
    first_caption: str
    last_caption: str
    caption: str
    plan: Plan
    combination: str
    """What is in it, apart from sizes and places. Some combinations are kept out of training."""
    seconds: float = 3.0

    def render(self, times: Tensor, size: tuple[int, int] = (SIDE, SIDE)) -> Canvas:
        canvas = Canvas(times, size)
        self.paint(canvas)
        return canvas
