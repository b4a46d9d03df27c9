"""A clip made with the weights so far, in the way that users will make theirs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..clips.fit import Size
from ..clips.write import write_clip
from ..data.footage import read_footage
from ..data.manifest import Clip
from ..pipeline import Pipeline, Request
from ..presets import FRAMES, Settings
from ..progress import silent


def write_preview(pipeline: Pipeline, clip: Clip, settings: Settings, size: Size, path: Path, **trained: Any) -> None:
    """The true clip on the left, and the generated one on the right."""
    truth = read_footage(clip, torch.linspace(0, 1, FRAMES), size).pixels
    request = Request([truth[0], truth[-1]], [clip.caption], work_size=size, raw=True, **trained)
    write_clip(torch.cat([truth, replace(pipeline, track=silent).generate(request, settings)], 2), path)
