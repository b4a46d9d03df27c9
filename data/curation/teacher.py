"""A clip's labels, from a VLM that sees what the planner never does: the whole clip, and boxes."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ...clips.fit import Size, resize, size_of
from ...models.egoin.plan import MAX_OBJECTS, Plan, Step
from ...models.egoin.planner import STATES_SCHEMA, USUAL_STEPS
from ...models.egoin.vlm import Vlm
from ..manifest import Clip
from .grounding import Units, colour_of, locate, outlined, record

GLANCE = 448
"""The longest side of each frame where the whole clip is shown, which keeps 16 within 4,200 tokens."""
_OBJECTS, _SENTENCE = (STATES_SCHEMA["properties"][key] for key in ("objects", "first_state"))


def teach(vlm: Vlm, clip: Clip, frames: Tensor, units: Units) -> Clip:
    """`clip` with the plan and boxes that it lacks. `frames` is (T, H, W, 3), evenly from start to end."""
    glances = list(resize(frames, within(size_of(frames), GLANCE)))
    names = [*(clip.plan.objects if clip.plan else ()), *(b.name for b in clip.first_boxes + clip.last_boxes)]
    instruction = clip.plan.instruction if clip.plan else ""
    if not (clip.plan and names):
        instruction, seen = _action(vlm, glances, instruction or clip.caption)
        names = names or seen
    names = list(dict.fromkeys(name.strip() for name in names))[:MAX_OBJECTS]

    for field, frame in (("first_boxes", frames[0]), ("last_boxes", frames[-1])):
        if not getattr(clip, field):
            clip = _signed(clip, vlm, **{field: locate(vlm, frame, names, units)})
    if clip.plan:
        return clip

    # An object that is found in neither end frame is taken to be invented.
    boxed = {box.name.strip() for box in clip.first_boxes + clip.last_boxes}
    objects = tuple(name for name in names if name in boxed) or tuple(names)
    first, last = _states(vlm, clip, frames, instruction, objects)
    plan = Plan(_steps(vlm, glances, instruction, objects), instruction, objects, first, last)
    ends = {"first_caption": plan.first_state, "last_caption": plan.last_state}
    clip = _signed(clip, vlm, **{field: text for field, text in ends.items() if not getattr(clip, field)})
    clip = replace(clip, original_caption=clip.original_caption or clip.caption)
    return _signed(clip, vlm, plan=plan, caption=plan.instruction)


def answers(vlm: Vlm) -> None:
    """Raises if the VLM can't answer even the easiest question, which shows that no clip is at fault."""
    schema = record(shade={"type": "string", "enum": ["black", "white"]})
    vlm.ask([torch.ones(56, 56, 3)], 'Is it black or white? Reply as JSON with the key "shade".', schema)


def within(size: Size, longest: int) -> Size:
    """`size` scaled so that its longer side is `longest`."""
    width, height = (max(1, round(side * longest / max(size))) for side in size)
    return width, height


def _signed(clip: Clip, vlm: Vlm, **labels: object) -> Clip:
    authors = {**clip.labelled_by, **dict.fromkeys(labels, vlm.name)}
    return replace(clip, labelled_by=authors, **labels)  # type: ignore[arg-type]


def _action(vlm: Vlm, frames: Sequence[Tensor], caption: str) -> tuple[str, list[str]]:
    hint = f"They were cut from a longer video, and may show only part of its caption: {caption}\n"
    prompt = (
        f"{_setting(frames)}{hint if caption else ''}"
        "Write one short instruction for the action that they show, such as: put the box in the microwave. "
        "Leave out whatever happens before the first picture or after the last. Then list the objects that "
        "the action moves or changes. Leave out hands, robot arms and the background.\n"
        'Reply in English, as JSON with the keys "instruction" and "objects".'
    )
    reply = vlm.ask(frames, prompt, record(instruction=_SENTENCE, objects=_OBJECTS))
    return reply["instruction"], reply["objects"]


def _states(vlm: Vlm, clip: Clip, frames: Tensor, instruction: str, objects: Sequence[str]) -> tuple[str, str]:
    drawn = list(dict.fromkeys(box.name for box in clip.first_boxes + clip.last_boxes))
    key = "; ".join(f"{name} ({colour_of(name, drawn)} outline)" for name in drawn) or "; ".join(objects)
    prompt = (
        "Picture 1 is the first frame of a short video, and Picture 2 is its last frame.\n"
        f"The action: {instruction}\nIts objects: {key}\n"
        "Describe how these objects look and where they are in each picture, in one short sentence each. "
        "Leave out the background. Any outlines are only guides: never mention them or their colours.\n"
        'Reply in English, as JSON with the keys "first_state" (Picture 1) and "last_state" (Picture 2).'
    )
    ends = [outlined(frames[0], clip.first_boxes, drawn), outlined(frames[-1], clip.last_boxes, drawn)]
    reply = vlm.ask(ends, prompt, record(first_state=_SENTENCE, last_state=_SENTENCE))
    return reply["first_state"], reply["last_state"]


def _steps(vlm: Vlm, frames: Sequence[Tensor], instruction: str, objects: Sequence[str]) -> tuple[Step, ...]:
    prompt = (
        f"{_setting(frames)}The action: {instruction}\nIts objects: {'; '.join(objects)}\n"
        f"Write the steps that you see, in order: as few as the action needs, from 1 to {USUAL_STEPS}. "
        "Each is one visible movement, in a short present-tense sentence naming what moves. "
        "Give the numbers of the pictures in which it begins and ends. Steps rarely take equal time.\n"
        'Reply in English, as JSON with the key "steps": a list of objects with the keys "text", '
        '"first_picture" and "last_picture".'
    )
    number = {"type": "integer", "minimum": 1, "maximum": len(frames)}
    entry = record(text=_SENTENCE, first_picture=number, last_picture=number)
    schema = record(steps={"type": "array", "items": entry, "minItems": 1, "maxItems": USUAL_STEPS})
    steps, gaps = [], len(frames) - 1
    for step in vlm.ask(frames, prompt, schema)["steps"]:
        # Both pictures belong to the step, so it reaches half a frame beyond each, as in a typed plan.
        first, last = sorted((step["first_picture"] - 1, step["last_picture"] - 1))
        start, end = max(first - 0.5, 0) / gaps, min(last + 0.5, gaps) / gaps
        steps.append(Step(step["text"], round(start, 4), round(end, 4)))
    return tuple(sorted(dict.fromkeys(steps), key=lambda step: step.start))


def _setting(frames: Sequence[Tensor]) -> str:
    return f"These {len(frames)} pictures are the frames of a short video, in order and evenly spaced.\n"
