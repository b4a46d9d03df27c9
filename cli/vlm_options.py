"""The options that choose a VLM, for every command that uses one."""

from __future__ import annotations

import argparse
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InbetweenError
from ..models.egoin.qwen_files import DEFAULT, NAMES
from ..progress import terminal
from .model import open_device

if TYPE_CHECKING:
    from ..models.egoin.vlm import Vlm


def add_vlm_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("vision-language model")
    source = group.add_mutually_exclusive_group()
    source.add_argument(
        "--vlm",
        metavar="NAME|FOLDER",
        help=f"a folder, demo (tiny and random), 3B, 7B, or {', '.join(NAMES)} (default: {DEFAULT}, 17 GB)",
    )
    source.add_argument(
        "--vlm-endpoint",
        metavar="MODEL",
        help="ask this model on the OpenAI-compatible server at INBETWEEN_VLM_URL, with INBETWEEN_VLM_KEY",
    )
    group.add_argument("--vlm-4bit", action="store_true", help="load the VLM in 4 bits (needs bitsandbytes)")
    group.add_argument("--vlm-device", metavar="DEVICE", help="such as cpu or cuda:1 (default: the best there is)")
    group.add_argument("--planner-weights", type=Path, metavar="FILE", help="trained TransitionVLM weights")


def open_vlm(args: argparse.Namespace) -> AbstractContextManager[Vlm]:
    """A `LocalVlm`, which holds its memory only inside the block, unless an endpoint is named."""
    if args.vlm_endpoint is not None:
        from ..models.egoin.endpoint import EndpointVlm

        if args.planner_weights or args.vlm_4bit or args.vlm_device:
            raise InbetweenError(
                "--planner-weights, --vlm-4bit and --vlm-device need a local VLM. Drop --vlm-endpoint."
            )
        return nullcontext(EndpointVlm(args.vlm_endpoint, terminal))

    from ..models.egoin.local_vlm import open_local
    from ..models.egoin.transition_vlm import KIND
    from ..models.weights_file import Weights

    weights = Weights.load(args.planner_weights, KIND) if args.planner_weights else None
    device = open_device(args.vlm_device)
    return open_local(args.vlm or DEFAULT, device=device, four_bit=args.vlm_4bit, weights=weights, track=terminal)
