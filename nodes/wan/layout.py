"""Which of the clip's latent frames each of Wan's tokens belongs to."""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from ...errors import InbetweenError


@dataclass(frozen=True)
class Layout:
    """The tokens of one pass, as runs that lie end to end. Those of a reference image follow the first frame."""

    frames: int
    """The latent frames of the whole clip, of which a context window holds only some."""
    owners: list[int]
    sizes: list[int]

    @classmethod
    def of(
        cls, network: Any, x: Tensor, appended: Tensor | None, options: dict[str, Any], extras: dict[str, Any]
    ) -> "Layout":
        def tokens(latent: Tensor) -> int:
            return math.prod(-(-side // 2) for side in latent.shape[-2:])

        frames, owners = x.shape[2], [*range(x.shape[2])]
        if (window := options.get("context_window")) is not None:
            anchor = getattr(window, "causal_anchor_index", None)
            frames, owners = window.total_frames, [*([] if anchor is None else [anchor]), *window.index_list]
            if window.dim != 2 or len(owners) != x.shape[2] or max(owners) >= frames:
                raise InbetweenError(
                    "These context windows don't say which frames they hold, so text and LoRAs can't follow the "
                    "frames. Use ComfyUI's Wan Context Windows node, or none."
                )
        runs = [(owner, tokens(x)) for owner in owners]
        if network.ref_conv is not None and extras.get("reference_latent") is not None:
            runs.insert(0, (0, tokens(x)))
        later = [appended, *(extras.get("context_latents") or ())]
        runs += [(0, latent.shape[2] * tokens(latent)) for latent in later if latent is not None]
        return cls(frames, [owner for owner, _ in runs], [size for _, size in runs])

    @property
    def slices(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(accumulate(self.sizes, initial=0))]

    def per_token(self, values: Tensor) -> Tensor:
        """(tokens, K) from (frames, K)."""
        return values[self.owners].repeat_interleave(torch.tensor(self.sizes), 0)
