"""Ego4D's hands and objects (FHO): one span for each action, from its pre frame to its post frame.

fho_main.json takes gigabytes, so it is parsed one video at a time.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import InbetweenError
from ..manifest import Box, Clip
from ..skips import Skip
from .spans import DAMAGED, MISSING, Found, Span, train_package

CREDIT = "Ego4D, under the Ego4D License Agreement"
VIDEOS, CLIPS = ("full_scale", "video_540ss"), ("clips", "clips_540ss")
UNUSABLE = "marked unusable or left unlabelled by Ego4D"


def spans(root: Path, annotations: Path | None = None) -> Iterator[Found]:
    ijson = train_package("ijson")
    versions = [root.absolute(), *sorted(root.absolute().glob("v[0-9]*"), reverse=True)]
    annotations = annotations or _find(versions, ("annotations", ""), "fho_main.json")
    if not annotations:
        raise InbetweenError(f"{root} holds no annotations/fho_main.json. Name it with --annotations.")
    remedy = "Name Ego4D's fho_main.json, or download it again."
    video = None
    try:
        with annotations.open("rb") as file:
            for video in ijson.items(file, "videos.item", use_float=True):
                for interval in video["annotated_intervals"]:
                    yield from _interval(versions, video, interval)
    except ijson.JSONError as error:
        raise InbetweenError(f"{annotations} is cut off, or is not JSON. {remedy}") from error
    except (KeyError, TypeError) as error:
        raise InbetweenError(f"{annotations} does not follow FHO's schema ({error!r}). {remedy}") from error
    if video is None:
        raise InbetweenError(f'{annotations} lists no "videos". {remedy}')


def _interval(versions: list[Path], video: Any, interval: Any) -> Iterator[Found]:
    source, about = video["video_uid"], video["video_metadata"]
    path, numbering = _find(versions, VIDEOS, f"{source}.mp4"), "critical_frames"
    if not path and interval["clip_uid"]:
        path, numbering = _find(versions, CLIPS, f"{interval['clip_uid']}.mp4"), "clip_critical_frames"
    for action in interval["narrated_actions"]:
        name = f"{source}-{action['start_frame']}-{action['end_frame']}"
        first, last = _ends(action, numbering)
        if interval["redacted"]:
            yield Skip(UNUSABLE, name, "it is redacted")
        elif not action["is_valid_action"] or action["is_rejected"] or action["is_invalid_annotation"]:
            yield Skip(UNUSABLE, name, "it is rejected or invalid")
        elif first is None or last is None:
            yield Skip(UNUSABLE, name, "it has no pre or post frame")
        elif not 0 <= first < last:
            yield Skip(DAMAGED, name, f"its pre frame is {first} and its post frame is {last}")
        elif not path:
            yield Skip(MISSING, name, f"there is no {source}.mp4, and no clip of it")
        else:
            size = about["width"], about["height"]
            clip = Clip(
                name,
                str(path),
                first / about["fps"],
                last / about["fps"],
                task="action",
                caption=_caption(action["narration_text"]),
                first_boxes=_boxes(action, "pre_frame", size),
                last_boxes=_boxes(action, "post_frame", size),
                credit=CREDIT,
            )
            yield Span(clip, source)


def _ends(action: Any, numbering: str) -> tuple[int | None, int | None]:
    frames = action.get(numbering) or {}
    return frames.get("pre_frame"), frames.get("post_frame")


def _boxes(action: Any, moment: str, size: tuple[int, int]) -> tuple[Box, ...]:
    boxes = []
    for frame in action.get("frames") or ():
        for box in frame["boxes"] if frame["frame_type"] == moment else ():
            if box["object_type"] == "object_of_change":
                x, y, width, height = (box["bbox"][key] for key in ("x", "y", "width", "height"))
                # A noun is written with its synonyms, as in cup_(cup,_mug).
                noun = (box.get("structured_noun") or "").partition("_(")[0].replace("_", " ")
                boxes.append(Box.inside(noun or "object", (x, y, x + width, y + height), size))
    return tuple(filter(None, boxes))


def _caption(narration: str) -> str:
    """In "#C C opens the #unsure", the tag says who acts, and C is the camera's wearer."""
    text = re.sub(r"#\s?unsure\b", "something", narration, flags=re.IGNORECASE)
    text = re.sub(r"\b(?:an?|the) something\b", "something", re.sub(r"#\w+", "", text))
    return re.sub(r"^[Cc]\b", "a person", " ".join(text.split()))


def _find(versions: list[Path], folders: tuple[str, ...], name: str) -> Path | None:
    paths = (version / folder / name for version in versions for folder in folders)
    return next((path for path in paths if path.is_file()), None)
