"""A picture of a plan: one row a step, with a bar for its weight in each frame."""

import math
import textwrap
import unicodedata

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from .frame_weights import frame_weights
from .plan import Plan

WIDTH, MARGIN, LABEL, BARS, ROW = 768, 16, 26, 56, 96
PAPER, TROUGH, INK = "#202124", "#35363a", "#e8eaed"
COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00")


def plan_chart(plan: Plan, frames: int, softness: float) -> Tensor:
    """(H, W, 3). The line under each row of bars is the step's range."""
    weights = frame_weights(plan, frames, softness)
    image = Image.new("RGB", (WIDTH, ROW * len(plan.steps) + 3 * MARGIN), PAPER)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(15)
    pitch = (WIDTH - 2 * MARGIN) / frames
    half = pitch * (0.45 if pitch > 8 else 0.5)

    def x(frame: float) -> float:
        return MARGIN + (frame + 0.5) * pitch

    for index, step in enumerate(plan.steps):
        top, colour = MARGIN + index * ROW, COLOURS[index % len(COLOURS)]
        floor = top + LABEL + BARS
        label = textwrap.shorten(f"{step.start:.0%} to {step.end:.0%}: {step.text}", 96, placeholder="...")
        draw.text((MARGIN, top + 4), drawable(label), INK, font)
        for frame, weight in enumerate(weights[:, index].tolist()):
            draw.rectangle((x(frame) - half, floor - BARS, x(frame) + half, floor), TROUGH)
            if height := round(weight * BARS):
                draw.rectangle((x(frame) - half, floor - height, x(frame) + half, floor), colour)
        start, end = (x(time * (frames - 1)) for time in (step.start, step.end))
        draw.line((start, floor + 5, end, floor + 5), INK, 2)
    for frame in range(0, frames, math.ceil(frames / 20)):
        draw.text((x(frame), image.height - MARGIN), str(frame), INK, font, anchor="ms")
    return torch.from_numpy(np.array(image)) / 255


def drawable(text: str) -> str:
    """Pillow's own font has no accented letters."""
    return "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
