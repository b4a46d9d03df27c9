"""A manifest to a curated one, in two passes, so that the VLM and SAM 2 are never in memory together."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from ...clips.fit import size_of
from ...errors import InbetweenError
from ...models.egoin.endpoint import LONGEST_SIDE
from ...models.egoin.vlm import Vlm
from ...progress import Track, silent
from ..footage import read_footage
from ..manifest import Clip, stream_manifest, write_manifest
from ..skips import Skip, Skips
from .grounding import Units, units_of
from .journal import Entry
from .teacher import answers, teach, within
from .tracker import Tracker, sam_folder


def curate(
    manifest: Path,
    folder: Path,
    open_vlm: Callable[[], AbstractContextManager[Vlm]],
    sam: str | None,
    *,
    frames: int = 16,
    units: Units | None = None,
    limit: int | None = None,
    device: torch.device | str = "cpu",
    track: Track = silent,
) -> str:
    """Writes `folder`/manifest.jsonl, and returns what to tell the user. A run in `folder` is resumed."""
    output = folder / "manifest.jsonl"
    _check_folder(manifest, folder, output)
    count = sum(1 for _ in islice(stream_manifest(manifest), limit))  # and any bad line is found now
    weights = sam_folder(sam) if sam else None

    def entries(label: str) -> Iterator[Entry]:
        for _, clip in zip(track(range(count), label), stream_manifest(manifest), strict=False):
            yield Entry(folder, clip, frames)

    with Skips() as skips:
        taught = _label(entries("Labelling"), open_vlm, frames, units, skips)
        tracked = 0
        if sam and weights:
            author = Path(sam).resolve().name if Path(sam).is_dir() else sam
            tracked = _mask(entries("Tracking"), lambda: Tracker(weights, device), author, frames, skips)

        total = masked = 0

        def finished() -> Iterator[Clip]:
            nonlocal total, masked
            for clip in filter(None, map(Entry.labelled, entries("Writing"))):
                total, masked = total + 1, masked + bool(clip.masks)
                yield clip

        if not any(map(Entry.labelled, entries("Checking"))):
            raise InbetweenError(f"No clip could be labelled. Correct the faults below.{skips.summary()}")
        (folder / "labels").mkdir(parents=True, exist_ok=True)
        write_manifest(finished(), output)
        return (
            f"Wrote {total} clips to {output}, {masked} of them with masks. "
            f"This run labelled {taught} and tracked {tracked}.{skips.save(output)}"
        )


def clip_frames(clip: Clip, count: int) -> Tensor:
    """(count, H, W, 3), uncropped, so that boxes and masks hold for the video's own frames."""
    shape = size_of(read_footage(clip, torch.zeros(1)).pixels)
    return read_footage(clip, torch.linspace(0, 1, count), within(shape, LONGEST_SIDE)).pixels


def _label(
    entries: Iterator[Entry],
    open_vlm: Callable[[], AbstractContextManager[Vlm]],
    count: int,
    units: Units | None,
    skips: Skips,
) -> int:
    done, vlm = 0, None
    with ExitStack() as stack:
        for entry in entries:
            if entry.labelled() or (frames := _frames(entry.clip, count, skips, "damaged")) is None:
                continue
            vlm = vlm or stack.enter_context(open_vlm())
            try:
                entry.save_labels(teach(vlm, entry.clip, frames, units or units_of(vlm)))
                done += 1
            except InbetweenError as error:
                answers(vlm)
                skips.add(Skip("that the VLM could not label", entry.clip.id, str(error)))
    return done


def _mask(entries: Iterator[Entry], open_tracker: Callable[[], Tracker], author: str, count: int, skips: Skips) -> int:
    done, tracker, kind = 0, None, "clips' masks"
    for entry in entries:
        if not (clip := entry.labelled()) or clip.masks:
            continue
        if not (clip.first_boxes or clip.last_boxes):
            skips.add(Skip(kind, clip.id, "the VLM found none of its objects"))
        elif (frames := _frames(clip, count, skips, kind)) is not None:
            try:
                tracker = tracker or open_tracker()
                masks = tracker(frames, clip.first_boxes, clip.last_boxes)
            except torch.OutOfMemoryError as error:
                raise InbetweenError(
                    "SAM 2 ran out of memory. Run it again with --sam-device cpu, or a smaller --sam."
                ) from error
            if masks.any():
                entry.save_masks(clip, masks, author)
                done += 1
            else:
                skips.add(Skip(kind, clip.id, "SAM 2 found nothing in its boxes"))
    return done


def _frames(clip: Clip, count: int, skips: Skips, kind: str) -> Tensor | None:
    try:
        return clip_frames(clip, count)
    except InbetweenError as error:
        skips.add(Skip(kind, clip.id, str(error)))
        return None


def _check_folder(manifest: Path, folder: Path, output: Path) -> None:
    if not next(place for place in output.absolute().parents if place.exists()).is_dir():
        raise InbetweenError(f"{folder} can't be made, as part of that path is a file. Name another folder.")
    if output.exists() and (output.resolve() == manifest.resolve() or not (folder / "labels").is_dir()):
        raise InbetweenError(f"{output} would be replaced. Name a new folder for the curated clips.")
