"""Reads a hidden state out of a pass, for an auxiliary loss."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn


@contextmanager
def tapped(layer: nn.Module) -> Iterator[list[Tensor]]:
    """A list that gains the layer's output, for one clip, as (T, C, h, w)."""
    outputs: list[Tensor] = []
    with layer.register_forward_hook(lambda _, __, output: outputs.append(output[0].movedim(-1, 1))):
        yield outputs
