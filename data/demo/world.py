"""The demo world's clips by name, and its two splits."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from random import Random

from . import actions, transitions
from .canvas import Script

KINDS: dict[str, Callable[[Random], Script]] = {
    "morph": transitions.morph,
    "blend": transitions.blend,
    "motion": transitions.motion,
    "scene": transitions.scene,
    "action": actions.action,
    "open-order": actions.open_order,
}


@lru_cache(maxsize=64)
def script(kind: str, split: str, seed: int) -> Script:
    """One combination in eight appears in the test split, and never in training. No seed is shared."""
    random = Random(f"{kind}/{split}/{seed}")
    while True:
        drawn = KINDS[kind](random)
        if (zlib.crc32(drawn.combination.encode()) % 8 == 0) == (split == "test"):
            return drawn
