"""Seams and pacing, before and after finishing.

python benchmarks/finishing.py demo [CLIPS_PER_TASK] [--images FOLDER]
python benchmarks/finishing.py footage VIDEO... [--images FOLDER]
python benchmarks/finishing.py motion | length FRAMES... | large VIDEO
"""

import argparse
import resource
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.clips.finish import finish
from comfyui_inbetween.clips.fit import cover, resize, same_area, size_of
from comfyui_inbetween.clips.flow import blur
from comfyui_inbetween.data.footage import read_footage
from comfyui_inbetween.data.reels import open_reel
from comfyui_inbetween.data.sources import demo_clip
from comfyui_inbetween.evaluation.filmstrip import filmstrip
from comfyui_inbetween.evaluation.metrics import change
from comfyui_inbetween.pipeline import Request
from comfyui_inbetween.presets import settings_for
from comfyui_inbetween.progress import silent

SIZE = (192, 192)


def seam(clip: Tensor) -> float:
    """The larger of the steps next to an end, over the median step."""
    steps = change(clip)
    return max(steps[0], steps[-1]) / np.median(steps)


def sharpness(clip: Tensor) -> float:
    """The edges of the frames next to the ends, over those of the ends: the worse of the two."""
    edges = clip[[0, 1, -1, -2]].diff(dim=2).square().mean((1, 2, 3)).sqrt()
    return min(edges[1] / edges[0], edges[3] / edges[2]).item()


def psnr(clip: Tensor, truth: Tensor) -> float:
    return -10 * (clip - truth)[1:-1].square().mean().log10().item()


def swapped(raw: Tensor, ends: Tensor) -> Tensor:
    """What pinning alone gives."""
    return torch.cat([ends[:1], resize(raw[1:-1], size_of(ends)), ends[-1:]])


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def demo(given: list[str], images: Path | None) -> None:
    pipeline, strips = open_pipeline("demo", track=silent), {}
    row("Task", "Seam before", "after", "at most 1.5", "Sharpness before", "after", "Variance over raw", "at most 0.5")
    for task in ("morph", "blend", "motion", "scene", "action"):
        scores = []
        for seed in range(int(given[0]) if given else 8):
            case = demo_clip(task, "test", seed)
            ends = read_footage(case, torch.tensor([0.0, 1.0]), SIZE).pixels
            request = Request([*ends], [case.caption], seed=seed, plan=case.plan if task == "action" else None)
            raw = pipeline.generate(replace(request, raw=True), settings_for())
            before, after = swapped(raw, ends), pipeline.generate(request, settings_for())
            variance = np.var(change(after)) / np.var(change(raw))
            scores.append([seam(before), seam(after), sharpness(before), sharpness(after), variance])
            if not seed:
                strips |= {f"{task}, pinned only": before, f"{task}, finished": after}
        table, middle = np.array(scores), np.median(scores, 0)
        met = [f"{(table[:, column] <= aim).sum()} of {len(table)}" for column, aim in ((1, 1.5), (4, 0.5))]
        row(task, *middle[:2], met[0], *middle[2:], met[1])
    if images:
        filmstrip(strips, 16, 56).save(images / "finishing-demo.png")


def spoiled(truth: Tensor) -> Tensor:
    """At the model's area or half the size, blurred, with a drift of gain that swells midway and a warm cast."""
    width, height = size_of(truth)
    small = resize(truth, min((width // 2, height // 2), same_area((width, height), (512, 320), 1)))
    times = torch.linspace(0, 1, len(truth))[:, None, None, None]
    gain = 0.95 - 0.1 * times - 0.12 * torch.sin(torch.pi * times) + times * torch.tensor([0.06, 0, -0.06])
    return (torch.stack([blur(frame, 0.8) for frame in small]) * gain + 0.03).clamp(0, 1)


def frames_of(path: str, numbers: list[int]) -> Tensor:
    with open_reel(Path(path), 25) as reel:
        return torch.stack([*reel.pictures([number / reel.rate for number in numbers])])


def footage(given: list[str], images: Path | None) -> None:
    """Each video gives three stretches. For pacing, frames are taken with a stall and then a rush."""
    uneven = np.cumsum([0, 1, 1, 1, 1, 1, 1, 3, 4, 4, 3, 1, 1, 1, 1, 1])
    row("Footage", "Seam true", "before", "after", "Sharpness before", "after", "PSNR before", "after", "Variance")
    for path in given:
        for start in (2, 40, 80):
            truth = frames_of(path, [*range(start, start + 16)])
            raw = spoiled(truth)
            before, after = swapped(raw, truth), torch.stack([*finish(raw, truth[0], truth[-1], pacing="off")])
            jerky = frames_of(path, [*start + uneven])
            paced = torch.stack([*finish(spoiled(jerky), jerky[0], jerky[-1])])
            variance = np.var(change(paced)) / np.var(change(resize(spoiled(jerky), size_of(jerky))))
            seams = map(seam, (truth, before, after))
            fidelity = sharpness(before), sharpness(after), psnr(before, truth), psnr(after, truth)
            row(f"{Path(path).stem} {start}", *seams, *fidelity, variance)
            if images and start == 40:
                height, width = truth.shape[1:3]
                crop = np.s_[[0, 1, 2, 7, 14, 15], height // 4 : height * 5 // 8, width // 4 : width // 2]
                strips = {"true": truth[crop], "pinned only": before[crop], "finished": after[crop]}
                filmstrip(strips, 6, 160).save(images / f"finishing-{Path(path).stem}.png")


def motion(given: list[str], images: Path | None) -> None:
    """The sum of the steps of each clip."""
    pipeline = open_pipeline("demo", track=silent)
    cases = [demo_clip("motion", "test", seed) for seed in range(6)]
    for amount in (0.25, 0.5, 1.0, 2.0):
        paths = []
        for seed, case in enumerate(cases):
            ends = read_footage(case, torch.tensor([0.0, 1.0])).pixels
            request = Request([*ends], [case.caption], seed=seed, raw=True, motion=amount)
            paths.append(sum(change(pipeline.generate(request, settings_for()))))
        row(amount, np.mean(paths), " ".join(f"{path:.2f}" for path in paths))


def cost(start: float, label: object) -> None:
    row(label, f"{time.process_time() - start:.1f} s", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


def length(given: list[str], images: Path | None) -> None:
    pipeline, case = open_pipeline("demo", track=silent), demo_clip("morph", "test", 0)
    ends, strips = read_footage(case, torch.tensor([0.0, 1.0]), SIZE).pixels, {}
    pipeline.generate(Request([*ends], frames=2), settings_for(steps=1))
    for frames in map(int, given):
        start = time.process_time()
        clip = strips[f"{frames} frames"] = pipeline.generate(Request([*ends], [case.caption], frames), settings_for())
        cost(
            start,
            f"{frames} frames, seam {seam(clip):.2f}, largest step {max(change(clip)) / np.median(change(clip)):.2f}",
        )
    if images:
        filmstrip(strips, 16, 56).save(images / "finishing-lengths.png")


def large(given: list[str], images: Path | None) -> None:
    """The cost of finishing 16 frames of 512x288 at 3840x2160."""
    truth = frames_of(given[0], [*range(40, 56)])
    raw, ends, start = spoiled(truth), cover(truth[[0, -1]], (3840, 2160)), time.process_time()
    del truth
    cost(start, f"{sum(1 for _ in finish(raw, *ends))} frames")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (demo, footage, motion, length, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("given", nargs="*")
    parser.add_argument("--images", type=Path)
    args = parser.parse_args()
    parts[args.part](args.given, args.images)
