"""`inbetween train`. The defaults are the papers' recipes."""

from __future__ import annotations

import argparse
import hashlib
import json
from collections.abc import Callable, Sequence
from datetime import timedelta
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InbetweenError
from ..presets import FRAMES, MAX_FRAMES
from .model import open_pipeline
from .values import between, size

if TYPE_CHECKING:
    from ..data.manifest import Clip
    from ..training.encoded import EncodedClips
    from ..training.loop import Recipe, Run

COUNT, RATE, WEIGHT = between(int, 1, 10**8), between(float, 1e-9, 1), between(float, 0, 100)
DEMO_CLIPS = {"vtg": 150, "planner": 2000, "egoin": 1000}
FREE_TO_CHANGE = {"run", "train", "output", "data", "model", "clip", "save_every", "no_previews", "precision", "dinov2"}
FREE_TO_CHANGE |= {"vlm", "planner_weights"}
"""Options that are places, or that don't change what is learnt. The others must stay the same to resume a run."""
PATIENCE = timedelta(hours=6)
"""How long a process waits for the others. Their caches can be full far more than NCCL's ten minutes apart."""


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "train", help="train weights", description="Train weights. A run in FOLDER is resumed."
    )
    objectives = parser.add_subparsers(required=True, dest="objective", metavar="OBJECTIVE")

    def objective(name: str, summary: str, train: Callable[..., Path], steps: int, batch: int, rate: float) -> Any:
        own = objectives.add_parser(name, help=summary, description=summary)
        add = own.add_argument
        add("--data", required=True, metavar="MANIFEST|demo")
        add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="a run in it is resumed")
        add("--steps", type=COUNT, default=steps, metavar="N", help=f"default: {steps or '4 epochs'}")
        add("--batch", type=COUNT, default=batch, metavar="N", help=f"over all processes (default: {batch})")
        add("--rate", type=RATE, default=rate, metavar="X", help=f"the learning rate (default: {rate})")
        add(
            "--decay",
            type=between(float, 0, 1),
            default=0.6 if name == "base" else 0,
            metavar="X",
            help="the last share of the steps, over which the rate falls to 0",
        )
        add("--clips", type=COUNT, metavar="N", help="use only the first N clips")
        add("--seed", type=int, default=0, metavar="N")
        add("--precision", choices=["no", "bf16"], help="mixed precision (default: bf16 on a GPU that has it)")
        add("--save-every", type=COUNT, default=250, metavar="N", help="steps between checkpoints (default: 250)")
        add("--no-previews", action="store_true", help="make no clip at each checkpoint")
        own.set_defaults(run=run, train=train)
        return add

    def video_options(add: Any) -> None:
        add("--model", metavar="FILE|demo", help="default: DynamiCrafter-512-interp, fetched once")
        add("--clip", type=Path, metavar="FILE", help="OpenCLIP ViT-H-14, if the model's file lacks it")
        add("--size", type=size, metavar="WxH", help="default: the model's own")
        add("--frames", type=between(int, 3, MAX_FRAMES), default=FRAMES, metavar="N")

    add = objective("base", "a small backbone from scratch, as the demo model was made", _base, 5000, 8, 2e-3)
    add("--model", choices=["demo"], default="demo", help="the architecture")

    add = objective("vtg", "VTG's backward motion, aligned with DINOv2", _vtg, 20_000, 4, 1e-5)
    video_options(add)
    add("--alignment", type=WEIGHT, default=0.1, metavar="X", help="the weight of the DINOv2 loss (default: 0.1)")
    add("--dinov2", type=Path, metavar="FOLDER", help="default: facebook/dinov2-small, fetched once")

    add = objective("planner", "TransitionVLM's adapters, LoRAs and heads", _planner, 0, 128, 5e-5)
    add("--model", default="7B", metavar="NAME|FOLDER|demo", help="the Qwen VL (default: 7B)")
    add("--vlm-4bit", action="store_true", help="hold the frozen VLM in 4 bits")
    add("--rank", type=COUNT, default=64, metavar="N")
    add("--alpha", type=WEIGHT, default=32, metavar="X")

    add = objective("egoin", "EgoIn's conditioning module, then the spatial layers too", _egoin, 20_000, 64, 1e-4)
    video_options(add)
    add("--joint-steps", type=between(int, 0, 10**8), metavar="N", help="of the second stage (default: half as many)")
    add("--objects", type=WEIGHT, default=0.1, metavar="X", help="the weight of the mask loss (default: 0.1)")
    add("--vlm", metavar="NAME|FOLDER|demo", help="whose features it reads (default: 7B, or demo for the demo model)")
    add("--vlm-4bit", action="store_true", help="load the VLM in 4 bits")
    add("--planner-weights", type=Path, metavar="FILE", help="from `train planner`")


