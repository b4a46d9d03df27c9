"""What `--data` names, as a list of entries with their captions and assertions."""

from collections.abc import Sequence
from pathlib import Path

from ..data.manifest import TASKS
from ..data.sources import DemoClips, open_clips
from ..errors import InbetweenError
from .annotations import annotated, with_assertions, with_captions
from .cases import Entry, choose, from_clip
from .pairs import read_pairs


def open_entries(
    data: str,
    tasks: Sequence[str] = (),
    count: int | None = None,
    captions: Path | None = None,
    assertions: Path | None = None,
) -> tuple[list[Entry], list[str]]:
    """The entries, and notes for the report. `data` is "demo", a manifest or a folder of pairs."""
    if data == "demo":
        entries = list(map(from_clip, DemoClips("test", TASKS, count) if count else open_clips(data, "test")))
    elif (path := Path(data)).is_dir():
        entries = read_pairs(path)
        captions = captions or _found(path, "captions.json", "i2v_prompts.json")
        assertions = assertions or _found(path, "assertions.json", "i2v_assertions.json")
    elif path.is_file():
        entries = list(map(from_clip, open_clips(data, "test")))
    else:
        raise InbetweenError(f"There is nothing at {data}. Name a manifest, a folder of pairs, or demo.")
    notes = []
    for file, annotate in ((captions, with_captions), (assertions, with_assertions)):
        if file:
            entries, remarks = annotated(entries, file, annotate)
            notes += remarks
    return choose(entries, tasks, count), notes


def _found(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)
