"""Per-frame text as Wan's CONDITIONING.

The tensor holds the texts end to end, and the entry's control lays them over the frames. The host hands a
control the options of each pass that it takes part in. So the text works with either expert and any sampler,
needs no patched model, and is never batched with the negative prompt.
"""

from collections.abc import Callable, Sequence
from typing import Any

import comfy.controlnet
import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import InbetweenError
from ...models.diffusion.conditions import Text, per_latent
from ...models.egoin.frame_text import Mixing, mix_steps
from ...models.egoin.frame_weights import frame_weights
from ...models.egoin.plan import Plan
from ...models.vtg.slerp import slerp_text
from ..host.conditioning import Conditioning
from .model import STRIDE, pixel_frames, require_wan
from .per_frame import TEXT, install

Lay = Callable[[list[Text], int], Text]
"""Per-frame text, from the plain texts and the number of latent frames."""


class FrameText(comfy.controlnet.ControlBase):
    def __init__(self, lengths: Sequence[int], lay: Lay) -> None:
        super().__init__()
        self.lengths, self.lay = lengths, lay

    def pre_run(self, model: Any, percent_to_timestep_function: Any) -> None:
        remedy = "On DynamiCrafter, put Text Slerp after Clip Conditioning."
        require_wan(model, "This per-frame text", remedy)
        super().pre_run(model, percent_to_timestep_function)

    def get_control(self, x: Tensor, sigma: Tensor, conds: Any, batched: int, options: dict[str, Any]) -> Any:
        options[TEXT] = self.laid
        install(options)
        previous = self.previous_controlnet
        return None if previous is None else previous.get_control(x, sigma, conds, batched, options)

    def laid(self, context: Tensor, frames: int) -> Text:
        if context.shape[1] != sum(self.lengths):
            raise InbetweenError(
                "A node changed the length of per-frame text. Put that node before Frame Condition Encoder or "
                "Text Slerp."
            )
        return self.lay([Text(part[:, None]) for part in context.split([*self.lengths], 1)], frames)

    def copy(self) -> "FrameText":
        twin = FrameText(self.lengths, self.lay)
        self.copy_to(twin)
        return twin

    def deepclone_multigpu(self, load_device: torch.device, autoregister: bool = False) -> "FrameText":
        twin = self.copy()
        if autoregister:
            self.multigpu_clones[load_device] = twin
        return twin


def _others(control: Any) -> Any:
    """The chain of controls without per-frame text."""
    if control is None:
        return None
    rest = _others(control.previous_controlnet)
    return rest if isinstance(control, FrameText) else control.copy().set_previous_controlnet(rest)


def with_texts(conditioning: Conditioning, texts: list[Text], lay: Lay) -> Conditioning:
    """The conditioning with its text replaced, and its images kept. One text is an ordinary prompt."""
    parts = [text.tokens.flatten(1, 2) for text in texts]
    if len({part.shape[::2] for part in parts}) > 1:
        raise InbetweenError("The captions come from different text encoders. Encode both with the model's.")
    entries = []
    for _, options in conditioning:
        control = _others(options.get("control"))
        if len(texts) > 1 or texts[0].frames > 1:
            control = FrameText([part.shape[1] for part in parts], lay).set_previous_controlnet(control)
        kept = {key: value for key, value in options.items() if key not in ("control", "attention_mask")}
        entries.append([torch.cat(parts, 1), kept | ({} if control is None else {"control": control})])
    return entries


def _padded(texts: list[Text]) -> list[Text]:
    """Wan's text encoder pads with zeros, up to 512 tokens. This goes on to the longest of the texts."""
    longest = max(text.tokens.shape[2] for text in texts)
    return [Text(F.pad(text.tokens, (0, 0, 0, longest - text.tokens.shape[2]))) for text in texts]


def with_plan(positive: Conditioning, plan: Plan, steps: list[Text], softness: float, mixing: Mixing) -> Conditioning:
    def lay(texts: list[Text], frames: int) -> Text:
        weights = per_latent(frame_weights(plan, pixel_frames(frames), softness), STRIDE)
        return mix_steps(_padded(texts) if mixing == "embedding" else texts, weights, mixing)

    return with_texts(positive, steps, lay)


def with_slerp(positive: Conditioning, first: Text, last: Text, span: tuple[float, float]) -> Conditioning:
    def lay(texts: list[Text], frames: int) -> Text:
        a, b = _padded(texts)
        return slerp_text(a, b, pixel_frames(frames), span, STRIDE)

    return with_texts(positive, [first, last], lay)
