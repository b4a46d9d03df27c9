"""Changes what a layer computes for a while, and leaves its weights alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch import Tensor, nn


@contextmanager
def computing(layer: nn.Module, function: Callable[..., Tensor]) -> Iterator[None]:
    """For the length of the block, `function` is the layer's forward."""
    own = vars(layer).get("forward")
    layer.forward = function
    try:
        yield
    finally:
        del layer.forward
        if own:
            layer.forward = own


def is_changed(layer: nn.Module) -> bool:
    """Whether the layer, or one inside it, has a hook or another forward."""
    return any(each._forward_hooks or each._forward_pre_hooks or "forward" in vars(each) for each in layer.modules())
