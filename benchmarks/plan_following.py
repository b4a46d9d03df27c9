"""How well the demo model follows a plan, on held-out actions whose end frames leave the order open.

    python benchmarks/plan_following.py free                 the training-free path
    python benchmarks/plan_following.py trained NAME=FILE... conditioning modules from `inbetween train egoin`

Each pair of pictures is made under both orders of its two steps, so a model that ignores the text scores 50%.
"""

import argparse
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.data.demo.actions import Action, timed
from comfyui_inbetween.data.demo.events import event_time
from comfyui_inbetween.data.demo.world import script
from comfyui_inbetween.evaluation.filmstrip import filmstrip
from comfyui_inbetween.evaluation.intervals import estimate
from comfyui_inbetween.models.egoin import transition_conditioning, transition_vlm
from comfyui_inbetween.models.egoin.local_vlm import open_local
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.models.egoin.planner import make_plan
from comfyui_inbetween.models.weights_file import Weights
from comfyui_inbetween.pipeline import Request, planned
from comfyui_inbetween.presets import settings_for
from comfyui_inbetween.progress import silent

TIMES = torch.linspace(0, 1, 16)
PIPELINE = open_pipeline("demo", track=silent)
Method = Callable[[Request, Plan], Tensor]


def run(method: Method, action: Action, seed: int) -> tuple[Tensor, Tensor]:
    """The generated clip and the true one."""
    drawn = action.script()
    truth = drawn.render(TIMES).pixels
    return method(Request([truth[0], truth[-1]], seed=seed, raw=True), drawn.plan), truth


def held_out(kind: str, seed: int) -> Any:
    return script(kind, "test", seed).paint


def both_orders(action: Action) -> list[Action]:
    texts, lengths = [step.text for step in action.steps], [step.end - step.start for step in action.steps]
    return [action, replace(action, steps=timed(texts[::-1], lengths))]


def cell(values: Sequence[float], scale: float, digits: int) -> str:
    found = estimate(values).to_dict()
    value, low, high = (f"{scale * found[key]:.{digits}f}" for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})"


def squared_error(clip: Tensor, truth: Tensor) -> float:
    return (clip - truth)[1:-1].square().mean().item()


def following(methods: dict[str, Method], pairs: int) -> None:
    print("| Text | Right order, % | Both steps in their ranges, % | Timing error, frames | MSE × 1000 |")
    print("|---|---|---|---|---|")
    for name, method in methods.items():
        scores = []
        for seed in range(pairs):
            rows = []
            for action in both_orders(held_out("open-order", seed)):
                clip, truth = run(method, action, seed)
                got, due = ([event_time(action, step.text, each) for step in action.steps] for each in (clip, truth))
                inside = all(step.start <= time <= step.end for step, time in zip(action.steps, got, strict=True))
                late = 15 * sum(abs(a - b) for a, b in zip(got, due, strict=True)) / 2
                rows.append([got[0] + 1 / 15 < got[1], inside, late, squared_error(clip, truth)])
            scores.append(torch.tensor(rows).mean(0))
        columns = zip(torch.stack(scores).T.tolist(), (100, 100, 1, 1000), (0, 0, 2, 2), strict=True)
        print(f"| {name} | {' | '.join(cell(*column) for column in columns)} |", flush=True)


def boundary(method: Method, pairs: int) -> None:
    print("\n| Boundary | First event, frame | Second event, frame | In the true clips |\n|---|---|---|---|")
    for share in (0.3, 0.7):
        times = []
        for seed in range(pairs):
            action = held_out("open-order", seed)
            action = replace(action, steps=timed([step.text for step in action.steps], [share, 1 - share]))
            times.append(
                [event_time(action, step.text, clip) for clip in run(method, action, seed) for step in action.steps]
            )
        first, second, *true = torch.tensor(times).T
        due = " and ".join(f"{15 * each.mean():.1f}" for each in true)
        print(f"| {share:.0%} | {cell(first.tolist(), 15, 1)} | {cell(second.tolist(), 15, 1)} | {due} |", flush=True)