def run(args: argparse.Namespace) -> None:
    if not find_spec("tensorboard"):
        raise InbetweenError('Training needs more packages. In the project\'s folder, run: pip install ".[train]"')
    import torch
    from accelerate import Accelerator, InitProcessGroupKwargs

    from ..models.devices import native_bf16
    from ..training.loop import Recipe, Run

    clips = _clips(args)
    fast = torch.cuda.is_available() and native_bf16(torch.device("cuda"))
    accelerator = Accelerator(
        mixed_precision=args.precision or ("bf16" if fast else "no"),
        log_with="tensorboard",
        project_dir=args.output,
        kwargs_handlers=[InitProcessGroupKwargs(timeout=PATIENCE)],
    )
    about = {key: value for key, value in vars(args).items() if key not in FREE_TO_CHANGE}
    about["data"] = (
        "demo" if args.data == "demo" else hashlib.sha256(json.dumps([c.id for c in clips]).encode()).hexdigest()[:12]
    )
    started = Run(accelerator, args.output, args.save_every, not args.no_previews, about)
    recipe = Recipe(args.steps, args.batch, args.rate, args.seed, decay=args.decay)
    try:
        accelerator.print(args.train(args, clips, recipe, started))
    except torch.OutOfMemoryError as error:
        raise InbetweenError(
            f"Training does not fit on {accelerator.device}. Add --no-previews, or start again in another folder "
            "with a smaller --size or fewer --frames."
        ) from error
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()
    accelerator.end_training()


def _clips(args: argparse.Namespace) -> Sequence[Clip]:
    from ..data.sources import open_clips

    clips = open_clips(args.data, "train")
    if args.data != "demo" or args.objective == "base":
        return clips[: args.clips] if args.clips else clips
    suited = (clip for clip in clips if args.objective == "vtg" or clip.task == "action")
    return list(islice(suited, args.clips or DEMO_CLIPS[args.objective]))


def _encoded(args: argparse.Namespace, run: Run) -> EncodedClips:
    from ..pipeline import require_work_size
    from ..training.encoded import EncodedClips

    device = run.accelerator.device
    half = device.type == "cuda" and run.accelerator.mixed_precision == "bf16"
    pipeline = open_pipeline(args.model, args.clip, str(device), "bf16" if half else "fp32")
    run.about["model"] = pipeline.backbone.profile.identity
    return EncodedClips(pipeline, run, require_work_size(args.size or pipeline.backbone.profile.size), args.frames)


def _base(args: argparse.Namespace, clips: Sequence[Clip], recipe: Recipe, run: Run) -> Path:
    from ..training.base import train_base

    return train_base(clips, recipe, run)


def _vtg(args: argparse.Namespace, clips: Sequence[Clip], recipe: Recipe, run: Run) -> Path:
    from ..evaluation.networks import Networks
    from ..training.vtg import train_vtg

    def dinov2() -> Any:
        networks = Networks(run.accelerator.device, {"dinov2": args.dinov2} if args.dinov2 else {})
        if not networks.available("dinov2"):
            raise InbetweenError(networks.reasons["dinov2"].replace("--network dinov2=PATH", "--dinov2"))
        return networks.loaded["dinov2"]

    return train_vtg(_encoded(args, run), clips, recipe, run, args.alignment, dinov2)


def _planner(args: argparse.Namespace, clips: Sequence[Clip], recipe: Recipe, run: Run) -> Path:
    from ..models.egoin.local_vlm import open_local
    from ..training.planner import train_planner

    with open_local(args.model, device=run.accelerator.device, four_bit=args.vlm_4bit) as vlm:
        run.about["model"] = vlm.base
        return train_planner(vlm, clips, recipe, run, args.rank, args.alpha)


def _egoin(args: argparse.Namespace, clips: Sequence[Clip], recipe: Recipe, run: Run) -> Path:
    from dataclasses import replace
    from functools import partial

    from ..models.egoin.local_vlm import open_local
    from ..models.egoin.transition_vlm import KIND
    from ..models.weights_file import Weights
    from ..training.egoin import train_egoin

    tuning = Weights.load(args.planner_weights, KIND) if args.planner_weights else None
    source = args.vlm or ("demo" if args.model == "demo" else "7B")
    vlm = partial(open_local, source, device=run.accelerator.device, four_bit=args.vlm_4bit, weights=tuning)
    steps = max(1, recipe.steps // 2) if args.joint_steps is None else args.joint_steps
    # The paper's second stage has half the batch and a fifth of the rate.
    batch = max(recipe.batch // 2, run.accelerator.num_processes)
    joint = replace(recipe, steps=steps, batch=batch, rate=recipe.rate / 5, seed=recipe.seed + 1)
    return train_egoin(_encoded(args, run), clips, (recipe, joint), run, args.objects, vlm)
