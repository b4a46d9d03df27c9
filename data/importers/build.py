"""Spans to a manifest: cut, checked, and split by source.

Spans and clips wait in a temporary SQLite file, so memory does not grow with the data set, and the manifest
does not depend on the order in which they were found.
"""

import hashlib
import json
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...errors import InbetweenError
from ...progress import Track, silent
from ..manifest import Clip, write_manifest
from ..reels import open_reel
from ..skips import Skip, Skips
from .spans import DAMAGED, Found, Span
from .subclips import Cutting, cut, frame_count

OVERSHOOT = 0.25
"""Seconds by which a data set's label may run past the last frame, and be taken to end there."""


def build(
    found: Iterable[Found],
    output: Path,
    cutting: Cutting,
    *,
    test_share: float = 0.1,
    decode: bool = True,
    credit: str = "",
    jobs: int = 1,
    track: Track = silent,
) -> str:
    """Writes the manifest, and returns what to tell the user."""
    with closing(sqlite3.connect("")) as store, Skips() as skips:
        store.executescript("CREATE TABLE spans (id PRIMARY KEY, lot, row); CREATE TABLE clips (lot, row)")
        for item in found:
            if isinstance(item, Skip):
                skips.add(item)
            elif not _add(store, item, cutting.seed):
                skips.add(Skip("repeated", item.clip.id, "an earlier entry has this id"))

        (count,) = store.execute("SELECT count(*) FROM spans").fetchone()
        rows = store.execute("SELECT lot, row FROM spans ORDER BY id")
        results = _in_order(partial(_clips, cutting=cutting, decode=decode), rows, jobs)
        for _, (lot, items) in zip(track(range(count), "Checking clips"), results, strict=True):
            for result in items:
                if isinstance(result, Skip):
                    skips.add(result)
                else:
                    store.execute("INSERT INTO clips VALUES (?, ?)", (lot, json.dumps(result.to_dict())))

        total, sources = store.execute("SELECT count(*), count(DISTINCT lot) FROM clips").fetchone()
        if not total:
            advice = "Check the folder, and that it holds videos in this layout."
            raise InbetweenError(f"No clip could be imported. {advice}{skips.summary()}")
        # The sources with the lowest lots are held out. Even a small set keeps one on each side.
        held = round(sources * test_share)
        if 0 < test_share < 1:
            held = min(max(held, 1), sources - 1)
        query = "SELECT DISTINCT lot FROM clips ORDER BY lot LIMIT 1 OFFSET ?"
        (bar,) = store.execute(query, (held - 1,)).fetchone() if held else (b"",)
        (tests,) = store.execute("SELECT count(*) FROM clips WHERE lot <= ?", (bar,)).fetchone()
        rows = store.execute("SELECT lot <= ?, row FROM clips ORDER BY rowid", (bar,))
        write_manifest((_placed(row, test, credit) for test, row in rows), output)
        return (
            f"Wrote {total} clips to {output}: {total - tests} to train on, from {sources - held} sources, "
            f"and {tests} to test on, from {held}.{skips.save(output)}"
        )


def _add(store: sqlite3.Connection, span: Span, seed: int) -> bool:
    lot = hashlib.sha256(json.dumps([seed, span.source]).encode()).digest()[:12]
    row = json.dumps(span.clip.id), lot, json.dumps(span.clip.to_dict())
    return store.execute("INSERT OR IGNORE INTO spans VALUES (?, ?, ?)", row).rowcount > 0


def _placed(row: str, test: bool, credit: str) -> Clip:
    clip = Clip.from_dict(json.loads(row))
    return replace(clip, split="test" if test else "train", credit=credit or clip.credit)


def _clips(row: str, cutting: Cutting, decode: bool) -> list[Clip | Skip]:
    span = Clip.from_dict(json.loads(row))
    items: list[Clip | Skip] = []
    try:
        with open_reel(Path(span.video), span.frame_rate) as reel:
            last = reel.last_time(complete=span.end is None)
            if (span.end or 0) > last + OVERSHOOT:
                raise OSError(f"it ends before {span.end:.2f} s")
            end = min(span.end or last, last)
            if (count := frame_count(end - span.start, reel.rate)) < cutting.fewest:
                return [Skip("too short", span.id, f"it has {max(count, 0)} of {cutting.fewest} frames")]
            clips = cut(span, end, reel.rate, cutting)
    except OSError as error:
        return [Skip(DAMAGED, span.id, f"{span.video}: {error}")]
    for clip in clips:
        try:
            if decode:
                with open_reel(Path(clip.video), clip.frame_rate) as reel:
                    reel.check([clip.start, clip.end or end])
            items.append(clip)
        except OSError as error:
            items.append(Skip(DAMAGED, clip.id, f"{clip.video}: {error}"))
    return items


def _in_order(
    work: Callable[[str], list[Clip | Skip]], rows: Iterable[tuple[bytes, str]], jobs: int
) -> Iterator[tuple[bytes, list[Clip | Skip]]]:
    """Decoders release the GIL. `Executor.map` would take in all of the rows at once."""
    waiting: deque[tuple[bytes, Future[list[Clip | Skip]]]] = deque()
    with ThreadPoolExecutor(jobs) as pool:
        for lot, row in rows:
            waiting.append((lot, pool.submit(work, row)))
            if len(waiting) > 2 * jobs:
                lot, future = waiting.popleft()
                yield lot, future.result()
        yield from ((lot, future.result()) for lot, future in waiting)
