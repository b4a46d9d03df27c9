"""EgoIn's Transition Conditioning module: 32 state tokens and 77 transition tokens for each frame.

    state       = fuse([SQ(I_1, F_1) + p_1; SQ(I_N, F_N) + p_N])
    transition  = sum over steps j of W[frame, j] * F_j
    condition   = attention(MLP([state; transition]))

The 77 are added to the training-free text through a layer that starts at zero. The 32 get an attention of
their own, behind a gate that starts at zero. So an untrained module changes nothing.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InbetweenError
from ..diffusion.conditions import Text
from ..weights_file import Weights
from .frame_text import MIXING, Mixing, mix_steps
from .frame_weights import SOFTNESS, frame_weights
from .plan import Plan
from .plan_features import STEP_TOKENS, PlanFeatures

KIND = "transition conditioning"
PREFIX = "conditioning."
TUNED = "network."
"""The prefix of the backbone's own layers that were trained with the module."""


@dataclass(frozen=True)
class ConditioningConfig:
    vlm: str
    """The identity of the VLM whose features it reads."""
    vlm_width: int
    feature_width: int
    """Of the vision tower."""
    context_width: int
    width: int = 512
    heads: int = 8
    queries: int = 16
    layers: int = 2
    softness: float = SOFTNESS
    mixing: Mixing = MIXING


class SQFormer(nn.Module):
    """Learned queries attend to each other and to a state's description, and then to its image (as in BLIP-2)."""

    def __init__(self, config: ConditioningConfig) -> None:
        super().__init__()
        self.queries = nn.Parameter(0.02 * torch.randn(config.queries, config.width))
        self.words, self.image = (
            _entry(config.vlm_width, config.width),
            _entry(config.feature_width, config.width),
        )
        self.layers = nn.ModuleList(_layer(nn.TransformerDecoderLayer, config) for _ in range(config.layers))

    def forward(self, image: Tensor, words: Tensor) -> Tensor:
        """(N, F) and (M, H) to (queries, width)."""
        x, image = torch.cat([self.queries, self.words(words)]), self.image(image)
        for layer in self.layers:
            x = layer(x, image)
        return x[: len(self.queries)]


class TransitionConditioning(nn.Module):
    def __init__(self, config: ConditioningConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.sq_former = SQFormer(config)
        self.positions = nn.Parameter(0.02 * torch.randn(2, 1, width))
        self.fuse = nn.Sequential(*(_layer(nn.TransformerEncoderLayer, config) for _ in range(config.layers)))
        self.steps = _entry(config.vlm_width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, config.heads, batch_first=True)
        self.to_state, self.to_residual = (
            _entry(width, config.context_width),
            _entry(width, config.context_width),
        )
        self.gate = nn.Parameter(torch.zeros(()))
        for value in self.to_residual[-1].parameters():
            nn.init.zeros_(value)

    @classmethod
    def from_weights(cls, weights: Weights) -> TransitionConditioning:
        module = cls(ConditioningConfig(**weights.settings["conditioning"]))
        own, _ = weights.split(PREFIX)
        if missing := module.state_dict().keys() - own.keys():
            raise InbetweenError(f"The conditioning weights lack {min(missing)}. Copy or train them again.")
        module.load_state_dict(own)
        return module.requires_grad_(False).eval()

    def as_weights(self, base: str) -> Weights:
        return Weights(KIND, base, self.state_dict(prefix=PREFIX), {"conditioning": asdict(self.config)})

    def forward(
        self, plan: Plan, texts: list[Text], features: PlanFeatures, first: Tensor, last: Tensor, frames: int
    ) -> Text:
        """`texts` are the plan's steps, encoded; `first` and `last` (1, N, F) are the vision tower's features."""
        if features.base != self.config.vlm:
            raise InbetweenError(
                f"The conditioning module was trained on features from {self.config.vlm}, and these are from "
                f"{features.base}. Choose the VLM and planner weights that it was trained with."
            )
        if len(features.steps) != len(plan.steps):
            raise InbetweenError("The features belong to another plan. Make them again from this one.")
        device = self.gate.device
        features, weights = features.to(device), frame_weights(plan, frames, self.config.softness).to(device)
        states = [(first, features.first_state), (last, features.last_state)]
        ends = torch.stack([self.sq_former(image[0].to(device, torch.float32), words) for image, words in states])
        state = self.fuse((ends + self.positions).flatten(0, 1))
        steps = self.steps(features.steps) * features.step_mask[..., None]
        x = torch.cat([state.expand(frames, -1, -1), torch.einsum("tk,kld->tld", weights, steps)], 1)
        x = x + self.mlp(x)
        normed = self.norm(x)
        x = x + self.attention(normed, normed, normed, need_weights=False)[0]
        state, residual = self.to_state(x[:, : len(state)]), self.to_residual(x[:, len(state) :])

        free = mix_steps([text.to(device, torch.float32) for text in texts], weights, self.config.mixing)
        lengths = free.lengths or (free.tokens.shape[2],)
        residuals = torch.cat([F.pad(residual, (0, 0, 0, length - STEP_TOKENS)) for length in lengths], 1)
        shares = torch.ones(1, frames, 1, device=device) if free.weights is None else free.weights
        return Text(
            torch.cat([free.tokens + residuals, state[None]], 2),
            (*lengths, state.shape[1]),
            torch.cat([shares, self.gate.expand(1, frames, 1)], 2),
        )


def _entry(width_in: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.LayerNorm(width_in), nn.Linear(width_in, width))


def _layer(kind: type, config: ConditioningConfig) -> nn.Module:
    return kind(config.width, config.heads, 4 * config.width, 0.0, "gelu", batch_first=True, norm_first=True)
