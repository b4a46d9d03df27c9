"""The backward pass of tuned weights, whose temporal attention maps are the forward pass's turned by 180°.

    A'[i, j] = A[T-1-i, T-1-j] = softmax(flip(Q) flip(K)^T)[i, j]

So the backward pass takes the forward pass's Q and K, flipped in time, with its own tuned V and O, and fused
attention still applies. It makes them again from the forward pass's input, which is half as much to keep.
Without tuned weights, rotation does harm (Wang et al. 2024, Generative Inbetweening).
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InbetweenError
from ..diffusion.backbone import Profile
from ..diffusion.swaps import computing
from ..dynamicrafter.layers import TemporalAttention
from ..dynamicrafter.network import layers_named
from ..weights_file import Weights

KIND = "backward motion"
SHARED, TUNED = ("to_q", "to_k"), ("to_v", "to_out.0")


def _layers(network: nn.Module, parts: tuple[str, ...]) -> list[str]:
    return [f"{name}.{part}" for name in layers_named(network, (TemporalAttention,)) for part in parts]


def tuned_names(network: nn.Module) -> list[str]:
    """The parameters that backward weights replace."""
    return [
        key for name in _layers(network, TUNED) for key in network.get_submodule(name).state_dict(prefix=f"{name}.")
    ]


def rotation(tuned: Weights) -> tuple[Recording, Rotated]:
    """The patches for one forward denoiser and for its backward twin."""
    tape: dict[str, Tensor] = {}
    return Recording(tape), Rotated(tape, tuned)


@dataclass(frozen=True, eq=False)
class Recording:
    tape: dict[str, Tensor]

    def flipped(self) -> Recording:
        return self

    def for_clip(self, profile: Profile, frames: int) -> Recording:
        return self

    @contextmanager
    def applied(self, network: nn.Module) -> Iterator[None]:
        with ExitStack() as hooks:
            for name in _layers(network, SHARED):
                hooks.enter_context(network.get_submodule(name).register_forward_pre_hook(partial(self._keep, name)))
            yield

    def _keep(self, name: str, layer: nn.Module, given: tuple[Tensor]) -> None:
        self.tape[name] = given[0]


@dataclass(frozen=True, eq=False)
class Rotated:
    tape: dict[str, Tensor]
    tuned: Weights

    def flipped(self) -> Rotated:
        return self

    def for_clip(self, profile: Profile, frames: int) -> Rotated:
        self.tuned.require_base(profile.identity)
        return self

    @contextmanager
    def applied(self, network: nn.Module) -> Iterator[None]:
        if missing := set(tuned_names(network)) - self.tuned.tensors.keys():
            raise InbetweenError(f"The backward weights lack {min(missing)}. Copy or train them again.")
        with ExitStack() as swaps:
            for name in _layers(network, SHARED):
                swaps.enter_context(network.get_submodule(name).register_forward_pre_hook(partial(self._replay, name)))
            for name in _layers(network, TUNED):
                swaps.enter_context(computing(network.get_submodule(name), partial(self._tuned, name)))
            yield

    def _replay(self, name: str, layer: nn.Module, given: object) -> Tensor:
        return self.tape[name].flip(1)

    def _tuned(self, name: str, x: Tensor) -> Tensor:
        bias = self.tuned.tensors.get(f"{name}.bias")
        return F.linear(x, self.tuned.tensors[f"{name}.weight"].to(x), None if bias is None else bias.to(x))
