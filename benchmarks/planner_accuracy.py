"""The demo VLM's plans for held-out demo actions, before and after `inbetween train planner`.

python benchmarks/planner_accuracy.py PLANNER_WEIGHTS [CLIPS]
"""

import sys
from pathlib import Path

import torch

from comfyui_inbetween.data.demo.world import script
from comfyui_inbetween.evaluation.intervals import estimate
from comfyui_inbetween.models.egoin.local_vlm import open_local
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.models.egoin.planner import make_plan
from comfyui_inbetween.models.egoin.transition_vlm import KIND
from comfyui_inbetween.models.weights_file import Weights


def overlap(a: Step, b: Step) -> float:
    return max(0, min(a.end, b.end) - max(a.start, b.start)) / (max(a.end, b.end) - min(a.start, b.start))


def scores(plan: Plan, true: Plan) -> list[float]:
    """A step's range counts only where its words are right too."""
    pairs = list(zip(plan.steps, true.steps, strict=False))
    return [
        len(plan.steps) == len(true.steps),
        [step.text for step in plan.steps] == [step.text for step in true.steps],
        sum(overlap(a, b) for a, b in pairs if a.text == b.text) / max(len(plan.steps), len(true.steps)),
        (plan.first_state, plan.last_state) == (true.first_state, true.last_state),
    ]


def main(path: str, clips: str = "32") -> None:
    print("| Planner | Step count right, % | Every step right, % | Range IoU, % | Both states right, % |")
    print("|---|---|---|---|---|")
    for name, weights in (("Before", None), ("After", Weights.load(Path(path), KIND))):
        rows = []
        with open_local("demo", weights=weights) as vlm:
            for seed in range(int(clips)):
                drawn = script("action", "test", seed)
                first, last = drawn.render(torch.tensor([0.0, 1.0])).pixels
                rows.append(scores(make_plan(vlm, first, last, drawn.caption), drawn.plan))
        found = (estimate([100.0 * each for each in column]).to_dict() for column in zip(*rows, strict=True))
        print(
            f"| {name} | " + " | ".join("{value:.0f} ({low:.0f} to {high:.0f})".format(**each) for each in found) + " |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
