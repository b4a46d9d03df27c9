"""Counted memory for 16 frames of 512x320 on the full-size model: `python benchmarks/memory.py`.

The real pipeline runs in bf16 on the CPU, with as few steps as reach each stage's peak, and every tensor is counted
while it is alive. A GPU needs that much, and besides it its context, its kernels' workspace and its allocator's slack.
"""

import sys
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.pipeline import Request
from comfyui_inbetween.presets import settings_for
from support.checkpoints import full_checkpoint, reference
from support.clips import backward_weights

SIZE = (512, 320)


class Tally(TorchDispatchMode):
    """The bytes of the tensors that were made under it, and are still alive."""

    now = peak = 0
    between = "Encoding"

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        given, made = (storages(each) for each in ((args, kwargs), result))
        for storage in made - given:
            self.add(storage.nbytes())
            weakref.finalize(storage, self.add, -storage.nbytes())
        return result

    def add(self, size: int) -> None:
        self.now += size
        self.peak = max(self.peak, self.now)

    def report(self, stage: str) -> None:
        print(f"| {stage} | {self.peak / 1e9:.2f} |", flush=True)
        self.peak = self.now

    def track(self, items: Sequence[Any], label: str) -> Iterator[Any]:
        self.report(self.between)
        self.between = "Decoding" if label == "Sampling" else "Between stages"
        yield from items
        self.report(label)


def storages(values: Any) -> set[torch.UntypedStorage]:
    return {each.untyped_storage() for each in tree_leaves(values) if torch.is_tensor(each) and not each.is_meta}


if __name__ == "__main__":
    tally, images = Tally(), [reference("full")[name] / 255 for name in ("first", "last")]
    pipeline = open_pipeline(str(full_checkpoint()), device="cpu", dtype="bf16", track=tally.track)
    resident = [*pipeline.backbone.network.parameters(), *pipeline.encoders.vae.bfloat16().parameters()]
    tally.add(sum(each.nbytes for each in resident))
    print("| Stage | Peak, GB |\n|---|---|")
    tally.report("The weights that stay")
    for backward in (None, backward_weights(pipeline.backbone)):
        request = Request(images, ["a lion", "a truck"], size=SIZE, work_size=SIZE, raw=True, backward=backward)
        with tally:
            pipeline.generate(request, settings_for("morph", steps=1, lora_steps=2, inversion_steps=2))
        tally.report(tally.between)
        tally.between = "Again, with tuned rotation"
