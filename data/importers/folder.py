"""A folder of videos. Captions are in a .txt beside each video, or in one table."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ...errors import InbetweenError
from ..manifest import Clip
from ..skips import Skip
from .spans import MISSING, Found, Span, read_text, walk
from .table import Row, read_table

SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".gif"}
TABLES = ("captions.csv", "metadata.csv")
COLUMNS = {"file": ("file_name", "filename", "video", "path"), "caption": ("text", "prompt")}
END_CAPTIONS = ("first_caption", "last_caption")


def spans(root: Path, table: Path | None = None, task: str = "motion") -> Iterator[Found]:
    table = table or next((root / name for name in TABLES if (root / name).is_file()), None)
    rows, used = _rows(table) if table else {}, set()
    for folder, _, files in walk(root):
        for video in (folder / file for file in files if Path(file).suffix.lower() in SUFFIXES):
            name = video.relative_to(root.absolute()).as_posix()
            key = next((key for key in _spellings(name) if key in rows), None)
            cells = rows[key].cells if key else {}
            used.add(key)
            first, last = (cells.get(column, "") for column in END_CAPTIONS)
            caption = cells.get("caption") or _beside(video)
            clip = Clip(name, str(video), task=task, caption=caption, first_caption=first, last_caption=last)
            yield Span(clip, name)
    for key, row in rows.items():
        if key not in used:
            yield Skip(MISSING, row.cells["file"], f"{row.place} names no video in {root}")


def _rows(table: Path) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for row in read_table(table, COLUMNS, END_CAPTIONS):
        if not row.cells["file"]:
            raise InbetweenError(f"{row.place} names no file. Fill it in, or remove the row.")
        key = _spellings(row.cells["file"].replace("\\", "/"))[0]
        if rows.setdefault(key, row).cells != row.cells:
            raise InbetweenError(f"{row.place} captions {row.cells['file']} a second time. Keep one row.")
    return rows


def _spellings(name: str) -> tuple[str, str]:
    """With its suffix and without. A Mac stores accents apart from their letters, and a keyboard doesn't."""
    path = PurePosixPath(" ".join(unicodedata.normalize("NFC", name).split()))
    return str(path), str(path).removesuffix(path.suffix)


def _beside(video: Path) -> str:
    files = (video.with_suffix(".txt"), video.with_name(f"{video.name}.txt"))
    return next((" ".join(read_text(file).split()) for file in files if file.is_file()), "")
