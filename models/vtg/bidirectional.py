"""VTG's bidirectional prediction: the clip is also denoised backwards in time, and the two estimates are mixed.

    x0 = (1 - l) * forward(x) + l * flip(backward(flip(x)))

Both directions see the same latent, so mixing x0 is the same as the paper's mixing of the noise.
"""

import torch

from ..diffusion.solver import Denoiser


def bidirectional(forward: Denoiser, backward: Denoiser, share: float) -> Denoiser:
    """Forward runs first, so that a rotated backward pass can use its attention."""
    if share == 0:
        return forward
    return lambda x, level: torch.lerp(forward(x, level), backward(x.flip(2), level).flip(2), share)
