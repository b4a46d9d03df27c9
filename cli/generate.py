"""`inbetween generate`."""

import argparse
from pathlib import Path
from typing import Any

from .job import Job, add_job_options


def register(commands: Any) -> None:
    summary = "make the video between images"
    parser = commands.add_parser("generate", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("images", type=Path, nargs="+", metavar="IMAGE", help="two or more keyframes")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help=".mp4, .webp, .gif, or a folder for PNGs")
    add_job_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..clips.write import write_clip

    job = Job(args, args.images)
    job.check_output(args.output)
    request = job.with_plan(job.request())
    pipeline = job.pipeline()
    write_clip(pipeline.stream(request, job.settings), args.output, args.frame_rate, job.tags(request, pipeline))
