"""`inbetween generate`."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InbetweenError
from ..presets import FRAMES, MAX_FRAMES, MAX_SEED, MAX_STEPS, PRESETS, TASKS, settings_for
from .model import add_model_options, open_pipeline
from .values import between, size
from .vlm_options import add_vlm_options, open_vlm


def register(commands: Any) -> None:
    summary = "make the video between images"
    parser = commands.add_parser("generate", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("images", type=Path, nargs="+", metavar="IMAGE", help="two or more keyframes")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help=".mp4, .webp, .gif, or a folder for PNGs",
    )
    add(
        "--task",
        choices=TASKS,
        default="plain",
        help="plain is the model alone, action is EgoIn, the rest are VTG",
    )
    add(
        "--prompt",
        action="append",
        default=[],
        metavar="TEXT",
        help="one per image, or once for the whole clip",
    )
    add("--plan", type=Path, metavar="FILE", help="timed steps to follow; without it, action asks the VLM")
    add("--preset", choices=PRESETS, default="fast")
    add(
        "--frames",
        type=between(int, 2, MAX_FRAMES),
        default=FRAMES,
        metavar="N",
        help="per segment (default: 16)",
    )
    add("--size", type=size, metavar="WxH", help="of the output (default: the first image's)")
    add("--work-size", type=size, metavar="WxH", help="that the model works at (default: its own area)")
    add("--steps", type=between(int, 1, MAX_STEPS), metavar="N", help="default: the preset's")
    add("--eta", type=between(float, 0, 1), metavar="X", help="default: 1, and 0 for VTG's tasks")
    add("--guidance", type=between(float, 0, 30), metavar="X", help="default: the model's")
    add("--seed", type=between(int, 0, MAX_SEED), default=0, metavar="N")
    add("--frame-rate", type=between(float, 1, 240), default=8, metavar="X", help="of the file (default: 8)")
    add("--loop", action="store_true", help="return from the last image to the first")
    add("--raw", action="store_true", help="the frames as the model made them, ends too")
    add(
        "--weights",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="from `train vtg` or `train egoin`",
    )
    add_model_options(parser)
    add_vlm_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..clips.read import read_image
    from ..clips.write import check_destination, write_clip
    from ..models.egoin import transition_conditioning
    from ..models.egoin.plan_text import read_plan
    from ..models.vtg import rotation
    from ..models.weights_file import Weights
    from ..pipeline import Request, planned

    check_destination(args.output)
    if any(image.resolve() == args.output.resolve() for image in args.images):
        raise InbetweenError(f"{args.output} is one of the images. Name another file for the output.")
    settings = settings_for(args.task, args.preset, steps=args.steps, eta=args.eta, guidance=args.guidance)
    loaded = [Weights.load(path, rotation.KIND, transition_conditioning.KIND) for path in args.weights]
    trained = {weights.kind: weights for weights in loaded}
    if len(trained) < len(loaded):
        raise InbetweenError("Two of the --weights are of one kind. Give at most one of each.")
    if rotation.KIND in trained and not settings.backward_share:
        raise InbetweenError(f"--task {args.task} has no backward pass. Choose one of VTG's tasks for these weights.")
    request = Request(
        [read_image(path) for path in args.images],
        args.prompt,
        args.frames,
        args.seed,
        args.size,
        args.work_size,
        args.loop,
        args.raw,
        conditioning=trained.get(transition_conditioning.KIND),
        backward=trained.get(rotation.KIND),
    )
    if args.plan:
        request = replace(request, plan=read_plan(args.plan, request.timeline))
    if request.conditioning or (args.task == "action" and not request.plan):
        with open_vlm(args) as vlm:
            request = planned(request, vlm)
    pipeline = open_pipeline(args.model, args.clip, args.device, args.dtype)
    write_clip(pipeline.generate(request, settings), args.output, args.frame_rate)
