"""Cross-attention in which each frame reads texts of its own, with no mask:

    out[frame] = sum_k weights[frame, k] * attention(q[frame], text_k)

Each term is one plain call of the host's attention, on the frames whose weight isn't 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

import torch
from torch import Tensor

from .layout import Layout

NEGLIGIBLE = 1e-3
"""Smaller weights count as 0. They are below bf16's rounding, and each would cost an attention."""


@dataclass(frozen=True)
class Read:
    queries: slice
    keys: slice
    text: int


@dataclass(frozen=True)
class Reading:
    reads: list[Read]
    weights: Tensor
    """(tokens, K)."""
    length: int
    """Of the K texts together."""
    copies: Tensor | None = None
    """If frames have keys of their own: (M,), the token of the texts that each key is made from."""
    owners: Tensor | None = None
    """(M,), the frame that each of those keys is for."""

    @classmethod
    def of(cls, layout: Layout, lengths: Sequence[int], weights: Tensor, own_keys: bool, like: Tensor) -> "Reading":
        """`weights` is (frames, K). With `own_keys`, a frame gets a copy of each text that it reads."""
        weights = weights.to("cpu", torch.float32)
        weights = weights * (weights >= NEGLIGIBLE)
        weights = weights / weights.sum(1, keepdim=True)
        named, runs = (weights > 0).tolist(), [*zip(layout.slices, layout.owners, strict=True)]
        reads: list[Read] = []
        copies, owners, taken = [], [], 0
        for text, (start, stop) in enumerate(pairwise(accumulate(lengths, initial=0))):
            wanted = [named[owner][text] for owner in layout.owners]
            for _, group in filter(lambda pair: pair[0], groupby(range(len(runs)), wanted.__getitem__)):
                neighbours = [runs[index] for index in group]
                if not own_keys:
                    reads.append(Read(slice(neighbours[0][0].start, neighbours[-1][0].stop), slice(start, stop), text))
                    continue
                for queries, owner in neighbours:
                    reads.append(Read(queries, slice(taken, taken := taken + stop - start), text))
                    copies.append(torch.arange(start, stop))
                    owners.append(torch.full((stop - start,), owner))
        indices = (torch.cat(parts).to(like.device) if own_keys else None for parts in (copies, owners))
        return cls(reads, layout.per_token(weights).to(like), sum(lengths), *indices)

    def attend(self, attention: Callable[[Tensor, Tensor, Tensor], Tensor], q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """All are (B, tokens, C)."""
        out = torch.zeros_like(q)
        for read in self.reads:
            parts = (part.contiguous() for part in (q[:, read.queries], k[:, read.keys], v[:, read.keys]))
            out[:, read.queries].addcmul_(attention(*parts), self.weights[read.queries, read.text, None])
        return out
