"""A plan's features: the VLM reads the plan as though it were its own reply, and its hidden states are kept.

The planner's own plans go the same way, so a plan has the same features generated, typed or loaded.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import finite
from .local_vlm import LocalVlm
from .plan import Plan
from .plan_features import STEP_TOKENS, PlanFeatures
from .planner import states_prompt, states_reply, steps_prompt, steps_reply, with_states
from .vlm import BranchName


@torch.no_grad()
def plan_features(vlm: LocalVlm, first: Tensor, last: Tensor, plan: Plan) -> PlanFeatures:
    """For two (H, W, 3) images, with a row for each of `plan.steps`. The VLM fills in missing states."""
    plan, images = with_states(vlm, first, last, plan), (first, last)
    fields = [("first_state", plan.first_state), ("last_state", plan.last_state)]
    first_state, last_state = _read(vlm, "state", images, states_prompt(plan), states_reply(plan), fields)

    order = sorted(range(len(plan.steps)), key=lambda index: (plan.steps[index].start, plan.steps[index].end))
    told = replace(plan, steps=tuple(plan.steps[index] for index in order))
    fields = [("text", step.text) for step in told.steps]
    read = _read(vlm, "transition", images, steps_prompt(told), steps_reply(told), fields)
    steps = [read[order.index(index)][:STEP_TOKENS] for index in range(len(order))]
    padded = torch.stack([F.pad(step, (0, 0, 0, STEP_TOKENS - len(step))) for step in steps])
    mask = torch.arange(STEP_TOKENS) < torch.tensor([len(step) for step in steps])[:, None]
    return PlanFeatures(first_state, last_state, padded, mask.to(padded.device), vlm.reader)


def _read(
    vlm: LocalVlm,
    branch: BranchName,
    images: Sequence[Tensor],
    prompt: str,
    reply: dict[str, Any],
    fields: list[tuple[str, str]],
) -> list[Tensor]:
    """The (N, H) hidden states at the tokens of each field's value. `fields` are in `reply`'s order."""
    text = json.dumps(reply, ensure_ascii=False)
    tokens, offsets = vlm.tokenize(text)
    with vlm.branch(branch):
        output = vlm.model.model(**vlm.inputs(images, prompt, tokens), use_cache=False)
    hidden = finite(output.last_hidden_state[0, -len(tokens) :].float(), "The VLM")
    features, end = [], 0
    for key, value in fields:
        opening = f'"{key}": "'  # can't occur inside a value, where quotes are escaped
        start = text.index(opening, end) + len(opening)
        end = start + len(json.dumps(value, ensure_ascii=False)) - 2
        features.append(hidden[[left < end and right > start for left, right in offsets]])
    return features
