"""What the frozen encoders make of each clip, worked out once and kept on disk."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from accelerate.utils import gather_object
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm

from ..clips.read import numbered_pictures
from ..data.manifest import Clip
from ..data.skips import Skip, Skips
from ..errors import InbetweenError
from ..files import atomic, stamp
from .loop import Run


@dataclass(frozen=True)
class Cache:
    folder: Path
    maker: str
    """All that the tensors depend on besides the clip: the network, the size and the length."""

    def path(self, clip: Clip) -> Path:
        sources = [Path(clip.video), *(numbered_pictures(Path(clip.masks))[:1] if clip.masks else [])]
        stamps = [stamp(each) for each in sources if each.exists()]
        digest = hashlib.sha256(json.dumps([self.maker, clip.to_dict(), stamps]).encode()).hexdigest()
        return self.folder / digest[:2] / f"{digest[2:32]}.safetensors"

    def __getitem__(self, clip: Clip) -> dict[str, Tensor]:
        return load_file(self.path(clip))

    def fill(
        self, run: Run, label: str, clips: Sequence[Clip], make: Callable[[Clip], dict[str, Tensor]]
    ) -> list[Clip]:
        """Makes what is missing, and returns the clips that could be read. Each machine fills its own copy."""

        def keep(clip: Clip) -> None:
            if not (path := self.path(clip)).exists():
                with torch.no_grad(), atomic(path) as draft:
                    save_file({key: value.cpu().contiguous().clone() for key, value in make(clip).items()}, draft)

        return usable(run, label, clips, keep)


def usable(run: Run, label: str, clips: Sequence[Clip], visit: Callable[[Clip], object]) -> list[Clip]:
    """The clips that `visit` takes without an error. The others are counted and named."""
    accelerator, refused = run.accelerator, []
    mine = clips[accelerator.local_process_index :: int(os.environ.get("LOCAL_WORLD_SIZE", 1))]
    for clip in tqdm(mine, label, disable=not accelerator.is_main_process):
        try:
            visit(clip)
        except InbetweenError as error:
            refused.append((clip.id, str(error)))
    reasons = dict(gather_object(refused))
    with Skips() as skips:
        for name, why in reasons.items():
            skips.add(Skip("unusable", name, why))
        if len(reasons) == len(clips):
            raise InbetweenError(f"None of the clips can be used.{skips.summary()}")
        if reasons and accelerator.is_main_process:
            print(skips.save(run.folder / label.lower().replace(" ", "-")).strip(), file=sys.stderr)
    return [clip for clip in clips if clip.id not in reasons]
