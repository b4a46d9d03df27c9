"""BridgeData V2 as raw JPEGs: one span for each trajectory. Its pickles are never opened."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import InbetweenError
from ..manifest import Clip
from ..skips import Skip
from .spans import DAMAGED, MISSING, Found, Span, numbering_fault, read_text, walk

CREDIT = "BridgeData V2, CC BY 4.0"
RATE = 5.0


def spans(root: Path, camera: int = 0) -> Iterator[Found]:
    found = False
    for folder, folders, _ in walk(root):
        if re.fullmatch(r"traj\d+", folder.name):
            found = True
            folders.clear()
            name = folder.relative_to(root.absolute()).as_posix()
            yield _trajectory(folder, folder.name if name == "." else name, camera)
    if not found:
        raise InbetweenError(
            f"{root} holds no folders such as traj0. Name the unzipped raw data: the RLDS copy can't be read."
        )


def _trajectory(folder: Path, name: str, camera: int) -> Found:
    pictures, words = folder / f"images{camera}", folder / "lang.txt"
    if not pictures.is_dir():
        return Skip(MISSING, name, f"it has no {pictures.name}")
    if why := numbering_fault(pictures, 0):
        return Skip(DAMAGED, name, why)
    try:
        lines = read_text(words).splitlines() if words.is_file() else []
    except InbetweenError as error:
        return Skip(DAMAGED, name, str(error))
    caption = next((line.strip() for line in lines if line.strip() and "confidence" not in line), "")
    clip = Clip(name, str(pictures), frame_rate=RATE, task="action", caption=caption, credit=CREDIT)
    return Span(clip, name)
