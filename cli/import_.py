"""`inbetween import`: a folder of videos, or a public data set, to a manifest."""

import argparse
import os
from pathlib import Path
from typing import Any

from ..errors import InbetweenError
from ..presets import TASKS
from ..progress import terminal
from .values import between


def register(commands: Any) -> None:
    summary = "write a manifest of training clips from your videos or a data set"
    parser = commands.add_parser("import", help=summary, description=summary.capitalize() + ".")
    layouts = parser.add_subparsers(required=True, metavar="LAYOUT", dest="layout")

    folder = _layout(layouts, "folder", "videos, with captions in NAME.txt or captions.csv")
    folder.add_argument("--captions", type=Path, metavar="CSV", help="with the columns file and caption")
    folder.add_argument("--task", choices=TASKS[1:], default="motion", help="(default: %(default)s)")

    epic = _layout(layouts, "epic", "EPIC-KITCHENS-100, as videos or RGB frames")
    epic.add_argument(
        "--annotations",
        type=Path,
        action="append",
        metavar="CSV",
        help="repeatable (default: the train and validation tables under FOLDER)",
    )

    ego4d = _layout(layouts, "ego4d", "Ego4D FHO, as full videos or clips")
    ego4d.add_argument("--annotations", type=Path, metavar="JSON", help="fho_main.json, if it is elsewhere")

    bridge = _layout(layouts, "bridge", "BridgeData V2, as raw JPEGs")
    bridge.add_argument(
        "--camera", type=between(int, 0, 99), default=0, metavar="N", help="the folder imagesN (default: 0)"
    )

    lerobot = _layout(layouts, "lerobot", "a LeRobot v2 or v3 data set, or a folder of them")
    lerobot.add_argument(
        "--camera",
        action="append",
        metavar="NAME",
        help="such as cam_high; repeatable, and each data set uses the first that it has",
    )


def _layout(layouts: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser = layouts.add_parser(name, help=summary, description=f"Import {summary}.")
    parser.set_defaults(run=run)
    parser.add_argument("root", type=Path, metavar="FOLDER")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MANIFEST", help="a .jsonl file")
    parser.add_argument("--overwrite", action="store_true", help="replace the manifest if it exists")
    parser.add_argument("--credit", default="", metavar="TEXT", help="whose data it is; kept with each clip")
    group = parser.add_argument_group("clips")
    for option, kind, default, metavar, words in (
        ("--frames", between(int, 2, 1000), 16, "N", "a sub-clip is this many frames, a random stride apart"),
        ("--shortest", between(float, 0, 3600), 1.0, "SECONDS", "of a sub-clip, where the footage allows"),
        ("--longest", between(float, 0.01, 3600), 6.0, "SECONDS", "of a sub-clip"),
        ("--draws", between(int, 1, 1000), 1, "N", "sub-clips from each stretch of --longest seconds"),
        ("--test-share", between(float, 0, 1), 0.1, "X", "the share of the source videos to hold out"),
        ("--seed", int, 0, "N", "for the sub-clips and the split"),
        ("--jobs", between(int, 1, 256), min(8, os.cpu_count() or 1), "N", "clips to check at once"),
    ):
        group.add_argument(option, type=kind, default=default, metavar=metavar, help=f"{words} (default: {default})")
    group.add_argument("--whole", action="store_true", help="keep each video, action or episode as one clip")
    group.add_argument("--quick", action="store_true", help="check that the footage is there, without decoding")
    return parser


def run(args: argparse.Namespace) -> None:
    if not args.root.is_dir():
        raise InbetweenError(f"{args.root} is not a folder. Name the folder that holds the data.")
    if args.output.suffix.lower() != ".jsonl" or args.output.is_dir():
        raise InbetweenError(f"Can't write a manifest to {args.output}. Name a .jsonl file.")
    if args.output.exists() and not args.overwrite:
        raise InbetweenError(f"{args.output} exists. Name another file, or add --overwrite.")
    above = next(parent for parent in args.output.absolute().parents if parent.exists())
    if not (above.is_dir() and os.access(above, os.W_OK)):
        raise InbetweenError(f"{above} is not a folder that can be written to. Put the manifest elsewhere.")

    from ..data.importers import bridge, ego4d, epic, folder, lerobot
    from ..data.importers.build import build
    from ..data.importers.subclips import Cutting

    found = {
        "folder": lambda: folder.spans(args.root, args.captions, args.task),
        "epic": lambda: epic.spans(args.root, args.annotations or ()),
        "ego4d": lambda: ego4d.spans(args.root, args.annotations),
        "bridge": lambda: bridge.spans(args.root, args.camera),
        "lerobot": lambda: lerobot.spans(args.root, args.camera or ()),
    }[args.layout]()
    cutting = Cutting(args.frames, args.shortest, args.longest, args.draws, args.whole, args.seed)
    options = {"test_share": args.test_share, "credit": args.credit, "jobs": args.jobs}
    print(build(found, args.output, cutting, decode=not args.quick, track=terminal, **options))
