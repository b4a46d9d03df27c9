"""`inbetween demo`: a video for each task, from the model that ships with the package."""

import argparse
from pathlib import Path
from typing import Any

from ..presets import MAX_SEED
from .model import open_pipeline
from .values import between


def register(commands: Any) -> None:
    summary = "make a video for each task with the small demo model, offline"
    parser = commands.add_parser("demo", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--seed", type=between(int, 0, MAX_SEED), default=0, help="others give other pairs")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..evaluation.showcase import write_showcase

    for path in write_showcase(open_pipeline("demo"), args.output, args.seed):
        print(path)
