"""How much each step of a plan counts in each frame (EgoIn, range-aware transition encoding).

The paper gives step k a Gaussian whose mean is the centre c of its range and whose deviation is its length l.
With u = (t - c) / l, its logarithm is -u² / 2, and a frame's weights at softness s are

    softmax over k of  -u_k² / (2 s²)

Each Gaussian peaks at 1, and u is ±1/2 at both ends of every range. So whatever their lengths and at any
softness, two steps that meet weigh the same at their boundary, and each leads inside its own range.
A Gaussian of unit area would move that crossing into the longer step.
"""

import torch
from torch import Tensor

from ...errors import InbetweenError
from .plan import Plan

SOFTNESS = 0.35


def frame_weights(plan: Plan, frames: int, softness: float) -> Tensor:
    """(T, K), each row summing to 1. Frame i is at time i / (T - 1).

    Softness 1 is the paper's, and 0 gives each frame to one step, or evenly to the steps that tie for it.
    A step that falls between two frames is widened to reach the nearer one.
    """
    if frames < 1:
        raise InbetweenError(f"A plan can't be spread over {frames} frames. Ask for at least one.")
    if not 0 <= softness < float("inf"):
        raise InbetweenError(f"The softness is {softness}. Give 0 (hard) or more; 1 is the paper's.")
    times = torch.linspace(0, 1, frames, dtype=torch.float64)[:, None]
    start, end = torch.tensor([(step.start, step.end) for step in plan.steps], dtype=torch.float64).T
    centre, length = (start + end) / 2, (end - start).clamp_min(1e-6)
    distance = ((times - centre) / length).square()

    nearest = (times - centre).abs().argmin(0)
    steps = torch.arange(len(plan.steps))
    missed = distance[nearest, steps] > 0.25 - 1e-9
    distance[nearest[missed], steps[missed]] = 0

    # Rounded, so that a frame on a boundary is a tie, whatever the last bit of each time.
    excess = (distance - distance.amin(1, keepdim=True)).round(decimals=9)
    return (-excess / max(2 * softness * softness, 1e-30)).softmax(1).float()
