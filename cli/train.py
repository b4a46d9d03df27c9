"""`inbetween train`."""

import argparse
from pathlib import Path
from typing import Any

from .values import between


def register(commands: Any) -> None:
    parser = commands.add_parser("train", help="train weights")
    objectives = parser.add_subparsers(required=True, metavar="OBJECTIVE")
    base = objectives.add_parser("base", help="a small backbone from scratch, as the demo model was made")
    base.add_argument("--model", choices=["demo"], default="demo", help="the architecture")
    base.add_argument("--data", required=True, metavar="MANIFEST|demo")
    base.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="a run in it is resumed")
    base.add_argument("--steps", type=between(int, 1, 10**8), default=5000)
    base.add_argument("--batch", type=between(int, 1, 4096), default=8)
    base.add_argument("--rate", type=between(float, 1e-9, 1), default=2e-3, help="the learning rate")
    base.add_argument("--seed", type=int, default=0)
    base.add_argument("--precision", choices=["no", "bf16", "fp16"], help="mixed precision")
    base.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from accelerate import Accelerator

    from ..data.sources import open_clips
    from ..training.base import train_base
    from ..training.loop import Recipe

    recipe = Recipe(args.steps, args.batch, args.rate, args.seed, decay=0.6)
    print(train_base(open_clips(args.data, "train"), recipe, args.output, Accelerator(mixed_precision=args.precision)))
