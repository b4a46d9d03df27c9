"""How much each step of a plan counts in each frame (EgoIn, range-aware transition encoding).

The paper gives step k a Gaussian whose mean is the centre c of its range and whose deviation is its length l.
With u = (t - c) / l, a frame's weights at softness s are the softmax over k of

    -u_k² / (2 s²)                        for s ≥ 1
    -u_k² / 2 - (1 / s² - 1) d_k / L      for s ≤ 1

where d_k is the time from t to range k, and L is the length of the step that t falls in, or nearest to.

Each Gaussian peaks at 1, and u is ±1/2 at both ends of every range. So whatever their lengths and at any
softness, two steps that meet weigh the same at their boundary. A Gaussian of unit area would move that
crossing into the longer step. Merely narrowing the Gaussians would leave a long step's tail over a short
neighbour, and silence a step that lies inside another; the term in d does neither.
"""

import torch
from torch import Tensor

from ...errors import InbetweenError
from .plan import Plan

SOFTNESS = 0.35


def frame_weights(plan: Plan, frames: int, softness: float) -> Tensor:
    """(T, K), each row summing to 1. Frame i is at time i / (T - 1).

    Softness 1 is the paper's. At 0 a frame follows only the steps that hold it, or in a gap the nearest.
    A step that falls between two frames is centred on the nearer one.
    """
    if frames < 1:
        raise InbetweenError(f"A plan can't be spread over {frames} frames. Ask for at least one.")
    if not 0 <= softness < float("inf"):
        raise InbetweenError(f"The softness is {softness}. Give 0 (hard) or more; 1 is the paper's.")
    times = torch.linspace(0, 1, frames, dtype=torch.float64)[:, None]
    start, end = torch.tensor([(step.start, step.end) for step in plan.steps], dtype=torch.float64).T
    offset, length = (times - (start + end) / 2).abs(), (end - start).clamp_min(1e-6)
    nearest = offset.amin(0)
    offset = offset.masked_fill((offset == nearest) & (nearest > length / 2 + 1e-9), 0)

    outside = (offset - length / 2).clamp_min(0)
    # Rounded, so that a frame on a boundary is a tie, whatever the last bit of each time.
    outside = (outside - outside.amin(1, keepdim=True)).round(decimals=9)
    local_length = torch.where(outside == 0, length, 1).amin(1, keepdim=True)
    sharpness = max(max(softness, 1e-15) ** -2 - 1, 0)
    gaussian = -(offset / length / max(softness, 1)).square() / 2
    return (gaussian - sharpness * outside / local_length).softmax(1).float()