def errors(methods: dict[str, Method], count: int) -> None:
    print("\n| Plan | MSE × 1000 |\n|---|---|")
    for name, method in methods.items():
        scores = [squared_error(*run(method, held_out("action", seed), seed)) for seed in range(count)]
        print(f"| {name} | {cell(scores, 1000, 2)} |", flush=True)


def in_steps(plan: Plan, count: int) -> Plan:
    """The same action in `count` steps: the shortest neighbours are joined, or the longest step is halved."""
    steps = list(plan.steps)
    while len(steps) > count:
        at = min(range(len(steps) - 1), key=lambda index: steps[index + 1].end - steps[index].start)
        one, other = steps[at : at + 2]
        steps[at : at + 2] = [Step(f"{one.text}, then {other.text}", one.start, other.end)]
    while len(steps) < count:
        at = max(range(len(steps)), key=lambda index: steps[index].end - steps[index].start)
        middle = (steps[at].start + steps[at].end) / 2
        steps[at : at + 1] = [replace(steps[at], end=middle), replace(steps[at], start=middle)]
    return replace(plan, steps=tuple(steps))


def prompted(words: Callable[[Plan], str]) -> Method:
    return lambda request, plan: PIPELINE.generate(replace(request, prompts=[words(plan)]), settings_for("action"))


def free(**settings: Any) -> Method:
    return lambda request, plan: PIPELINE.generate(replace(request, plan=plan), settings_for("action", **settings))


def training_free(args: argparse.Namespace) -> None:
    methods = {
        "No words": prompted(lambda plan: ""),
        "An instruction that hides the order": prompted(
            lambda plan: ", then ".join(sorted(s.text for s in plan.steps))
        ),
        "The plan joined into one prompt": prompted(lambda plan: plan.instruction),
    }
    for mixing in ("attention", "embedding"):
        methods |= {f"Plan, {mixing}, softness {soft}": free(mixing=mixing, softness=soft) for soft in args.softness}
    following(methods, args.pairs)
    boundary(free(), args.pairs)
    if args.filmstrip:
        actions = both_orders(held_out("open-order", 1))
        filmstrip({action.script().caption: run(free(), action, 1)[0] for action in actions}).save(args.filmstrip)


def trained(args: argparse.Namespace) -> None:
    with ExitStack() as stack:
        tuning = Weights.load(args.planner_weights, transition_vlm.KIND)
        vlm = stack.enter_context(open_local("demo", weights=tuning))

        def through(weights: Weights, request: Request, plan: Plan) -> Tensor:
            return PIPELINE.generate(
                planned(replace(request, plan=plan, conditioning=weights), vlm), settings_for("action")
            )

        files = (each.split("=", 1) for each in args.modules)
        methods = {
            name: partial(through, Weights.load(Path(file), transition_conditioning.KIND)) for name, file in files
        }
        following(methods, args.pairs)
        last = [*methods.values()][-1]
        plans: dict[str, Callable[[Request, Plan], Plan]] = {
            **{f"K = {count}": lambda _, plan, count=count: in_steps(plan, count) for count in (1, 2, 4)},
            "True steps (K from 1 to 4), true ranges": lambda _, plan: plan,
            "True steps, uniform ranges": lambda _, plan: uniform(plan),
            "Planned steps, predicted ranges": lambda request, plan: make_plan(vlm, *request.images, plan.instruction),
            "Planned steps, uniform ranges": lambda request, plan: uniform(
                make_plan(vlm, *request.images, plan.instruction)
            ),
        }
        errors(
            {name: lambda r, plan, remake=remake: last(r, remake(r, plan)) for name, remake in plans.items()},
            args.pairs,
        )


def uniform(plan: Plan) -> Plan:
    return replace(plan, steps=timed([step.text for step in plan.steps], [1] * len(plan.steps)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["free", "trained"])
    parser.add_argument("modules", nargs="*", metavar="NAME=FILE")
    parser.add_argument("--pairs", type=int, default=24)
    parser.add_argument("--softness", type=float, nargs="+", default=[0, 0.35, 1])
    parser.add_argument("--planner-weights", type=Path, help="those that the modules were trained with")
    parser.add_argument("--filmstrip", type=Path)
    arguments = parser.parse_args()
    (trained if arguments.part == "trained" else training_free)(arguments)
