"""Makes a tiny Qwen learn a few replies by heart, so that a test knows what it should say."""

import json

import torch
import torch.nn.functional as F

from comfyui_inbetween.models.egoin import planner
from comfyui_inbetween.models.egoin.plan import Plan, Step

RED, BLUE = (torch.tensor(colour).expand(56, 56, 3) for colour in ([1.0, 0, 0], [0.0, 0, 1]))
OPENING = Plan(
    (Step("a hand opens the door", 0, 0.3), Step("put the box in", 0.3, 1)),
    "move it",
    ("door",),
    "shut",
    "open",
)
CLOSING = Plan((Step("the door shuts", 0, 1),), "move it", ("box",), "open", "shut")
LESSONS = [((RED, BLUE), OPENING), ((BLUE, RED), CLOSING)]
"""One instruction for both, so that only the pictures and their order tell them apart."""


def teach(vlm, parameters, prompt=lambda text, schema: text):
    examples = []
    for images, plan in LESSONS:
        for branch, question, reply in (
            ("state", prompt(planner.states_prompt(plan), planner.STATES_SCHEMA), planner.states_reply(plan)),
            (
                "transition",
                prompt(planner.steps_prompt(plan), planner.steps_schema()),
                planner.steps_reply(plan),
            ),
        ):
            tokens = [*vlm.tokenize(json.dumps(reply))[0], vlm.processor.tokenizer.eos_token_id]
            examples.append((branch, vlm.inputs(images, question, tokens), torch.tensor(tokens)))
    optimizer = torch.optim.Adam(parameters, 3e-3, betas=(0.8, 0.95))
    for _ in range(1000):
        optimizer.zero_grad()
        worst = 0
        for branch, inputs, tokens in examples:
            with vlm.branch(branch):
                logits = vlm.model(**inputs, use_cache=False, logits_to_keep=len(tokens) + 1).logits
            losses = F.cross_entropy(logits[0, :-1], tokens, reduction="none")
            losses.mean().backward()
            worst = max(worst, losses.max().item())
        if worst < 0.1:
            return
        optimizer.step()
    raise AssertionError("the replies were not learnt")
