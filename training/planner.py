"""TransitionVLM's objective: each branch learns the reply that would have given a clip's plan."""

import json
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..data.manifest import Clip
from ..errors import InbetweenError
from ..models.dynamicrafter.backbone import RECOMPUTE_FROM
from ..models.egoin import planner
from ..models.egoin.local_vlm import LocalVlm
from ..models.egoin.transition_vlm import TransitionVlm
from .cache import usable
from .examples import ends_of, in_epochs, plan_of
from .loop import Example, Objective, Recipe, Run

EPOCHS = 4
ADAPTER_SHARE = 0.2
"""Of the LoRAs' learning rate, as in the paper's 1e-5 and 5e-5."""


class Planning(Objective):
    one_at_a_time = True

    def __init__(self, vlm: LocalVlm, clips: Sequence[Clip], seed: int, rank: int, alpha: float) -> None:
        super().__init__()
        self.vlm, self.seed = vlm, seed
        self.lessons = [(clip, branch) for clip in clips for branch in ("state", "transition")]
        self.tuning = vlm.tuning = TransitionVlm(vlm.model, rank, alpha)

    def example(self, number: int, random: Random) -> Example:
        clip, branch = in_epochs(self.lessons, number, self.seed)
        plan = replace(plan_of(clip), instruction=plan_of(clip).instruction or clip.caption)
        prompt, reply = planner.states_prompt(plan), planner.states_reply(plan)
        if branch == "transition":
            plan = replace(plan, steps=tuple(sorted(plan.steps, key=lambda step: (step.start, step.end))))
            prompt, reply = planner.steps_prompt(plan), planner.steps_reply(plan)
        tokens = [
            *self.vlm.tokenize(json.dumps(reply, ensure_ascii=False))[0],
            self.vlm.processor.tokenizer.eos_token_id,
        ]
        return {"branch": branch, "inputs": self.vlm.inputs(ends_of(clip), prompt, tokens), "length": len(tokens)}

    def during(self, batch: Example) -> AbstractContextManager[Any]:
        return self.vlm.branch(batch["branch"])

    def forward(self, batch: Example) -> dict[str, Tensor]:
        inputs, length = batch["inputs"], batch["length"]
        logits = self.vlm.model(**inputs, use_cache=False, logits_to_keep=length + 1).logits
        return {batch["branch"]: F.cross_entropy(logits[0, :-1].float(), inputs["input_ids"][0, -length:])}

    def optimizers(self, rate: float) -> Sequence[torch.optim.Optimizer]:
        named = dict(self.tuning.named_parameters())
        adapters = [named.pop(name) for name in list(named) if ".adapter." in name]
        groups: list[dict[str, Any]] = [{"params": adapters, "lr": ADAPTER_SHARE * rate}, {"params": [*named.values()]}]
        return [torch.optim.AdamW(groups, rate)]


def _check(clip: Clip) -> None:
    plan = plan_of(clip)
    if not (plan.objects and plan.first_state and plan.last_state):
        raise InbetweenError("Its plan lacks the objects or a state. `inbetween curate` writes them.")
    ends_of(clip)


def train_planner(vlm: LocalVlm, clips: Sequence[Clip], recipe: Recipe, run: Run, rank: int, alpha: float) -> Path:
    """A recipe of 0 steps runs the paper's four epochs."""
    clips = usable(run, "Checking", clips, _check)
    torch.manual_seed(recipe.seed)
    objective, path = Planning(vlm, clips, recipe.seed, rank, alpha), run.folder / "planner.safetensors"
    recipe = replace(recipe, steps=recipe.steps or math.ceil(EPOCHS * len(objective.lessons) / recipe.batch))
    if vlm.model.num_parameters() > RECOMPUTE_FROM:
        # transformers' own switch for this has no name that lasts from version 4 to version 6.
        for layer in vlm.model.model.language_model.layers:
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)

    def on_save(step: int) -> None:
        weights = objective.tuning.weights(vlm.base)
        replace(weights, settings=run.about | asdict(recipe) | {"steps_done": step} | weights.settings).save(path)

    run.train("planner", objective, recipe, on_save)
    return path
