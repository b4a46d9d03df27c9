"""The errors that users are meant to read."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


class InbetweenError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line shows no traceback."""


def finite(tensor: Tensor, stage: str) -> Tensor:
    """`tensor`, unless it holds a NaN or an infinity, which would end as a black clip."""
    if not tensor.isfinite().all():
        raise InbetweenError(
            f"{stage} gave NaN or infinite values. The weights may be damaged, or half precision may have "
            "overflowed: download the weights again, or run in bf16 or fp32."
        )
    return tensor
