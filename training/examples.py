"""The parts of making an example that the objectives share."""

from collections.abc import Sequence
from functools import lru_cache
from random import Random
from typing import TypeVar

import torch
from torch import Tensor

from ..data.footage import read_footage
from ..data.manifest import Clip
from ..errors import InbetweenError
from ..models.diffusion.conditions import HIGHEST_FPS
from ..models.egoin.plan import Plan

Item = TypeVar("Item")


def model_fps(frames: int, seconds: float) -> int:
    return max(1, round((frames - 1) / max(seconds, (frames - 1) / HIGHEST_FPS)))


def dropped(random: Random) -> tuple[bool, bool]:
    """Whether to leave out the text and the image tokens: each alone 5% of the time, and both 5%."""
    chance = random.random()
    return chance < 0.1, 0.05 <= chance < 0.15


def plan_of(clip: Clip) -> Plan:
    if clip.plan is None:
        raise InbetweenError("It has no plan. `inbetween curate` writes one for each clip.")
    return clip.plan


def ends_of(clip: Clip) -> tuple[Tensor, Tensor]:
    first, last = read_footage(clip, torch.tensor([0.0, 1.0])).pixels
    return first, last


def in_epochs(items: Sequence[Item], number: int, seed: int) -> Item:
    """Every item once, in a new order for each epoch."""
    epoch, place = divmod(number, len(items))
    return items[_order(len(items), seed, epoch)[place]]


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> list[int]:
    return Random(f"{seed}/epoch {epoch}").sample(range(count), count)
