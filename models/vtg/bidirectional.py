"""VTG's bidirectional prediction: the clip is also denoised backwards in time, and the two estimates are mixed.

    x0 = (1 - l) * forward(x) + l * flip(backward(flip(x)))

Both directions see the same latent, so mixing x0 is the same as the paper's mixing of the noise.
"""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

SHARE = 0.5
Noisiness = TypeVar("Noisiness")


def bidirectional(
    forward: Callable[[Tensor, Noisiness], Tensor],
    backward: Callable[[Tensor, Noisiness], Tensor],
    share: float = SHARE,
) -> Callable[[Tensor, Noisiness], Tensor]:
    """Forward runs first, so that a rotated backward pass can use its attention."""
    if share == 0:
        return forward
    return lambda x, level: torch.lerp(forward(x, level), backward(x.flip(2), level).flip(2), share)
