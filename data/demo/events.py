"""Reads when each step of an action happens in a clip, by matching its frames against the world's own drawings."""

import torch
from torch import Tensor

from ...clips.fit import size_of
from .actions import STEPS, Action
from .canvas import Canvas

STAGES = torch.linspace(0, 1, 9)


def event_time(action: Action, text: str, clip: Tensor) -> float:
    """The share of the clip (T, H, W, 3) that passes before the step is half done. It is the part's only step."""
    part, goal = STEPS[text]
    assert goal is not None
    canvas = Canvas(STAGES, size_of(clip))
    moved = action.start[part] + (goal - action.start[part]) * canvas.time
    action.table.paint(canvas, {**action.start, part: moved}, hand=None)
    region = canvas.pixels.std(0).amax(-1) > 0.02
    # Capped, so that a hand over the part counts alike against every stage.
    misfit = (clip[:, None, region] - canvas.pixels[:, region]).abs().amax(-1).clamp(max=0.3).mean(-1)
    return 1 - torch.trapezoid(STAGES[misfit.argmin(1)]).item() / (len(clip) - 1)
