"""`inbetween settings`."""

import argparse
import json
from pathlib import Path
from typing import Any

from ..errors import InbetweenError
from .job import TAG


def register(commands: Any) -> None:
    summary = "show how a clip was made"
    parser = commands.add_parser("settings", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("clip", type=Path, metavar="CLIP", help="from generate, batch or join, or saved by a node")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..clips.write import read_tags

    tags = read_tags(args.clip)
    try:
        print(json.dumps(json.loads(tags.get(TAG) or tags["prompt"]), indent=2))
    except (KeyError, ValueError) as error:
        raise InbetweenError(f"{args.clip} records no settings. Name a clip as Inbetween wrote it.") from error
