"""The clip manifest: JSON Lines, with one clip on each line. docs/manifest.md describes the fields."""

import json
from collections.abc import Iterable
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from ..errors import InbetweenError
from ..files import atomic
from ..models.egoin.plan import Plan

VERSION = 1
TASKS = ("morph", "blend", "motion", "scene", "action")
SPLITS = ("train", "test")
DEMO = "demo://"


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

    def __post_init__(self) -> None:
        number = (int, float)
        kinds: dict[str, Any] = {"start": number, "end": (*number, type(None)), "frame_rate": number}
        kinds |= {"plan": Plan | None, "masks": str | None, "assertions": list, "labelled_by": dict}
        for name, value in vars(self).items():
            if not isinstance(value, kinds.get(name, str)) or isinstance(value, bool):
                raise InbetweenError(f'"{name}" can\'t be {value!r}. See docs/manifest.md for its type.')
        for name, allowed in (("task", TASKS), ("split", SPLITS)):
            if getattr(self, name) not in allowed:
                raise InbetweenError(f'"{name}" is {getattr(self, name)!r}. Use one of {", ".join(allowed)}.')
        if not (self.start >= 0 and (self.end is None or self.end > self.start) and self.frame_rate > 0):
            raise InbetweenError(
                'The times are out of order. Give 0 <= "start" < "end" and a "frame_rate" over 0.'
            )


def read_manifest(path: Path) -> list[Clip]:
    """The clips, with their paths taken from the manifest's folder."""
    clips: dict[str, Clip] = {}
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            clip = _clip(json.loads(line))
            if clip.id in clips:
                raise InbetweenError(f"The id {clip.id!r} is used twice. Give each clip its own.")
        except ValueError as error:
            hint = (
                "" if isinstance(error, InbetweenError) else ". Each line must be one JSON object, in UTF-8."
            )
            raise InbetweenError(f"{path}, line {number}: {error}{hint}") from error
        video = clip.video if clip.video.startswith(DEMO) else str(path.parent / clip.video)
        clips[clip.id] = replace(clip, video=video, masks=clip.masks and str(path.parent / clip.masks))
    if not clips:
        raise InbetweenError(f"{path} lists no clips. Put one JSON object on each line.")
    return list(clips.values())


def write_manifest(clips: Iterable[Clip], path: Path) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        for clip in clips:
            row = {"version": VERSION, **vars(clip), "plan": clip.plan and clip.plan.to_dict()}
            given = {key: value for key, value in row.items() if value not in (None, "", [], {})}
            print(json.dumps(given, ensure_ascii=False), file=file)


def _clip(row: Any) -> Clip:
    if not isinstance(row, dict):
        raise InbetweenError("This is not a JSON object. Put one on each line.")
    if (version := row.pop("version", VERSION)) != VERSION:
        raise InbetweenError(
            f"The version is {version!r}, and this release reads {VERSION}. Update Inbetween."
        )
    row = {key: value for key, value in row.items() if value is not None}
    known = [entry.name for entry in fields(Clip)]
    if unknown := row.keys() - known:
        raise InbetweenError(f'"{min(unknown)}" is not a field. Use only {", ".join(known)}.')
    for entry in fields(Clip):
        if entry.default is entry.default_factory is MISSING and entry.name not in row:  # type: ignore[comparison-overlap]
            raise InbetweenError(f'"{entry.name}" is missing. Add it.')
    return Clip(**{**row, "plan": Plan.from_dict(row["plan"]) if "plan" in row else None})
