"""TC-Bench's judge (Feng et al. 2024): a VLM sees an assertion's frames, and answers yes or no."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..models.egoin.vlm import Vlm
from .cases import ASSERTION_FRAMES, Assertion

SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "string", "enum": ["yes", "no"]}},
    "required": ["answer"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Judge:
    vlm: Vlm

    def __call__(self, clip: Tensor, assertion: Assertion) -> bool:
        stride = (len(clip) - 1) / (ASSERTION_FRAMES - 1)
        images = [clip[round((frame - 1) * stride)] for frame in assertion.frames]
        key = " ".join(f"Picture {n} is Frame {frame}." for n, frame in enumerate(assertion.frames, 1))
        prompt = (
            f"These pictures come from one video of {ASSERTION_FRAMES} frames. {key}\n{assertion.question}\n"
            'Judge only by what the pictures show. Reply {"answer": "yes"} or {"answer": "no"}.'
        )
        return self.vlm.ask(images, prompt, SCHEMA)["answer"] == "yes"

    def check(self) -> None:
        """Raises if it can't answer, so that it costs TCR alone and not every case."""
        self(torch.zeros(2, 64, 64, 3), Assertion("Is the picture black?", (1,)))
