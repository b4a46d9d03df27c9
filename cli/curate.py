"""`inbetween curate`: plans, boxes and masks for a manifest's clips."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import InbetweenError
from ..progress import terminal
from .values import between
from .vlm_options import add_vlm_options, open_vlm


def register(commands: Any) -> None:
    summary = "label a manifest's clips with a VLM's plans and SAM 2's masks"
    parser = commands.add_parser("curate", help=summary, description=f"L{summary[1:]}.")
    parser.add_argument("manifest", type=Path, metavar="MANIFEST")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="a run in it is resumed")
    parser.add_argument(
        "--frames",
        type=between(int, 2, 64),
        default=16,
        metavar="N",
        help="to show and to mask (default: 16)",
    )
    parser.add_argument("--limit", type=between(int, 1, 10**9), metavar="N", help="only the first N clips")
    parser.add_argument(
        "--box-units",
        choices=["pixels", "thousandths"],
        help="of the VLM's boxes (default: pixels for Qwen2.5-VL, thousandths for any other)",
    )
    add_vlm_options(parser)
    masks = parser.add_argument_group("masks")
    masks.add_argument(
        "--sam", default="facebook/sam2.1-hiera-tiny", metavar="NAME|FOLDER", help="(default: %(default)s)"
    )
    masks.add_argument("--sam-device", metavar="DEVICE", help="such as cpu or cuda:1 (default: the best there is)")
    masks.add_argument("--no-masks", action="store_true", help="only `train egoin` uses them")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.planner_weights:
        raise InbetweenError("The teacher is the plain VLM, never a trained planner. Drop --planner-weights.")

    from ..data.curation.run import curate
    from .model import open_device

    report = curate(
        args.manifest,
        args.output,
        lambda: open_vlm(args),
        None if args.no_masks else args.sam,
        frames=args.frames,
        units=args.box_units,
        limit=args.limit,
        device=open_device(args.sam_device),
        track=terminal,
    )
    print(report)
