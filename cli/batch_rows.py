"""The clips of a batch, from a folder of pairs or the rows of a CSV."""

import argparse
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..clips.read import IMAGE_SUFFIXES
from ..data.importers.table import Row, read_table
from ..errors import InbetweenError
from ..evaluation.pairs import ENDINGS
from ..presets import FITS, MAX_SEED, PACINGS, PRESETS, TASKS
from .job import Job, parse_motion, parse_seconds
from .values import size

NEEDED = {"first": ("first_image", "start", "start_image"), "last": ("last_image", "end", "end_image")}
WORDS = {"task": TASKS, "preset": tuple(PRESETS), "pacing": PACINGS, "fit": FITS}
OPTIONAL = ("name", "prompt", "last_prompt", "plan", "frames", "seconds", "seed", "motion", "size", *WORDS)


@dataclass(frozen=True)
class Item:
    name: str
    job: Callable[[], Job]
    """Raises if the row is bad."""
    place: str = ""


def read_items(args: argparse.Namespace) -> list[Item]:
    """Each under a name of its own that any file system takes."""
    items, taken = [], set()
    for item in _pairs(args) if args.source.is_dir() else _rows(args):
        stem = _file_name(item.name)
        name, number = stem, 1
        while name.casefold() in taken:
            name = f"{stem}-{(number := number + 1)}"
        taken.add(name.casefold())
        items.append(replace(item, name=name))
    if not items:
        raise InbetweenError(f"{args.source} holds no pairs. Give it NAME_0.png and NAME_1.png, or rows of a CSV.")
    return items


def _file_name(text: str) -> str:
    """Short enough for Windows' paths of 260 characters, and for names of 255 bytes elsewhere."""
    name = re.sub(r'[<>:"/\\|?*.\x00-\x1f]', "_", unicodedata.normalize("NFC", text))
    name = name[:100].encode(errors="ignore")[:200].decode(errors="ignore").strip()
    is_device = re.fullmatch(r"CON|PRN|AUX|NUL|CON(IN|OUT)\$|(COM|LPT)[\d¹²³]", name, re.IGNORECASE)  # on Windows
    return f"{name}_" if is_device else name or "clip"


def _pairs(args: argparse.Namespace) -> Iterator[Item]:
    groups, source, made = defaultdict(list), args.source.resolve(), args.output.resolve()
    if made == source and args.format in {"png", "webp"}:
        raise InbetweenError("These clips would be taken for pictures on the next run. Name another output folder.")
    for file in sorted(args.source.rglob("*")):
        place = file.relative_to(args.source)
        hidden = any(part.startswith(".") for part in place.parts)
        ours = source in made.parents and made in file.resolve().parents
        if file.suffix.lower() in IMAGE_SUFFIXES and not (hidden or ours):
            name, ending = re.fullmatch(r"(?:(.*)[-_ ])?(.*)", file.stem, re.S).groups("")  # type: ignore[union-attr]
            groups[(*place.parent.parts, name)].append((ending.lower(), file))
    for parts, group in groups.items():
        yield Item("-".join(filter(None, parts)) or source.name, partial(_pair, args, group))


def _pair(args: argparse.Namespace, group: list[tuple[str, Path]]) -> Job:
    files = dict(group)
    order = next((list(order) for order in ENDINGS if set(order) == files.keys()), [])
    if all(map(str.isdecimal, files)):
        order = sorted(files, key=int)
    if len(order) != len(group) or len(order) + args.loop < 2:
        names = ", ".join(file.name for _, file in group[:4])
        raise InbetweenError(f"These make no pair: {names}. Name two pictures NAME_0 and NAME_1.")
    return Job(args, [files[ending] for ending in order])


def _rows(args: argparse.Namespace) -> Iterator[Item]:
    for row in read_table(args.source, NEEDED, OPTIONAL):
        name = row.cells["name"] or "-".join(_path(args, row.cells[column]).stem for column in NEEDED)
        yield Item(name, partial(_row, args, row), row.place)


def _row(args: argparse.Namespace, row: Row) -> Job:
    """A cell that is filled in takes the place of its option."""
    cells = {column: text for column, text in row.cells.items() if text}
    if missing := NEEDED.keys() - cells.keys():
        raise InbetweenError(f"The {min(missing)} picture is not named. Fill in its cell.")
    if cells.keys() >= {"frames", "seconds"}:
        raise InbetweenError("There are both frames and seconds. Empty one of them.")
    given: dict[str, Any] = {column: cells[column].lower() for column in WORDS if column in cells}
    for column, word in given.items():
        if word not in WORDS[column]:
            raise InbetweenError(f'{column} is "{cells[column]}". Choose from {", ".join(WORDS[column])}.')
    if "last_prompt" in cells:
        given["prompt"] = [cells.get("prompt", "".join(args.prompt[:1])), cells["last_prompt"]]
    elif "prompt" in cells:
        given["prompt"] = [cells["prompt"]]
    if "plan" in cells:
        given["plan"] = _path(args, cells["plan"])
    if "frames" in cells:
        given |= {"frames": [row.whole_number("frames")], "seconds": None}
    if "seconds" in cells:
        given |= {"frames": None, "seconds": [_parsed(row, "seconds", parse_seconds)]}
    if "seed" in cells:
        given["seed"] = row.whole_number("seed")
        if given["seed"] > MAX_SEED:
            raise InbetweenError(f"The seed is too large. Give at most {MAX_SEED}.")
    for column, parse in (("motion", parse_motion), ("size", size)):
        if column in cells:
            given[column] = _parsed(row, column, parse)
    return Job(argparse.Namespace(**vars(args) | given), [_path(args, cells[column]) for column in NEEDED])


def _parsed(row: Row, column: str, parse: Callable[[str], Any]) -> Any:
    """A comma is a decimal mark: no value here reaches the thousands."""
    try:
        return parse(row.cells[column].replace(",", ".").replace(" ", ""))
    except argparse.ArgumentTypeError as error:
        raise InbetweenError(f"{column}: {error}") from error
    except ValueError as error:
        raise InbetweenError(f'{column} is "{row.cells[column]}". Write a number, such as 1.5.') from error


def _path(args: argparse.Namespace, cell: str) -> Path:
    return args.source.parent / cell.replace("\\", "/")
