"""A folder of pairs of pictures, as MorphBench is, or of true clips, as TC-Bench is."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from ..clips.fit import Size, cover, size_of
from ..clips.read import IMAGE_SUFFIXES, read_image
from ..data.manifest import Clip
from ..errors import InbetweenError
from .cases import Entry, from_clip

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi")
ENDINGS = (("0", "1"), ("1", "2"), ("start", "end"), ("first", "last"), ("source", "target"))
TC_BENCH = "youtube_videos"


def read_pairs(folder: Path) -> list[Entry]:
    """Pictures that make no pair are listed too, and fail by name when they are loaded."""
    root = folder / TC_BENCH if (folder / TC_BENCH).is_dir() else folder
    files = root.glob("*") if root.name == TC_BENCH else root.rglob("*")  # below it lie the uncut videos
    pictures, entries = defaultdict(list), []
    for file in sorted(files):
        place = file.relative_to(root)
        if any(part.startswith(".") for part in place.parts) or not file.is_file():
            continue
        if file.suffix.lower() in VIDEO_SUFFIXES:
            entries.append(from_clip(Clip(place.with_suffix("").as_posix(), str(file))))
        elif file.suffix.lower() in IMAGE_SUFFIXES:
            name, _, ending = file.stem.rpartition("_")
            pictures[(place.parent / name).as_posix()].append((ending.lower(), file))
    for name, group in pictures.items():
        name = root.resolve().name if name == "." else name
        entries.append(Entry(name, _task(name), partial(_ends, group)))
    if not entries:
        raise InbetweenError(f"{folder} holds no pairs. Give it NAME_0.png and NAME_1.png, or videos.")
    if twice := [name for name, count in Counter(entry.id for entry in entries).items() if count > 1]:
        raise InbetweenError(f"{folder} holds two cases named {twice[0]}. Rename or remove one.")
    uses = Counter(name for entry in entries for name in {entry.id, *_short_names(entry.id)})
    return [
        replace(entry, aliases=tuple(name for name in _short_names(entry.id) if uses[name] == 1)) for entry in entries
    ]


def _short_names(name: str) -> list[str]:
    """Without its folders; and TC-Bench's files call the video 00007-00000 by the id 7."""
    name = name.rpartition("/")[2]
    return [name, str(int(name[:5]))] if re.fullmatch(r"\d{5}-\d{5}", name) else [name]


def _task(name: str) -> str:
    folder = name.partition("/")[0].lower() if "/" in name else ""
    return next((task for task in ("blend", "scene", "motion", "action") if task in folder), "morph")


def _ends(group: list[tuple[str, Path]], frames: int, size: Size | None) -> Tensor:
    files = dict(group)
    order = next((order for order in ENDINGS if set(order) == files.keys()), None)
    if order is None or len(group) != 2:
        names = ", ".join(file.name for _, file in group[:4]) + ", ..." * (len(group) > 4)
        raise InbetweenError(f"These make no pair: {names}. Name two pictures NAME_0 and NAME_1.")
    first, last = (read_image(files[ending])[None] for ending in order)
    return torch.cat([cover(end, size or size_of(first)) for end in (first, last)])
