"""The options that choose a backbone, and the loading of it."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InbetweenError
from ..progress import Track, terminal

if TYPE_CHECKING:
    import torch

    from ..models.dynamicrafter.compiled import Compiled
    from ..pipeline import Pipeline

DTYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", metavar="FILE|demo", help="default: DynamiCrafter-512-interp, fetched once")
    group.add_argument("--clip", type=Path, metavar="FILE", help="OpenCLIP ViT-H-14, if the model's file lacks it")
    group.add_argument("--device", help="cpu, cuda, cuda:1, mps; default: the best at hand")
    group.add_argument("--dtype", choices=DTYPES, help="default: fp32 on a CPU, and fp16 elsewhere")


def open_pipeline(
    model: str | None,
    clip: Path | None = None,
    device: str | None = None,
    dtype: str | None = None,
    track: Track = terminal,
    cached: bool = False,
    compiled: Compiled | None = None,
) -> Pipeline:
    import torch

    from ..memory import Memory
    from ..models.dynamicrafter.backbone import DynamiCrafter
    from ..models.dynamicrafter.checkpoint import DEMO, Checkpoint
    from ..models.dynamicrafter.encoders import CheckpointEncoders
    from ..pipeline import Pipeline

    place = open_device(device)
    precision = getattr(torch, DTYPES[dtype or ("fp32" if place.type == "cpu" else "fp16")])
    path = _download() if model is None else DEMO if model == "demo" else Path(model)
    checkpoint = Checkpoint.read(path)
    if clip:
        checkpoint.add_towers(clip)
    memory = Memory.on_disk(path.absolute(), clip, place, precision) if cached else Memory()
    encoders = CheckpointEncoders.load(checkpoint, place)
    return Pipeline(DynamiCrafter.load(checkpoint, place, precision, compiled), encoders, track, memory)


def open_device(name: str | None) -> torch.device:
    import torch

    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=name or best)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InbetweenError(f"PyTorch has no device {name} here. Name another, such as {best}.") from error
    return probe.device


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    from ..models.dynamicrafter.checkpoint import REMEDY, REPOSITORY

    try:
        return Path(hf_hub_download(REPOSITORY, "model.ckpt"))
    except Exception as error:  # the client's errors differ with its version and its HTTP library
        raise InbetweenError(
            f"DynamiCrafter could not be fetched ({type(error).__name__}). {REMEDY} Then name it with --model, "
            "or try --model demo."
        ) from error
