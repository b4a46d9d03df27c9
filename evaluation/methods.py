"""A method is a name and a function from a case to a clip. These two need no model."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..clips.fit import cover, size_of
from ..clips.read import read_clip
from ..errors import InbetweenError
from .cases import Case
from .filmstrip import spread
from .pairs import VIDEO_SUFFIXES

SHAPE_TOLERANCE = 0.05


@dataclass(frozen=True)
class Method:
    name: str
    make: Callable[[Case], Tensor]
    """The clip (T, H, W, 3), of the case's length and size."""
    about: Mapping[str, Any] = field(default_factory=dict)
    """What the results record of it."""
    reversible: bool = True
    """Whether `make` serves a mirrored case too."""


def cross_fade(case: Case) -> Tensor:
    first, last = case.images
    return torch.lerp(first, last, torch.linspace(0, 1, case.frames)[:, None, None, None])


CROSS_FADE = Method("cross-fade", cross_fade)


def given(name: str, folder: Path) -> Method:
    """Clips that were made elsewhere, each named after its case."""
    if not folder.is_dir():
        raise InbetweenError(f"{folder} is not a folder. Name the folder that holds the clips of {name}.")
    return Method(name, partial(_read, folder), {"clips": str(folder)}, reversible=False)


def file_name(name: str) -> str:
    """One part of a path, whatever the name holds. Only ASCII is escaped, as other letters would grow ninefold."""
    return re.sub(r"(?a)[^\w ~\-\x80-\U0010ffff]", lambda found: f"%{ord(found[0]):02X}", name)


def fitted(clip: Tensor, case: Case, name: str) -> Tensor:
    """`clip` at the case's length and size. Repeated frames or another crop would skew the scores."""
    (width, height), size = size_of(clip), size_of(case.ends)
    if len(clip) < case.frames:
        raise InbetweenError(f"{name} has {len(clip)} frames, and {case.frames} are scored. Score fewer, or give more.")
    if not math.isclose(width / height, size[0] / size[1], rel_tol=SHAPE_TOLERANCE):
        raise InbetweenError(
            f"{name} is {width}x{height}, and is scored at {size[0]}x{size[1]}. Score at a size of its shape."
        )
    return cover(clip[spread(len(clip), case.frames)], size)


def _read(folder: Path, case: Case) -> Tensor:
    for name in (file_name(case.id), case.id, *case.aliases):
        for suffix in ("", *VIDEO_SUFFIXES, ".webp", ".gif"):
            if (path := folder / f"{name}{suffix}").exists():
                return fitted(read_clip(path), case, str(path))
    raise InbetweenError(f"{folder} has no clip for it. Add {case.id}.mp4, or a folder of its frames.")
