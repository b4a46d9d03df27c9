"""Spherical interpolation, and VTG's per-frame text.

slerp(a, b, l) = (sin((1 - l) phi) * a + sin(l phi) * b) / sin(phi),   phi the angle between a and b.
"""

import torch
from torch import Tensor

from ...errors import InbetweenError
from ..diffusion.conditions import Text, per_latent, same_length

TEXT_RANGE = (0.1, 0.9)


def slerp(a: Tensor, b: Tensor, share: Tensor | float, dims: tuple[int, ...]) -> Tensor:
    """Each vector spans `dims`. Parallel, opposite and zero vectors have no arc, and take the straight line."""
    a, b = a.float(), b.float()
    norms = torch.linalg.vector_norm(a, dim=dims, keepdim=True) * torch.linalg.vector_norm(b, dim=dims, keepdim=True)
    cosine = torch.where(norms > 0, (a * b).sum(dims, keepdim=True) / norms, 1).clamp(-1, 1)
    angle = cosine.acos()
    arc = (torch.sin((1 - share) * angle) * a + torch.sin(share * angle) * b) / angle.sin()
    return torch.where(cosine.abs() > 0.9999, (1 - share) * a + share * b, arc)


def slerp_text(first: Text, last: Text, frames: int, span: tuple[float, float] = TEXT_RANGE, stride: int = 1) -> Text:
    """Text that moves, token by token, from one caption towards the other: a text for each latent frame."""
    if first.tokens.shape[-1] != last.tokens.shape[-1]:
        raise InbetweenError("The two captions come from different text encoders. Encode both with the model's.")
    if any(text.frames > 1 or text.weights is not None for text in (first, last)):
        raise InbetweenError("Text slerp was given text that already changes by frame. Give it two plain captions.")
    if torch.equal(first.tokens, last.tokens):
        return first
    a, b = same_length([first.tokens, last.tokens])
    return Text(slerp(a, b, per_latent(torch.linspace(*span, frames, device=a.device), stride)[:, None, None], (-1,)))
