"""A plan's per-frame text, by the training-free mix or through a trained module."""

from ...errors import InbetweenError, finite
from ..diffusion.conditions import Picture, Text
from ..weights_file import Weights
from .frame_text import Mixing, mix_steps
from .frame_weights import frame_weights
from .plan import Plan
from .plan_features import PlanFeatures
from .transition_conditioning import TransitionConditioning


def plan_text(
    plan: Plan,
    steps: list[Text],
    ends: tuple[Picture, Picture],
    frames: int,
    softness: float,
    mixing: Mixing,
    trained: Weights | None = None,
    features: PlanFeatures | None = None,
) -> Text:
    """`steps` are the plan's steps, encoded. A trained module has its own softness and mixing."""
    if trained is None:
        return mix_steps(steps, frame_weights(plan, frames, softness), mixing)
    if features is None:
        raise InbetweenError(
            "A trained conditioning module reads the plan through the VLM. Connect `features`, from "
            "Transition Planner or Plan Features, with a local VLM."
        )
    text = TransitionConditioning.from_weights(trained)(
        plan, steps, features, ends[0].features, ends[1].features, frames
    )
    finite(text.tokens, "The conditioning module")
    return text
