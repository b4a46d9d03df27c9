"""What the planner, the judge and the curator need of a vision-language model."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

from torch import Tensor

Schema = dict[str, Any]
BranchName = Literal["state", "transition"]

MAX_TOKENS = 4096
"""Of one reply."""
TEMPERATURE = 0.8
"""For any seed but 0."""


class Vlm(Protocol):
    @property
    def name(self) -> str:
        """What to record as the author of its replies."""

    def ask(
        self,
        images: Sequence[Tensor],
        prompt: str,
        schema: Schema,
        *,
        seed: int = 0,
        branch: BranchName | None = None,
    ) -> Any:
        """A reply that is valid under the JSON `schema`, parsed.

        Each image is (H, W, 3) in [0, 1], and `prompt` can call them Picture 1, Picture 2 and so on.
        Seed 0 is greedy, and any other samples. `branch` is the half of TransitionVLM that answers, where one
        is loaded; with none, the plain model does.
        """


def user_turn(images: Sequence[dict[str, Any]], prompt: str) -> dict[str, Any]:
    """A chat message of numbered image parts and then the prompt. The numbering is Qwen's own."""
    content = []
    for number, image in enumerate(images, 1):
        content += [{"type": "text", "text": f"Picture {number}: "}, image]
    return {"role": "user", "content": [*content, {"type": "text", "text": prompt}]}
