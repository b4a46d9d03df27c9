"""TransitionVLM (EgoIn, section 3.2): what is added to a frozen Qwen VL, once for states and once for steps.

The paper names each branch's three parts and does not define them. Here each is a residual that starts at 0:

    adapter   v + W₂ gelu(W₁ v)          on the visual tokens
    LoRA      W x + (alpha / rank) B A x   on the language model's attention projections
    head      W h + B A h                on the language head

The parts are hooked on, so the base keeps its own weights, 4-bit or not, and only what trains is held here.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast, get_args

from torch import Tensor, nn

from ...errors import InbetweenError
from ..weights_file import Weights
from .vlm import BranchName

KIND = "planner"
RANK, ALPHA = 64, 32.0

_PROJECTION = re.compile(r"layers\.\d+\.self_attn\.[qkvo]_proj")


class Residual(nn.Module):
    def __init__(self, inputs: int, rank: int, outputs: int, scale: float = 1, gelu: bool = False) -> None:
        super().__init__()
        self.down = nn.Linear(inputs, rank, bias=False)
        self.activation = nn.GELU() if gelu else nn.Identity()
        self.up = nn.Linear(rank, outputs, bias=False)
        self.scale = scale
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor, to: Tensor) -> Tensor:
        """`to` (..., outputs), plus the residual for `x` (..., inputs)."""
        return to + (self.scale * self.up(self.activation(self.down(x.to(self.down.weight))))).to(to)

    def beside(self, layer: nn.Module) -> Any:
        return layer.register_forward_hook(lambda _, inputs, output: self(inputs[0], output))

    def after(self, layer: nn.Module) -> Any:
        return layer.register_forward_hook(lambda _, inputs, output: self(output, output))


class Branch(nn.Module):
    def __init__(self, model: Any, rank: int, alpha: float) -> None:
        super().__init__()
        width, tokens = model.lm_head.in_features, model.lm_head.out_features
        self.adapter = Residual(width, width // 4, width, gelu=True)
        self.lora = nn.ModuleDict(
            {
                name: Residual(layer.in_features, rank, layer.out_features, alpha / rank)
                for name, layer in _projections(model).items()
            }
        )
        self.head = Residual(width, rank, tokens)

    @contextmanager
    def attached(self, model: Any) -> Iterator[None]:
        """With gradient checkpointing, the backward pass belongs inside this block too."""
        with ExitStack() as hooks:
            hooks.enter_context(self.adapter.after(model.model.visual.merger))
            for name, layer in _projections(model).items():
                hooks.enter_context(cast(Residual, self.lora[name]).beside(layer))
            hooks.enter_context(self.head.beside(model.lm_head))
            yield


class TransitionVlm(nn.ModuleDict):
    """The `Branch`es "state" and "transition", shaped for `model` and on its device."""

    def __init__(self, model: Any, rank: int = RANK, alpha: float = ALPHA) -> None:
        super().__init__({name: Branch(model, rank, alpha) for name in get_args(BranchName)})
        self.settings = {"rank": rank, "alpha": alpha}
        self.to(model.device)

    def weights(self, base: str) -> Weights:
        return Weights(KIND, base, self.state_dict(), self.settings)

    @classmethod
    def from_weights(cls, weights: Weights, model: Any, base: str) -> "TransitionVlm":
        weights.require_base(base)
        try:
            rank = len(weights.tensors["state.head.down.weight"])
            tuning = cls(model, rank, float(weights.settings["alpha"]))
            tuning.load_state_dict(weights.tensors)
        except (KeyError, RuntimeError) as error:
            raise InbetweenError(
                "The planner weights have missing or misshapen parts. Train or download them again."
            ) from error
        return tuning


def _projections(model: Any) -> dict[str, Any]:
    layers = model.model.language_model.named_modules()
    return {name.replace(".", "_"): layer for name, layer in layers if _PROJECTION.fullmatch(name)}
