"""Tasks and presets: which stages run, and with what values. Nothing here imports torch."""

from dataclasses import dataclass, replace

from .errors import InbetweenError
from .models.defaults import FPS, LORA_RATE, LORA_STEPS, STILL_FRAMES

VTG_TASKS = ("morph", "blend", "motion", "scene")
TASKS = ("plain", *VTG_TASKS, "action")
FRAMES = 16
MAX_FRAMES = 256
"""Of one pass through the model."""
MAX_SEGMENT = 1000
"""The frames from one keyframe to the next."""
MAX_LENGTH = 10_000
MAX_KEYFRAMES = 256
FITS = ("crop", "pad", "stretch")
PACINGS = ("even", "ease-in", "ease-out", "ease-in-out", "off")
MOTION_RANGE = (0.2, 2.5)
MAX_STEPS = 1000
MAX_SEED = 2**64 - 1


@dataclass(frozen=True)
class Settings:
    """A stage is off when its value is 0 or false. The defaults are the backbone alone, as published."""

    steps: int = 50
    eta: float = 1.0
    guidance: float | None = None
    """None is the checkpoint's own."""
    rescale: float = 0.7
    fps: int = FPS
    inversion_steps: int = 0
    noise_strength: float = 1.0
    injection: float = 0.2
    lora_steps: int = 0
    lora_rate: float = LORA_RATE
    still_frames: int = STILL_FRAMES
    text_slerp: bool = False
    backward_share: float = 0.0
    guided_share: float = 1.0
    fused_share: float = 1.0
    """The shares of the steps, from the first, that get guidance and the backward pass."""
    softness: float | None = None
    mixing: str | None = None
    """Of a plan. None is the default, or what a trained module records."""


_PAPER_VTG = Settings(eta=0, inversion_steps=50, lora_steps=LORA_STEPS, text_slerp=True, backward_share=0.5)
PRESETS = {  # for the backbone alone, and for VTG's tasks
    "fast": (
        Settings(steps=12, guided_share=0.85),
        replace(
            _PAPER_VTG, steps=12, inversion_steps=10, injection=0, lora_steps=40, guided_share=0.85, fused_share=0.65
        ),
    ),
    "paper": (Settings(), _PAPER_VTG),
}


def settings_for(task: str = "plain", preset: str = "fast", **changes: object) -> Settings:
    """Changes that are None are left out."""
    if task not in TASKS or preset not in PRESETS:
        raise InbetweenError(f"Choose a task from {', '.join(TASKS)} and a preset from {', '.join(PRESETS)}.")
    given = {name: value for name, value in changes.items() if value is not None}
    return replace(PRESETS[preset][task in VTG_TASKS], **given)  # type: ignore[arg-type]
