"""`inbetween batch`. A clip appears whole or not at all, and records how it was made, so a run resumes by looking."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InbetweenError
from ..files import remove_drafts
from .job import Job, add_job_options, asked_of
from .vlm_options import open_vlm

if TYPE_CHECKING:
    from .batch_rows import Item


def register(commands: Any) -> None:
    summary = "make a clip for each pair in a folder or each row of a CSV"
    parser = commands.add_parser("batch", help=summary, description="Make" + summary.removeprefix("make") + ".")
    add = parser.add_argument
    add("source", type=Path, metavar="FOLDER|CSV", help="NAME_0.png and NAME_1.png, or the columns first and last")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="the same one again resumes")
    add("--format", choices=("mp4", "webp", "gif", "png"), default="mp4", help="png is a folder for each clip")
    add("--overwrite", action="store_true", help="replace clips that were made from other pictures or options")
    add_job_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import torch

    from ..clips.write import write_clip
    from ..pipeline import planned
    from .batch_rows import read_items

    items, failed = read_items(args), set()
    paths = {item: args.output / (item.name + ("" if args.format == "png" else f".{args.format}")) for item in items}

    @contextmanager
    def reported(item: Item) -> Iterator[None]:
        try:
            yield
        except (InbetweenError, OSError, torch.OutOfMemoryError) as error:
            failed.add(item)
            place = item.place or item.name
            print(f"inbetween: {place}: {str(error).removeprefix(place + ': ')}", file=sys.stderr)

    # Every row is checked first, so that a long run's bad rows are known at its start.
    waiting, unplanned, plans = [], [], {}
    for item in items:
        with reported(item):
            job = item.job()
            request = job.request()
            if not _is_made(job, paths[item]):
                waiting.append(item)
                unplanned += [item] * job.needs_vlm(request)
    done = len(items) - len(waiting) - len(failed)
    if unplanned:
        with open_vlm(args) as vlm:
            for item in unplanned:
                with reported(item):
                    request = planned(item.job().request(), vlm)
                    plans[item] = {"plan": request.plan, "plan_features": request.plan_features}
    if waiting := [item for item in waiting if item not in failed]:
        pipeline = Job(args, ()).pipeline()
    for item in waiting:
        with reported(item):
            job, path = item.job(), paths[item]
            request = replace(job.request(), **plans.pop(item, {}))  # type: ignore[arg-type]
            remove_drafts(path)
            write_clip(pipeline.stream(request, job.settings), path, args.frame_rate, job.tags(request, pipeline))
            print(path, flush=True)
    print(f"{len(items) - done - len(failed)} made, {done} already there, {len(failed)} failed.", file=sys.stderr)
    if failed:
        raise InbetweenError("Correct what is named above and run the same command again. It keeps what is made.")


def _is_made(job: Job, path: Path) -> bool:
    if path.exists():
        if (asked := asked_of(path)) is None:
            raise InbetweenError(f"{path} is there, and is no clip of ours. Move it, or name another folder.")
        if asked == job.asked():
            return True
        if not job.args.overwrite or path.is_dir():
            remedy = "Remove it" if path.is_dir() else "Add --overwrite"
            raise InbetweenError(f"{path} was made from other pictures or options. {remedy}, or name another folder.")
    job.check_output(path)
    return False
