"""Our own sockets, and the inputs that several nodes share."""

from comfy_api.latest import io
from torch import Tensor

from ..clips.fit import flatten
from ..clips.write import FRAME_RATE
from ..errors import InbetweenError
from ..presets import FITS, FRAMES, MAX_FRAMES, MAX_SEED, MAX_SEGMENT, PACINGS, Settings

EndpointSocket = io.Custom("INBETWEEN_ENDPOINT")
InversionSocket = io.Custom("INBETWEEN_INVERSION")
LoraSocket = io.Custom("INBETWEEN_LORA")
PlanSocket = io.Custom("INBETWEEN_PLAN")
PlanFeaturesSocket = io.Custom("INBETWEEN_PLAN_FEATURES")


def model_input() -> io.Input:
    return io.Model.Input("model", tooltip="The model from Load DynamiCrafter.")


def seed_input(tooltip: str) -> io.Input:
    return io.Int.Input("seed", default=0, min=0, max=MAX_SEED, control_after_generate=True, tooltip=tooltip)


def frames_input(most: int = MAX_FRAMES) -> io.Input:
    tooltip = "The length, with both ends. The model was trained on 16."
    return io.Int.Input("frames", default=FRAMES, min=2, max=most, tooltip=tooltip)


def seconds_input() -> io.Input:
    tooltip = "The length in seconds, in place of `frames`. 0 goes by `frames`."
    return io.Float.Input("seconds", default=0, min=0, max=MAX_SEGMENT, step=0.1, optional=True, tooltip=tooltip)


def frame_rate_input() -> io.Input:
    tooltip = "Frames per second, which turns seconds into frames."
    return io.Float.Input("frame_rate", default=FRAME_RATE, min=1, max=240, step=0.01, optional=True, tooltip=tooltip)


def pacing_input() -> io.Input:
    tooltip = (
        "even gives each frame as much change as the next, an ease follows that curve, and off keeps the model's "
        "timing. A plan's steps keep their times under all of them."
    )
    return io.Combo.Input("pacing", options=list(PACINGS), optional=True, advanced=True, tooltip=tooltip)


def fit_input() -> io.Input:
    tooltip = "What becomes of a picture of another shape: crop its edges, pad it with black bars, or stretch it."
    return io.Combo.Input("fit", options=list(FITS), optional=True, advanced=True, tooltip=tooltip)


def still_frames_input() -> io.Input:
    tooltip = "The length of the still clip that shows the image to the model. Time grows in step with it."
    return io.Int.Input("still_frames", default=Settings.still_frames, min=4, max=16, advanced=True, tooltip=tooltip)


def side_input(name: str, tooltip: str, step: int = 1, advanced: bool = False) -> io.Input:
    return io.Int.Input(name, default=0, min=0, max=8192, step=step, advanced=advanced, tooltip=tooltip)


def size_or_none(width: int, height: int) -> tuple[int, int] | None:
    if bool(width) != bool(height):
        raise InbetweenError(f"The size is {width}x{height}. Give both the width and the height, or 0 for both.")
    return (width, height) if width else None


def one_image(images: Tensor, name: str) -> Tensor:
    """(1, H, W, 3)."""
    if len(images) != 1:
        raise InbetweenError(f"`{name}` is a batch of {len(images)} images. Pick one with Image From Batch.")
    return flatten(images.float())
