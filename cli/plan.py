"""`inbetween plan`: two images and an instruction to a plan."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from ..errors import InbetweenError
from ..models.egoin.plan_text import write_plan
from ..models.egoin.qwen_files import DEMO
from .vlm_options import add_vlm_options, open_vlm


def register(commands: Any) -> None:
    summary = "write the timed steps that lead from one image to another"
    parser = commands.add_parser("plan", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("images", type=Path, nargs=2, metavar="IMAGE", help="the first frame, then the last")
    parser.add_argument("--prompt", default="", metavar="TEXT", help="the instruction (default: inferred)")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="a new .json, or .txt for the line form (default: print JSON)",
    )
    parser.add_argument("--steps", type=int, default=0, metavar="N", help="steps to write (default: 1 to 4)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="0 is greedy; others give other plans")
    add_vlm_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.output and (args.output.suffix.lower() not in {".json", ".txt"} or args.output.is_dir()):
        raise InbetweenError(f"Can't write a plan to {args.output}. Name a .json or .txt file.")
    if args.output and args.output.exists():
        raise InbetweenError(f"{args.output} is there, and may hold your edits. Remove it, or name another file.")

    from ..clips.read import read_image
    from ..models.egoin.planner import check_request, make_plan

    check_request(args.prompt, args.steps)
    first, last = map(read_image, args.images)
    with open_vlm(args) as vlm:
        plan = make_plan(vlm, first, last, args.prompt, args.steps, args.seed)
    if args.vlm == DEMO and not args.planner_weights:
        print(
            "The demo VLM is random, so this plan is nonsense. Add --planner-weights, or drop --vlm.", file=sys.stderr
        )
    if args.output:
        write_plan(plan, args.output)
    else:
        print(json.dumps(plan.to_dict(), indent=2))  # ASCII, which any console or pipe can carry
