"""Two images and an instruction to a plan (EgoIn, section 3.2), in two questions: the states, then the steps.

A plain VLM invents objects, runs on past the last image and splits the time evenly. So it first names what it
sees, and is then held to those objects and to its own last state. It gives each step a share of the time and
not a range: scaled to fill the clip, shares can't overshoot, overlap or run backwards.
"""

from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from torch import Tensor

from ...errors import InbetweenError
from .plan import MAX_STEPS, Plan, Step
from .vlm import Schema, Vlm

USUAL_STEPS = 4
"""The most that the paper's planner writes."""


def make_plan(vlm: Vlm, first: Tensor, last: Tensor, instruction: str, steps: int = 0, seed: int = 0) -> Plan:
    """From two (H, W, 3) images. With `steps` 0 the VLM chooses from one to four; seed 0 is greedy."""
    check_request(instruction, steps)
    plan = with_states(vlm, first, last, _draft(instruction), seed)
    reply = vlm.ask((first, last), steps_prompt(plan, steps), steps_schema(steps), seed=seed, branch="transition")
    totals = [0, *accumulate(step["percent"] for step in reply["steps"])]
    ranges = pairwise(round(total / totals[-1], 4) for total in totals)
    timed = (Step(step["text"], *times) for step, times in zip(reply["steps"], ranges, strict=True))
    return replace(plan, steps=tuple(timed))


def check_request(instruction: str, steps: int) -> None:
    """Refuses what `make_plan` would, so that it can be done before a VLM is loaded."""
    if not 0 <= steps <= MAX_STEPS:
        raise InbetweenError(f"A plan can't have {steps} steps. Ask for 1 to {MAX_STEPS}, or 0 for any number.")
    _draft(instruction)


def with_states(vlm: Vlm, first: Tensor, last: Tensor, plan: Plan, seed: int = 0) -> Plan:
    """`plan`, with any state that it lacks described by the VLM, and then its objects too if it has none."""
    if plan.first_state and plan.last_state:
        return plan
    reply = vlm.ask((first, last), states_prompt(plan), STATES_SCHEMA, seed=seed, branch="state")
    return replace(
        plan,
        objects=plan.objects or tuple(dict.fromkeys(name.strip() for name in reply["objects"])),
        first_state=plan.first_state or reply["first_state"],
        last_state=plan.last_state or reply["last_state"],
    )


def states_prompt(plan: Plan) -> str:
    return (
        f"{_setting(plan)}\n"
        "Compare the two pictures, and reply in English, as JSON.\n"
        '- "objects": the objects that the action moves or changes. Name only those that you can see in at '
        "least one picture, even if the action mentions others, and leave out the background.\n"
        '- "first_state": one short sentence on where those objects are and how they look in Picture 1.\n'
        '- "last_state": one short sentence on where they are and how they look in Picture 2.'
    )


def steps_prompt(plan: Plan, steps: int = 0) -> str:
    count = f"exactly {steps}" if steps else f"as few as the action needs, from 1 to {USUAL_STEPS}"
    return (
        f"{_setting(plan)}\n"
        f"Objects: {', '.join(plan.objects)}\n"
        f"In Picture 1: {plan.first_state}\nIn Picture 2: {plan.last_state}\n"
        f"Write the steps that lead from Picture 1 to Picture 2, in order. Number of steps: {count}.\n"
        "- Each step is one visible movement, in a short present-tense sentence that names what moves. "
        "No step repeats another.\n"
        "- Use only these objects, and the hand or tool that moves them.\n"
        "- Leave out what is already done in Picture 1. Stop at Picture 2, even if the action is unfinished "
        "there: nothing that would come after it is a step.\n"
        "- Give each step the percent of the video that it takes, adding up to 100. Steps rarely take equal "
        "time: a long or careful movement takes more than a grasp or a release.\n"
        'Reply in English, as JSON with the key "steps": a list of entries with "text" and "percent".'
    )


def states_reply(plan: Plan) -> dict[str, Any]:
    """The answer to `states_prompt` that would have given `plan`."""
    return {"objects": list(plan.objects), "first_state": plan.first_state, "last_state": plan.last_state}


def steps_reply(plan: Plan) -> dict[str, Any]:
    """The answer to `steps_prompt` that would have given `plan`, but for its gaps and overlaps."""
    total = sum(step.end - step.start for step in plan.steps)
    shares = (max(1, round(100 * (step.end - step.start) / total)) for step in plan.steps)
    steps = zip(plan.steps, shares, strict=True)
    return {"steps": [{"text": step.text, "percent": share} for step, share in steps]}


def steps_schema(steps: int = 0) -> Schema:
    step = _record(text=_phrase(160), percent={"type": "integer", "minimum": 1, "maximum": 100})
    return _record(steps=_list(step, steps or 1, steps or USUAL_STEPS))


def _draft(instruction: str) -> Plan:
    return Plan((Step("the action", 0, 1),), instruction)


def _setting(plan: Plan) -> str:
    action = f"The action: {plan.instruction}" if plan.instruction else "Infer the action from what changes."
    return f"Picture 1 is the first frame of a short video, and Picture 2 is its last frame.\n{action}"


def _phrase(longest: int) -> Schema:
    """Never blank, and bounded, so that any model's reply ends."""
    return {"type": "string", "pattern": rf'^[A-Za-z0-9][^"\\\x00-\x1f\x7f-\x9f]{{0,{longest - 1}}}$'}


def _list(item: Schema, fewest: int, most: int) -> Schema:
    return {"type": "array", "items": item, "minItems": fewest, "maxItems": most}


def _record(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


STATES_SCHEMA = _record(objects=_list(_phrase(40), 1, 4), first_state=_phrase(200), last_state=_phrase(200))
