"""One U-Net pass at full size: ours, diffusers' of the same shape, and the released code's.

    python benchmarks/passes.py [--device cuda] [--compile] [--peer CHECKOUT_OF_THE_RELEASED_CODE]

Each runs in a process of its own, on random weights, so that its peak memory is its own.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

FRAMES = 16


def filled(network: torch.nn.Module, device: torch.device, dtype: torch.dtype) -> torch.nn.Module:
    network = network.to(dtype).to_empty(device=device).requires_grad_(False).eval()
    values = torch.randn(2**25, device=device, dtype=dtype) * 0.02
    for value in network.parameters():
        value.copy_(values[: value.numel()].view_as(value))
    return network


def ours(args: argparse.Namespace, dtype: torch.dtype, noise: Callable[..., torch.Tensor]) -> Callable[[], Any]:
    from comfyui_inbetween.models.diffusion.conditions import Text
    from comfyui_inbetween.models.dynamicrafter.compiled import Compiled
    from comfyui_inbetween.models.dynamicrafter.layers import Factory
    from comfyui_inbetween.models.dynamicrafter.unet import UNet, UNetConfig

    unet = filled(UNet(UNetConfig(), Factory(device="meta")), args.device, dtype)
    given = (
        noise(1, 8, FRAMES, *args.latent),
        noise(1),
        noise(1),
        Text(noise(1, 1, 77, 1024)),
        noise(1, FRAMES, 16, 1024),
    )

    def run() -> Any:
        with Compiled(cuda_graphs=args.only == "cuda-graphs").applied(unet) if args.only != "ours" else nullcontext():
            return unet(*given)

    return run


def diffusers(args: argparse.Namespace, dtype: torch.dtype, noise: Callable[..., torch.Tensor]) -> Callable[[], Any]:
    from diffusers import UNet3DConditionModel

    with torch.device("meta"):
        empty = UNet3DConditionModel(in_channels=8)
    unet, x, text = filled(empty, args.device, dtype), noise(1, 8, FRAMES, *args.latent), noise(1, 77 + 16, 1024)
    return lambda: unet(x, 601, text)


def released(args: argparse.Namespace, dtype: torch.dtype, noise: Callable[..., torch.Tensor]) -> Callable[[], Any]:
    """As its own scripts run it: fp32 weights, under autocast on a GPU."""
    import yaml

    sys.path.insert(0, str(args.peer))
    from lvdm.modules.networks.openaimodel3d import UNetModel

    config = yaml.safe_load((args.peer / "configs/inference_512_v1.0.yaml").read_text())
    with torch.device("meta"):
        empty = UNetModel(**config["model"]["params"]["unet_config"]["params"] | {"use_checkpoint": False})
    unet, x = filled(empty, args.device, torch.float32), noise(1, 8, FRAMES, *args.latent).float()
    context, number = noise(1, 77 + 16 * FRAMES, 1024).float(), torch.tensor([5], device=args.device)

    def run() -> Any:
        with torch.autocast("cuda") if args.device.type == "cuda" else nullcontext():
            return unet(x, number, context=context, fs=number)

    return run


def measure(args: argparse.Namespace) -> None:
    cuda = args.device.type == "cuda"
    dtype = torch.float16 if cuda else torch.float32
    run = NETWORKS[args.only](args, dtype, lambda *shape: torch.randn(shape, device=args.device, dtype=dtype))
    seconds = []
    with torch.inference_mode():
        for _ in range(23 if cuda else 2):
            start = time.perf_counter()
            run()
            if cuda:
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
    peak = torch.cuda.max_memory_allocated() if cuda else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"| {args.only} | {seconds[0]:.1f} | {statistics.median(seconds[1:][-20:]):.3f} | {peak / 1e9:.1f} |")


NETWORKS = {"ours": ours, "compiled": ours, "cuda-graphs": ours, "diffusers": diffusers, "released": released}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--peer", type=Path, help="a checkout of Doubiiu/DynamiCrafter, whose code is run")
    parser.add_argument("--compile", action="store_true", help="also time ours compiled")
    parser.add_argument("--latent", type=int, nargs=2, default=[40, 64], metavar=("H", "W"))
    parser.add_argument("--only", choices=NETWORKS)
    arguments = parser.parse_args()
    if arguments.only:
        measure(arguments)
    else:
        print("| Network | First pass, s | Later passes, s | Peak memory, GB |\n|---|---|---|---|", flush=True)
        wanted = {"compiled": arguments.compile, "cuda-graphs": arguments.compile and arguments.device.type == "cuda"}
        for name in NETWORKS:
            if name == "released" and not arguments.peer:
                print("| released | skipped: no --peer | | |", flush=True)
            elif wanted.get(name, True):
                subprocess.run([sys.executable, __file__, *sys.argv[1:], "--only", name], check=True)
