"""The clip manifest: JSON Lines, with one clip on each line. docs/manifest.md describes the fields."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path, PurePath
from typing import Any

from ..errors import InbetweenError
from ..files import atomic
from ..models.egoin.plan import Plan
from ..presets import VTG_TASKS

VERSION = 1
TASKS = (*VTG_TASKS, "action")
SPLITS = ("train", "test")
DEMO = "demo://"


@dataclass(frozen=True)
class Box:
    """An object in one frame. Its sides are fractions of the upright frame's width and height."""

    name: str
    left: float
    top: float
    right: float
    bottom: float

    @property
    def sides(self) -> tuple[float, float, float, float]:
        return self.left, self.top, self.right, self.bottom

    def __post_init__(self) -> None:
        if not (
            isinstance(self.name, str)
            and all(type(side) in (int, float) for side in self.sides)
            and 0 <= self.left < self.right <= 1
            and 0 <= self.top < self.bottom <= 1
        ):
            raise InbetweenError(
                f"The box {self.name!r} has the sides {self.sides}. Give it a name, and fractions of the "
                "frame with 0 <= left < right <= 1 and 0 <= top < bottom <= 1."
            )

    @classmethod
    def inside(cls, name: str, sides: Iterable[float], size: tuple[float, float]) -> "Box | None":
        """The part of a box that is in a frame of `size`, in whose units its sides are given."""
        shares = (side / length for side, length in zip(sides, size * 2, strict=True))
        left, top, right, bottom = (round(min(max(share, 0.0), 1.0), 4) for share in shares)
        return cls(name, left, top, right, bottom) if left < right and top < bottom else None


@dataclass(frozen=True)
class Clip:
    id: str
    video: str
    """A video, a folder of numbered pictures, or demo://KIND/SPLIT/SEED."""
    start: float = 0.0
    end: float | None = None
    """In seconds, like `start`; without it the clip runs to the video's last frame."""
    frame_rate: float = 8.0
    """Of a folder of pictures. A video has its own timestamps."""
    task: str = "motion"
    split: str = "train"
    caption: str = ""
    first_caption: str = ""
    last_caption: str = ""
    plan: Plan | None = None
    masks: str | None = None
    """A folder of pictures spread evenly from `start` to `end`, white on the clip's objects."""
    assertions: list[str] = field(default_factory=list)
    labelled_by: dict[str, str] = field(default_factory=dict)
    """For each field that a model wrote, the model's name."""
    first_boxes: tuple[Box, ...] = ()
    last_boxes: tuple[Box, ...] = ()
    original_caption: str = ""
    """What `caption` was before a model wrote it again."""
    credit: str = ""
    """The data set that the footage comes from, and with it any label that no model wrote."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            kind, words = _KINDS.get(name, (str, "text in double quotes"))
            texts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
            if not isinstance(value, kind) or isinstance(value, bool) or {*map(type, texts)} - {str}:
                raise InbetweenError(f'"{name}" can\'t be {value!r}. Give {words}.')
        for name, allowed in (("task", TASKS), ("split", SPLITS)):
            if getattr(self, name) not in allowed:
                raise InbetweenError(f'"{name}" is {getattr(self, name)!r}. Use one of {", ".join(allowed)}.')
        if not (0 <= self.start < math.inf and (self.end is None or self.start < self.end < math.inf)):
            raise InbetweenError(
                f'The clip runs from {self.start} to {self.end}. Give seconds, with 0 <= "start" < "end".'
            )
        if not 0 < self.frame_rate < math.inf:
            raise InbetweenError(f'"frame_rate" is {self.frame_rate}. Give a number over 0.')

    def to_dict(self) -> dict[str, Any]:
        row = {"version": VERSION, **vars(self), "plan": self.plan and self.plan.to_dict()}
        row |= {name: [asdict(box) for box in getattr(self, name)] for name in _BOXES}
        return {key: value for key, value in row.items() if value not in (None, "", [], {})}

    @classmethod
    def from_dict(cls, row: Any) -> "Clip":
        if not isinstance(row, dict):
            raise InbetweenError("This is not a JSON object. Put one on each line.")
        row = {key: value for key, value in row.items() if value not in (None, "")}
        if (version := row.pop("version", VERSION)) != VERSION:
            raise InbetweenError(f"The version is {version!r}, and this release reads {VERSION}. Update Inbetween.")
        known = [entry.name for entry in fields(cls)]
        if unknown := row.keys() - known:
            raise InbetweenError(f'"{min(unknown)}" is not a field. Use only {", ".join(known)}.')
        if missing := {"id", "video"} - row.keys():
            raise InbetweenError(f'"{min(missing)}" is missing. Add it.')
        if "plan" in row:
            row["plan"] = Plan.from_dict(row["plan"])
        for name in _BOXES:
            try:
                row[name] = tuple(Box(**box) for box in row.get(name, ()))
            except TypeError as error:
                raise InbetweenError(
                    f'"{name}" is not a list of boxes. Give each a name, left, top, right and bottom.'
                ) from error
        return cls(**row)


_BOXES = ("first_boxes", "last_boxes")
_KINDS: dict[str, tuple[Any, str]] = {
    "start": (int | float, "a number of seconds, without quotes"),
    "end": (int | float | None, "a number of seconds, without quotes"),
    "frame_rate": (int | float, "a number, without quotes"),
    "plan": (Plan | None, "a plan"),
    "masks": (str | None, "a folder's path"),
    "assertions": (list, "a list of texts"),
    "labelled_by": (dict, "an object of field names and model names"),
    **dict.fromkeys(_BOXES, (tuple, "a list of boxes")),
}


def read_manifest(path: Path) -> list[Clip]:
    """The clips, with their paths taken from the manifest's folder."""
    return list(stream_manifest(path))


def stream_manifest(path: Path) -> Iterator[Clip]:
    """`read_manifest`, holding only the ids."""
    if not path.is_file():
        raise InbetweenError(f"{path} is not a file. Name a manifest, such as `inbetween import` writes.")
    folder, ids = path.absolute().parent, set()
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                clip = Clip.from_dict(json.loads(line.decode("utf-8-sig")))
                if clip.id in ids:
                    raise InbetweenError(f"The id {clip.id!r} is used twice. Give each clip its own.")
            except ValueError as error:
                hint = "" if isinstance(error, InbetweenError) else ". Write one JSON object a line, in UTF-8."
                raise InbetweenError(f"{path}, line {number}: {error}{hint}") from error
            ids.add(clip.id)
            video = clip.video if clip.video.startswith(DEMO) else str(folder / clip.video)
            yield replace(clip, video=video, masks=clip.masks and str(folder / clip.masks))
    if not ids:
        raise InbetweenError(f"{path} lists no clips. Put one JSON object on each line.")


def write_manifest(clips: Iterable[Clip], path: Path) -> None:
    """Absolute paths are written relative to the manifest, and relative ones as they are."""
    folder = path.absolute().parent
    # A file name that is not Unicode becomes a JSON escape, and is read back as the same name.
    with atomic(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for clip in clips:
            row = clip.to_dict()
            row |= {key: _relative(row[key], folder) for key in ("video", "masks") if key in row}
            print(json.dumps(row, ensure_ascii=False), file=file)


def _relative(text: str, folder: Path) -> str:
    path = Path(text)
    if not path.is_absolute():
        return text
    if path.is_relative_to(folder) and ".." not in path.relative_to(folder).parts:
        return path.relative_to(folder).as_posix()  # through any link in the folder, which moves with it
    try:
        # The system takes .. from where a folder really is, whatever link led there.
        return PurePath(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    except ValueError:  # on another of Windows' drives
        return text
