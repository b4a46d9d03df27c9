"""torch.compile for the U-Net, block by block, so that blocks of one shape share the warm-up.

Compiled code does not notice a hook that comes or goes. So a block that another patch has changed runs as it is,
and only the untouched blocks inside it are compiled.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor, nn

from ...errors import InbetweenError
from ..diffusion.swaps import computing, is_changed
from .layers import GEGLU, ResBlock, Transformer

SHAPES = 128
"""How many shapes of one kind of block are compiled. A clip's size needs up to 14, and the rest run uncompiled."""


@dataclass(frozen=True)
class Compiled:
    backend: str = "inductor"
    cuda_graphs: bool = False

    @contextmanager
    def applied(self, network: nn.Module) -> Iterator[None]:
        """For one pass, once its patches are on."""
        # The whole pass is one step, or a block's graph could reuse the memory of a skip connection.
        torch.compiler.cudagraph_mark_step_begin()
        with ExitStack() as swaps, torch._dynamo.config.patch(cache_size_limit=SHAPES):
            for block in _untouched(network):
                swaps.enter_context(computing(block, partial(_compile(self, type(block).forward), block)))
            try:
                yield
            except torch._dynamo.exc.TorchDynamoException as error:
                cause = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
                raise InbetweenError(
                    f"The model can't be compiled here ({cause}). Compiling needs a C++ compiler, and on a GPU "
                    "Triton too. Install them, or leave out --compile or the TorchCompileModel node."
                ) from error


@cache
def _compile(how: Compiled, forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    mode = "reduce-overhead" if how.cuda_graphs else None
    return torch.compile(forward, backend=how.backend, mode=mode, dynamic=False)


def _untouched(module: nn.Module) -> list[nn.Module]:
    if isinstance(module, (ResBlock, Transformer, GEGLU)) and not is_changed(module):
        return [module]
    return [block for child in module.children() for block in _untouched(child)]
