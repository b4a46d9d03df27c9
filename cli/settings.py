"""`inbetween settings`."""

import argparse
import json
import sys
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
    escaped = sys.stdout.encoding.lower() != "utf-8"  # as on a pipe on Windows
    try:
        print(json.dumps(json.loads(tags.get(TAG) or tags["prompt"]), indent=2, ensure_ascii=escaped))
    except (KeyError, ValueError) as error:
        raise InbetweenError(f"{args.clip} records no settings. Name a clip as Inbetween wrote it.") from error
