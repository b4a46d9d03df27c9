"""A stand-in for a second device, for machines that have none.

Tensors stay on the CPU. Those that were sent to "cuda" are marked, and say that they are there, and what CUDA refuses
of tensors in the wrong place is refused. That checks where tensors are put, and nothing about CUDA's kernels.
"""

from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
ANSWERS = {"device": GPU, "is_cuda": True, "is_cpu": False}
ANY_PLACES = {"copy_", "__setitem__", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as"}
"""The result is where the first argument is, wherever the others are."""
NO_CPU_SCALARS = {"stack", "cat", "lerp", "clamp"}
"""Most functions take a CPU tensor of no dimensions. These don't, in some version of torch."""


def on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


def tensors_in(*values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def placed(result, there):
    for each in tensors_in(result) if there else ():
        each.untyped_storage().on_gpu = True
    return result


def moved(name, tensor, *args, copy=False, **kwargs):
    if args and isinstance(args[0], Tensor):
        device, dtype = GPU if on_gpu(args[0]) else args[0].device, args[0].dtype
    elif name == "to":
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    else:
        device, dtype = torch.device(name), None
    there = device.type == "cuda" if device else on_gpu(tensor)
    device = CPU if there else device or tensor.device
    return placed(tensor.to(device, dtype or tensor.dtype, copy=copy or there != on_gpu(tensor)), there)


class StandIn(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__" and getattr(function.__self__, "__name__", "") in ANSWERS and on_gpu(args[0]):
            return ANSWERS[function.__self__.__name__]
        if name in ("to", "cpu", "cuda", "type_as"):
            return moved(name, *args, **kwargs)
        tensors = tensors_in(args, kwargs)
        if name != "_parse_to" and kwargs.get("device") is not None:
            there = torch.device(kwargs["device"]).type == "cuda"
            result = function(*args, **kwargs | ({"device": CPU} if there else {}))
            shared = any(result is each and on_gpu(each) != there for each in tensors)
            return placed(result.clone() if shared else result, there)
        if name in ANY_PLACES or (name == "__getitem__" and on_gpu(args[0])):
            return placed(function(*args, **kwargs), on_gpu(args[0]))
        there = any(map(on_gpu, tensors))
        left = any(not on_gpu(each) and (each.ndim or name in NO_CPU_SCALARS) for each in tensors)
        if there and (left or name in ("numpy", "__array__")):
            raise RuntimeError(f"{name} was given tensors in the wrong place")
        return placed(function(*args, **kwargs), there)


@contextmanager
def stand_in_gpu():
    """A card of the kind that has no bf16."""
    with patch.multiple(torch.cuda, device=nullcontext, is_bf16_supported=lambda **_: False), StandIn():
        yield GPU
