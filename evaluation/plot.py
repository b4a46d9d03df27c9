"""The plot of change per frame, in which a hard cut is a spike and a stall is a trough."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle

from PIL import Image, ImageDraw, ImageFont

from ..models.egoin.plan_chart import drawable
from .filmstrip import INK, PAPER

TRUTH = "true clip"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#8c8c8c", "#8c510a")
GRID = "#e3e5e8"
ZOOM = 2
"""Pillow's lines have hard edges, so the plot is drawn large and then reduced."""


def change_plot(curves: Mapping[str, Sequence[float]], width: int = 760, height: int = 260) -> Image.Image:
    """Each curve holds the change from one frame to the next."""
    image = Image.new("RGB", (width * ZOOM, max(height, 18 * len(curves) + 40) * ZOOM), PAPER)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(13 * ZOOM)
    names = [drawable(name)[:32] for name in curves]
    left, top, bottom = 56 * ZOOM, 32 * ZOOM, image.height - 42 * ZOOM
    right = image.width - max(map(font.getlength, names)) - 52 * ZOOM
    steps, peak = max(map(len, curves.values())), max(1e-3, *map(max, curves.values()))
    unit = 10 ** math.floor(math.log10(peak / 4))
    tick = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= peak)
    ticks = math.ceil(peak / tick)

    def point(step: float, change: float) -> tuple[float, float]:
        return left + (right - left) * (step + 0.5) / steps, bottom - (bottom - top) * change / (ticks * tick)

    for index in range(ticks + 1):
        y = point(0, index * tick)[1]
        draw.line((left, y, right, y), GRID, ZOOM)
        draw.text((left - 6 * ZOOM, y), f"{index * tick:.4g}", INK, font, anchor="rm")
    for step in range(0, steps, math.ceil(steps / 16)):
        draw.text((point(step, 0)[0], bottom + 6 * ZOOM), str(step + 1), INK, font, anchor="mt")
    draw.text((left, 6 * ZOOM), "Change from the frame before (RMS of pixels)", INK, font)
    draw.text(((left + right) / 2, image.height - 6 * ZOOM), "Frame", INK, font, anchor="ms")

    colours = cycle(COLOURS)
    for index, (name, curve) in enumerate(zip(names, curves.values(), strict=True)):
        colour, y = INK if name == TRUTH else next(colours), top + 18 * ZOOM * index
        draw.line([point(*each) for each in enumerate(curve)], colour, 2 * ZOOM, joint="curve")
        draw.line((right + 14 * ZOOM, y, right + 34 * ZOOM, y), colour, 3 * ZOOM)
        draw.text((right + 40 * ZOOM, y), name, INK, font, anchor="lm")
    return image.reduce(ZOOM)
