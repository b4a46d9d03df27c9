"""The whole GPU benchmark, with no network: `python benchmarks/gpu.py [--peer CHECKOUT_OF_THE_RELEASED_CODE]`.

It runs on the full-size seeded checkpoint, which it writes to the tests' cache (5 GB) if that is not there yet.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from comfyui_inbetween.cli.model import open_device, open_pipeline
from comfyui_inbetween.cli.values import size
from comfyui_inbetween.clips.fit import cover
from comfyui_inbetween.models.diffusion.backbone import picture
from comfyui_inbetween.models.diffusion.conditions import Text
from comfyui_inbetween.models.dynamicrafter.compiled import Compiled
from comfyui_inbetween.models.vtg.endpoint import Endpoint
from comfyui_inbetween.models.vtg.lora import Fitting, fit_lora
from comfyui_inbetween.pipeline import Pipeline, Request
from comfyui_inbetween.presets import settings_for
from comfyui_inbetween.progress import silent
from reference.seeded import values
from support.checkpoints import error, full_checkpoint, reference

TOLERANCES = {"fp32": 1e-4, "bf16": 5e-2, "fp16": 1e-2}


def check(pipeline: Pipeline, dtype: str) -> bool:
    """The U-Net against the released code's fp32 output."""
    backbone = pipeline.backbone
    x, text, image = (
        values(name, shape).to(backbone.device, backbone.dtype)
        for name, shape in (("x", (1, 8, 16, 8, 16)), ("text", (1, 1, 77, 1024)), ("image", (1, 16, 16, 1024)))
    )
    timestep, fps = (torch.tensor([number], device=backbone.device) for number in (601, 5))
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found = error(backbone.network(x, timestep, fps, Text(text), image).cpu(), reference("full")["unet.output"])
    print(f"| {dtype} | {found:.1e} | {TOLERANCES[dtype]:.0e} |", flush=True)
    return found < TOLERANCES[dtype]


def timed(name: str, device: torch.device, run: Callable[[], Any]) -> None:
    cuda = device.type == "cuda"
    if cuda:
        torch.cuda.reset_peak_memory_stats(device)
    start = time.perf_counter()
    run()
    if cuda:
        torch.cuda.synchronize(device)
    peak = f"{torch.cuda.max_memory_allocated(device) / 1e9:.1f}" if cuda else ""
    print(f"| {name} | {time.perf_counter() - start:.2f} | {peak} |", flush=True)


def clips(pipeline: Pipeline, work_size: tuple[int, int], most_steps: int, compiling: bool) -> None:
    device, full = pipeline.backbone.device, reference("full")
    images, prompts = [full[name] / 255 for name in ("first", "last")], ["a lion", "a truck"]

    def clip(task: str, seed: int) -> None:
        settings = settings_for(task)
        capped = {name: min(getattr(settings, name), most_steps) for name in ("steps", "lora_steps", "inversion_steps")}
        pipeline.generate(
            Request(images, prompts, seed=seed, size=work_size, work_size=work_size), settings_for(task, **capped)
        )

    def fit_both() -> None:
        for image, prompt in zip(images, prompts, strict=True):
            end = Endpoint(picture(pipeline.encoders, cover(image[None], work_size)), pipeline.encoders.text(prompt))
            fit_lora(pipeline.backbone, end, Fitting(min(200, most_steps)))

    print("\n| Job | Seconds | Peak VRAM, GB |\n|---|---|---|")
    for task in ("plain", "morph"):
        timed(f"{task}, fast, first clip", device, lambda task=task: clip(task, 0))
        timed(f"{task}, fast, another seed", device, lambda task=task: clip(task, 1))
    timed("Both LoRAs, 200 steps each", device, fit_both)
    if compiling:
        pipeline.backbone = replace(pipeline.backbone, compiled=Compiled(cuda_graphs=True))
        for task in ("plain", "morph"):
            timed(f"{task}, compiled, with its warm-up", device, lambda task=task: clip(task, 2))
            timed(f"{task}, compiled, another seed", device, lambda task=task: clip(task, 3))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", help="a checkout of Doubiiu/DynamiCrafter, whose code is run")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", type=size, default=(512, 320), help="in multiples of 64")
    parser.add_argument("--most-steps", type=int, default=200, help="caps every step count, for a trial run")
    parser.add_argument("--no-compile", action="store_true", help="leave out the compiled rows, and their warm-up")
    args = parser.parse_args()
    device = open_device(args.device)
    print(
        f"torch {torch.__version__} on {torch.cuda.get_device_name(device) if device.type == 'cuda' else device}\n",
        flush=True,
    )
    options = ["--device", args.device, "--latent", str(args.size[1] // 8), str(args.size[0] // 8)]
    options += ["--peer", args.peer] if args.peer else []
    options += [] if args.no_compile else ["--compile"]
    subprocess.run([sys.executable, Path(__file__).with_name("passes.py"), *options], check=True)

    print("\n| Precision | U-Net error | Allowed |\n|---|---|---|")
    passed = []
    for dtype in TOLERANCES if device.type != "cpu" else ["fp32"]:
        pipeline = None  # frees the last one first
        pipeline = open_pipeline(str(full_checkpoint()), device=args.device, dtype=dtype, track=silent)
        passed.append(check(pipeline, dtype))
    clips(pipeline, args.size, args.most_steps, not args.no_compile)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
