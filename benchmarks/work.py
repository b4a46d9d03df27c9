"""Counted work for 16 frames of 512x320 on the full-size model: `python benchmarks/work.py`.

The real pipeline runs on the demo model, which records each call to a network. Each call is then priced by
counting the full-size network's operations on the meta device. A multiply-add is two operations.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from diffusers import AutoencoderKL
from torch.utils.flop_counter import FlopCounterMode

from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.models.diffusion.conditions import Text
from comfyui_inbetween.models.dynamicrafter import towers
from comfyui_inbetween.models.dynamicrafter.backbone import DynamiCrafter
from comfyui_inbetween.models.dynamicrafter.encoders import build_tower, tower_body
from comfyui_inbetween.models.dynamicrafter.layers import Factory
from comfyui_inbetween.models.dynamicrafter.network import Network
from comfyui_inbetween.models.dynamicrafter.resampler import ResamplerConfig
from comfyui_inbetween.models.dynamicrafter.unet import UNetConfig
from comfyui_inbetween.models.egoin.plan_text import parse_plan
from comfyui_inbetween.models.vtg.blend import DOWN, UP, LoraBlend
from comfyui_inbetween.models.vtg.lora import KIND, PREFIX
from comfyui_inbetween.models.weights_file import Weights
from comfyui_inbetween.pipeline import Request
from comfyui_inbetween.presets import settings_for
from comfyui_inbetween.progress import silent

RANK = 16


def teraflops(run: Callable[[], Any]) -> float:
    with torch.device("meta"), torch.no_grad(), FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops() / 1e12


@cache
def network() -> Network:
    return Network(UNetConfig(), ResamplerConfig(), Factory(device="meta")).requires_grad_(False).eval()


def unet_pass(frames: int, text_frames: int, lengths: tuple[int, ...], loras: int) -> None:
    text = Text(
        torch.empty(1, text_frames, sum(lengths) or 77, 1024),
        lengths,
        torch.empty(1, frames, len(lengths)) if lengths else None,
    )
    given = torch.empty(1, 8, frames, 40, 64), torch.zeros(1), torch.zeros(1), text, torch.empty(1, frames, 16, 1024)
    if not loras:
        network()(*given)
        return
    tensors = {}
    for name in DynamiCrafter(network(), None, None, None).spatial_projections():
        outputs, inputs = network().get_submodule(name).weight.shape
        tensors |= {PREFIX + name + DOWN: torch.empty(RANK, inputs), PREFIX + name + UP: torch.empty(outputs, RANK)}
    with LoraBlend.of([Weights(KIND, "", tensors)] * loras, torch.empty(frames, loras)).applied(network()):
        network()(*given)


@cache
def price(kind: str, *shape: Any) -> float:
    with torch.device("meta"):
        blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
        vae = AutoencoderKL(**blocks, block_out_channels=(128, 256, 512, 512), layers_per_block=2)
    runs = {
        "U-Net": lambda: unet_pass(*shape),
        "resampler": lambda: network().image_proj_model(torch.empty(1, 257, 1280)),
        "encode": lambda: vae.encode(torch.empty(1, 3, 320, 512)),
        "decode": lambda: vae.decode(torch.empty(1, 4, 40, 64)),
        "features": lambda: tower(towers.vision_config(1280, 32, 14, 224), 257),
        "text": lambda: tower(towers.text_config(1024, 23), 77),
    }
    return teraflops(runs[kind])


def tower(config: dict[str, Any], tokens: int) -> None:
    for layer in tower_body(build_tower(config)).encoder.layers:
        layer(torch.empty(1, tokens, config["hidden_size"]), attention_mask=None)


def calls(task: str, preset: str, **request: Any) -> Counter[tuple[Any, ...]]:
    """LoRA fitting runs on a copy of the network, so it is not counted."""
    pipeline, seen = open_pipeline("demo", device="cpu", track=silent), Counter[tuple[Any, ...]]()
    small, settings = pipeline.backbone.network, settings_for(task, preset)

    def unet(_: Any, given: tuple[Any, ...]) -> None:
        frames, text = given[0].shape[2], given[3]
        loras = 0 if not settings.lora_steps else 2 if frames == 16 else 1
        seen["U-Net", frames, text.tokens.shape[1], text.lengths, loras] += 1

    def counted(name: str, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda given: seen.update({(name,): 1 if name == "text" else len(given)}) or function(given)

    small.register_forward_pre_hook(unet)
    small.image_proj_model.register_forward_pre_hook(lambda *_: seen.update([("resampler",)]))
    for name in ("encode", "decode", "features", "text"):
        setattr(pipeline.encoders, name, counted(name, getattr(pipeline.encoders, name)))
    images = [torch.full((8, 8, 3), shade) for shade in (0.2, 0.7)]
    brief = replace(settings, lora_steps=min(1, settings.lora_steps))
    pipeline.generate(Request(images, work_size=(8, 8), raw=True, **request), brief)
    return seen


if __name__ == "__main__":
    print(f"One pass: {price('U-Net', 16, 1, (), 0):.2f} TFLOP\n")
    print("| Job | Preset | Passes of 16 frames | Passes of a still clip | TFLOP |\n|---|---|---|---|---|")
    jobs = {
        "plain": {"prompts": ["a cat"]},
        "action": {"plan": parse_plan("open the door\ntake the box\nput it in\nclose the door", 16)},
        "morph": {"prompts": ["a cat", "a dog"]},
    }
    for job, options in jobs.items():
        for preset in ("fast", "paper"):
            made = calls(job, preset, **options)
            whole, still = (
                sum(n for key, n in made.items() if key[0] == "U-Net" and (key[1] == 16) == full)
                for full in (True, False)
            )
            print(f"| {job} | {preset} | {whole} | {still} | {sum(n * price(*key) for key, n in made.items()):,.0f} |")
