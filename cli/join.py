"""`inbetween join`."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import InbetweenError
from ..progress import terminal
from .job import Job, add_job_options


def register(commands: Any) -> None:
    summary = "join two videos with a generated bridge"
    parser = commands.add_parser("join", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("videos", type=Path, nargs=2, metavar="VIDEO")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.mp4")
    add_job_options(parser, frame_rate=None)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..joining import Join, Recording

    if args.output.suffix.lower() != ".mp4" or args.output.is_dir():
        raise InbetweenError(f"{args.output} can't hold a joined video with its sound. Name an .mp4 file.")
    if len(args.seconds or ()) > 1:
        raise InbetweenError("A join has one bridge. Give --seconds once.")
    job = Job(args, args.videos)
    job.check_output(args.output)
    join = Join(Recording(args.videos[0]), Recording(args.videos[1]), args.frame_rate)
    request = job.with_plan(job.request(join.ends(), args.seconds and join.length_for(args.seconds[0])))
    pipeline = job.pipeline()
    join.write(request, pipeline.stream(request, job.settings), args.output, job.tags(request, pipeline), terminal)
