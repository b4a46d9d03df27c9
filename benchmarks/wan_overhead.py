"""What per-frame text and LoRAs add to a pass of Wan: counted at the 14B shape, and timed at a small one.

The count is of matrix products and attention, on the meta device. Wan's blocks are all alike, so the count for 40
follows exactly from those for one and for two.
"""

# ruff: noqa: E402
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.host import import_host

import_host()

import comfy.ldm.modules.attention
import torch
from torch.utils.flop_counter import FlopCounterMode

from comfyui_inbetween.models.diffusion.conditions import Text
from comfyui_inbetween.models.egoin.frame_weights import SOFTNESS
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.models.vtg.blend import LoraBlend
from comfyui_inbetween.models.vtg.slerp import TEXT_RANGE
from comfyui_inbetween.models.weights_file import Weights
from comfyui_inbetween.nodes.host.conditioning import PATCHES
from comfyui_inbetween.nodes.wan.model import PROFILE
from comfyui_inbetween.nodes.wan.per_frame import OVERRIDE, install
from comfyui_inbetween.nodes.wan.text import with_plan, with_slerp
from support import tiny_wan

Shape = tuple[int, int, int]
REAL = {"dim": 5120, "ffn_dim": 13824, "num_heads": 40, "text_dim": 4096}
SMALL = {"dim": 256, "ffn_dim": 704, "num_heads": 2, "text_dim": 200, "num_layers": 1}
CASES = {
    "stock": {},
    "plan, 3 steps": {"steps": 3},
    "plan, 16 steps": {"steps": 16},
    "text slerp": {"slerp": True},
    "two LoRAs": {"loras": True},
    "plan, 3 steps, and two LoRAs": {"steps": 3, "loras": True},
    "text slerp and two LoRAs": {"slerp": True, "loras": True},
}
COUNTED_ONLY = {
    "plan, 16 steps, softness 1": {"steps": 16, "softness": 1},
    "plan, 16 steps, softness 4": {"steps": 16, "softness": 4},
    "plan, 16 steps, and two LoRAs": {"steps": 16, "loras": True},
}


def torch_attention(_: object, *given: Any, **named: Any) -> torch.Tensor:
    return comfy.ldm.modules.attention.attention_pytorch(*given, **named)


def one_pass(
    network: Any,
    latent: Shape,
    rank: int,
    steps: int = 0,
    softness: float = SOFTNESS,
    slerp: bool = False,
    loras: bool = False,
) -> Callable[[], torch.Tensor]:
    """A function that runs it, as the host's sampler would."""
    device = network.head.modulation.device
    x, options = torch.randn(1, 36, *latent, device=device), {OVERRIDE: torch_attention}
    texts = [Text(torch.randn(1, 1, 512, network.text_dim)) for _ in range(max(steps, 2))]
    positive = [[texts[0].tokens[0].to(device), {}]]
    if steps:
        plan = Plan(tuple(Step("a step", index / steps, (index + 1) / steps) for index in range(steps)))
        positive = with_plan(positive, plan, texts, softness, "attention")
    if slerp:
        positive = with_slerp(positive, *texts, TEXT_RANGE)
    [[context, extras]] = positive
    if "control" in extras:
        extras["control"].get_control(x, None, None, 1, options)
    if loras:
        lora = Weights("LoRA", PROFILE.identity, tiny_wan.lora_tensors(network, 0, rank))
        options[PATCHES] = [LoraBlend.between(lora, lora, torch.tensor([0.0, 1.0]))]
        install(options)
    return lambda: network(x, torch.full((1,), 500.0, device=device), context, transformer_options=dict(options))


def counted(latent: Shape, **case: Any) -> float:
    counts = []
    for blocks in (1, 2):
        run = one_pass(tiny_wan.network(**REAL, num_layers=blocks), latent, 32, **case)
        with FlopCounterMode(display=False) as counter:
            run()
        counts.append(counter.get_total_flops())
    return counts[0] + 39 * (counts[1] - counts[0])


def timed(latent: Shape, rounds: int) -> dict[str, float]:
    """The least CPU time of each case, with the cases taken in turn."""
    network = tiny_wan.network("cpu", **SMALL)
    network.load_state_dict(tiny_wan.seeded_weights(network, 0))
    runs, seconds = {name: one_pass(network, latent, 2, **case) for name, case in CASES.items()}, {}
    for name, run in [*runs.items()] * rounds:
        start = time.process_time()
        run()
        seconds[name] = min(seconds.get(name, 1e9), time.process_time() - start)
    return seconds


def report(title: str, costs: dict[str, float]) -> None:
    print(f"\n{title}: {costs['stock']:.3g}")
    for name, cost in [*costs.items()][1:]:
        print(f"  {name:32} {cost / costs['stock'] - 1:+.1%}")


if __name__ == "__main__":
    with torch.no_grad():
        counts = {name: counted((21, 80, 80), **case) for name, case in (CASES | COUNTED_ONLY).items()}
        report("FLOPs at 14B, 640x640, 81 frames, LoRAs of rank 32", counts)
        report("Seconds at width 256, 640x640, 33 frames, LoRAs of rank 2", timed((9, 80, 80), rounds=3))
