"""What an importer yields, and what they share in finding it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from ...errors import InbetweenError
from ..manifest import Clip
from ..reels import picture_names
from ..skips import Skip

DAMAGED, MISSING = "damaged", "not on disk"


@dataclass(frozen=True)
class Span:
    clip: Clip
    """A whole action, episode or video, with an absolute path."""
    source: str
    """The recording that it is part of. All that share one go to the same split."""


Found = Span | Skip


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk` without hidden names. Links are followed, but not back to a folder that they are in."""

    def refuse(error: OSError) -> None:
        raise InbetweenError(f"{error.filename} can't be listed ({error.strerror}). Name a readable folder.")

    for name, folders, files in os.walk(root.absolute(), onerror=refuse, followlinks=True):
        folder = Path(name)
        folders[:] = sorted(inner for inner in folders if inner[0] != "." and not _loops(folder / inner))
        yield folder, folders, sorted(file for file in files if file[0] != ".")


def numbering_fault(folder: Path, first: int) -> str:
    """Why the pictures are not numbered on from `first`, if they aren't: a gap would shift later times."""
    for number, name in enumerate(picture_names(folder), first):
        if [*map(int, re.findall(r"\d+", Path(name).stem))] != [number]:
            return f"{folder} has {name} where picture {number} should be"
    return ""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise InbetweenError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def train_package(name: str) -> Any:
    """A module of the `train` extra."""
    try:
        return import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        raise InbetweenError(
            f"This data set needs {package}, which can't be imported ({error}). "
            f"With the Python that runs Inbetween: python -m pip install --upgrade {package}"
        ) from error


def _loops(path: Path) -> bool:
    return path.is_symlink() and path.resolve() in {above.resolve() for above in path.parents}
