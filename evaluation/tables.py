"""Scores as a table of text, for a terminal, and as a picture, for a node."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from ..models.egoin.plan_chart import drawable
from .filmstrip import INK, MARGIN, PAPER, TYPE

Cells = Sequence[Sequence[str]]


def cells(values: Mapping[str, Mapping[str, Any]], labels: Mapping[str, str], corner: str = "") -> Cells:
    """A row for each method of `values`, and a column for each metric of `labels`."""
    rows = (
        [method, *(f"{row[name]:.4g}" if name in row else "n/a" for name in labels)] for method, row in values.items()
    )
    return [[corner, *labels.values()], *rows]


def as_text(table: Cells) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def as_picture(table: Cells, remarks: Sequence[str] = ()) -> Image.Image:
    font, pitch = ImageFont.load_default(TYPE), TYPE + 8
    widths = [max(map(font.getlength, column)) + 3 * MARGIN for column in zip(*table, strict=True)]
    width = max([sum(widths), *map(font.getlength, remarks)]) + 2 * MARGIN
    image = Image.new("RGB", (round(width), pitch * (len(table) + len(remarks)) + 2 * MARGIN), PAPER)
    for index, row in enumerate([*table, *([remark] for remark in remarks)]):
        for left, text in zip(accumulate(widths, initial=MARGIN), row, strict=False):
            ImageDraw.Draw(image).text((left, MARGIN + index * pitch), drawable(text), INK, font)
    return image
