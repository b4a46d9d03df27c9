"""Frames side by side: one clip's strip, and a contact sheet of several with their labels."""

import textwrap
from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ..clips.fit import resize, size_of
from ..models.egoin.plan_chart import drawable
from ..pixels import to_image

PAPER, INK = "#ffffff", "#1f2328"
GAP, MARGIN, TYPE = 2, 8, 14
LABEL_LETTERS = 24


def spread(frames: int, count: int) -> list[int]:
    """At most `count` evenly spaced frame numbers, with the first and the last."""
    return torch.linspace(0, frames - 1, min(frames, count)).round().long().tolist()


def strip(clip: Tensor, columns: int = 8, height: int = 96) -> Image.Image:
    """Evenly spaced frames of (T, H, W, 3) in a row, each `height` pixels high."""
    width = max(1, round(height * size_of(clip)[0] / size_of(clip)[1]))
    frames = resize(clip[spread(len(clip), columns)], (width, height))
    row = Image.new("RGB", (len(frames) * (width + GAP) - GAP, height), PAPER)
    for index, frame in enumerate(frames):
        row.paste(to_image(frame), (index * (width + GAP), 0))
    return row


def filmstrip(rows: Mapping[str, Tensor], columns: int = 8, height: int = 96) -> Image.Image:
    """A strip for each clip, with its label on the left. The clips may differ in size and length."""
    font, lines = ImageFont.load_default(TYPE), max(1, height // (TYPE + 4))
    labels = [textwrap.fill(drawable(label), LABEL_LETTERS, max_lines=lines, placeholder="...") for label in rows]
    strips = [strip(clip, columns, height) for clip in rows.values()]
    widest = max((font.getlength(line) for label in labels for line in label.splitlines()), default=-MARGIN)
    left, pitch = round(widest) + 2 * MARGIN, height + 2 * GAP
    size = (left + max(each.width for each in strips) + MARGIN, len(rows) * pitch - 2 * GAP + 2 * MARGIN)
    sheet = Image.new("RGB", size, PAPER)
    for index, (label, frames) in enumerate(zip(labels, strips, strict=True)):
        top = MARGIN + index * pitch
        sheet.paste(frames, (left, top))
        ImageDraw.Draw(sheet).multiline_text((MARGIN, top + height // 2), label, INK, font, anchor="lm")
    return sheet


def to_pixels(image: Image.Image) -> Tensor:
    """(H, W, 3) in [0, 1]."""
    return torch.from_numpy(np.array(image)) / 255
