"""What `inbetween demo` makes: a held-out clip for each task, and one pair of pictures under two plans."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from ..clips.write import write_clip
from ..data.demo.actions import timed
from ..data.footage import read_footage
from ..data.manifest import Clip
from ..data.sources import demo_clip
from ..errors import InbetweenError
from ..files import atomic
from ..models.egoin.plan import Plan
from ..pipeline import Pipeline, Request
from ..presets import VTG_TASKS, settings_for
from .filmstrip import filmstrip

SIZE = (192, 192)


def showcase(pipeline: Pipeline, seed: int) -> dict[str, tuple[str, Tensor]]:
    """Each clip by name, with the words that it was made from."""

    def make(clip: Clip, prompts: list[str], plan: Plan | None = None) -> Tensor:
        ends = read_footage(clip, torch.tensor([0.0, 1.0]), SIZE).pixels
        return pipeline.generate(Request([*ends], prompts, seed=seed, plan=plan), settings_for(clip.task))

    made = {}
    for task in VTG_TASKS:
        clip = demo_clip(task, "test", seed)
        made[task] = (
            clip.caption,
            make(clip, [clip.caption] if task == "motion" else [clip.first_caption, clip.last_caption]),
        )
    clip = demo_clip("open-order", "test", seed)
    assert clip.plan
    texts = [step.text for step in clip.plan.steps]
    for name, order in (("action", texts), ("action-reordered", texts[::-1])):
        made[name] = ", then ".join(order), make(clip, [], replace(clip.plan, steps=timed(order, [1, 1])))
    return made


def write_showcase(pipeline: Pipeline, folder: Path, seed: int) -> list[Path]:
    """A video of each clip, all of them side by side as a GIF, and a contact sheet."""
    if folder.exists() and not folder.is_dir():
        raise InbetweenError(f"{folder} is a file. Name a folder for the videos.")
    made = showcase(pipeline, seed)
    videos = {folder / f"{name}.mp4": clip for name, (_, clip) in made.items()}
    videos[folder / "all.gif"] = torch.cat([*videos.values()], 2)
    for path, clip in videos.items():
        write_clip(clip, path)
    with atomic(sheet := folder / "contact-sheet.png") as draft:
        filmstrip({f"{name}: {words}": clip for name, (words, clip) in made.items()}).save(draft)
    return [*videos, sheet]
