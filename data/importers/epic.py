"""EPIC-KITCHENS-100: one span for each narrated action.

Times come from the frame columns. They count the released JPEGs, which are at 60 or 50 a second whatever the
video's own rate is, so they give seconds for a video too. The timestamp columns say the same, but a
spreadsheet takes them for times of day, and saves them without their hours and hundredths.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from ...errors import InbetweenError
from ..manifest import Clip
from ..skips import Skip
from .spans import DAMAGED, MISSING, Found, Span, numbering_fault, walk
from .table import read_table

CREDIT = "EPIC-KITCHENS-100, CC BY-NC 4.0"
TABLES = ("EPIC_100_train.csv", "EPIC_100_validation.csv")
COLUMNS = dict.fromkeys(("narration_id", "video_id", "start_frame", "stop_frame", "narration"), ())
VIDEO_ID = re.compile(r"P\d\d_(\d{2,3})")


def spans(root: Path, tables: Sequence[Path] = ()) -> Iterator[Found]:
    footage, found = _search(root)
    if not (tables or found):
        raise InbetweenError(f"{root} holds no {' or '.join(TABLES)}. Name them with --annotations.")
    fault = lru_cache(maxsize=None)(numbering_fault)
    for table in tables or found:
        for row in read_table(table, COLUMNS):
            name, source = row.cells["narration_id"], row.cells["video_id"].upper()
            if not (name and (parts := VIDEO_ID.fullmatch(source))):
                yield Skip(DAMAGED, row.place, "it lacks a narration_id, or a video_id such as P01_11")
                continue
            first, last = row.whole_number("start_frame"), row.whole_number("stop_frame")
            rate = 60.0 if len(parts[1]) == 2 else 50.0
            if not (path := footage.get(source)):
                yield Skip(MISSING, name, f"there is no {source}.MP4, and no folder of its frames")
            elif first >= last:
                yield Skip(DAMAGED, name, f"it runs from frame {first} to frame {last}")
            elif (pictures := path.is_dir()) and (why := fault(path, 1)):
                yield Skip(DAMAGED, name, why)
            else:
                # The pictures are numbered from 1.
                start, end = (max(frame - pictures, 0) / rate for frame in (first, max(last, 2)))
                caption = row.cells["narration"]
                clip = Clip(name, str(path), start, end, rate, "action", caption=caption, credit=CREDIT)
                yield Span(clip, source)


def _search(root: Path) -> tuple[dict[str, Path], list[Path]]:
    """Each video or else its folder of RGB frames, and the tables, wherever a download put them."""
    videos: dict[str, Path] = {}
    frames: dict[str, Path] = {}
    tables = []
    for folder, folders, files in walk(root):
        frames |= {name: folder / name for name in folders if VIDEO_ID.fullmatch(name)}
        unwanted = ("flow", "flow_frames", "object_detection_images")
        folders[:] = [name for name in folders if name not in frames and name not in unwanted]
        for file in map(folder.joinpath, files):
            if file.suffix.lower() == ".mp4" and VIDEO_ID.fullmatch(file.stem):
                videos[file.stem] = file
            elif file.name in TABLES:
                tables.append(file)
    return frames | videos, tables
