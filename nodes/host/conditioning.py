"""Our conditions as ComfyUI's CONDITIONING: the text tokens in its tensor, and the rest under one key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from ...errors import InbetweenError
from ...models.diffusion.backbone import Patch
from ...models.diffusion.conditions import Condition, Text

KEY = "inbetween"
PATCHES = "inbetween_patches"
"""In a MODEL's transformer options: the patches that its passes run under."""
Conditioning = list[list[Any]]


@dataclass(frozen=True, eq=False)
class Pass:
    """What one of the sampler's calls to the model is made with."""

    condition: Condition
    patches: Sequence[Patch] = ()
    backwards: bool = False

    def with_tokens(self, tokens: Tensor) -> Condition:
        """The condition under the tensor that arrived with it, which stock nodes may have changed."""
        text = replace(self.condition.text, tokens=text_of(tokens).tokens)
        if text.lengths and sum(text.lengths) != text.tokens.shape[2]:
            raise InbetweenError("A node changed the length of a plan's text. Put it before the plan's encoder.")
        return replace(self.condition, text=text)


def text_of(tokens: Tensor) -> Text:
    """From the host's (B, L, D), or our (B, T, L, D)."""
    return Text(tokens if tokens.ndim == 4 else tokens[:, None])


def plain_text(conditioning: Conditioning, name: str) -> Text:
    if len(conditioning) != 1:
        raise InbetweenError(f"`{name}` holds {len(conditioning)} prompts. Connect one CLIP Text Encode.")
    if hasattr(conditioning[0][1].get("control"), "laid"):
        raise InbetweenError(f"`{name}` already changes by frame. Connect a CLIP Text Encode.")
    return text_of(conditioning[0][0])


def entry(condition: Condition, options: dict[str, Any]) -> list[Any]:
    return [condition.text.tokens.squeeze(1), {**options, KEY: Pass(condition)}]


def pass_of(options: dict[str, Any]) -> Pass:
    if KEY not in options:
        raise InbetweenError(
            "The conditioning has no first and last frames. Pass both prompts through Clip Conditioning."
        )
    return options[KEY]


def with_text(conditioning: Conditioning, text: Text) -> Conditioning:
    return [entry(replace(pass_of(options).condition, text=text), options) for _, options in conditioning]
