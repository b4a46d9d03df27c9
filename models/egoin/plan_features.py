"""What the planner's VLM hands to the Transition Conditioning module."""

from dataclasses import dataclass

import torch
from torch import Tensor

STEP_TOKENS = 77


@dataclass(frozen=True)
class PlanFeatures:
    """The VLM's last hidden states, before its heads, in float32. H is its width."""

    first_state: Tensor
    """(N, H), at the tokens of the first state's description. N is at least 1."""
    last_state: Tensor
    """(M, H), likewise for the last state."""
    steps: Tensor
    """(K, 77, H), at each step's own tokens, cut or padded with zeros."""
    step_mask: Tensor
    """(K, 77), true at real tokens."""
    base: str = ""
    """The identity of the VLM that they came from."""

    def to(self, device: torch.device | str) -> "PlanFeatures":
        tensors = (self.first_state, self.last_state, self.steps, self.step_mask)
        first, last, steps, mask = (tensor.to(device) for tensor in tensors)
        return PlanFeatures(first, last, steps, mask, self.base)
