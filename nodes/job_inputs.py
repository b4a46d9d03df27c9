"""The inputs of the nodes that run the whole pipeline. A `Job` takes their values."""

from comfy_api.latest import io

from ..models.egoin.qwen_files import DEFAULT
from ..presets import MAX_STEPS, MOTION_RANGE, PRESETS, TASKS
from . import sockets


def model_inputs() -> list[io.Input]:
    return [
        io.Model.Input("model", tooltip="From Load DynamiCrafter, or a Wan through Wan Settings."),
        io.Clip.Input("clip", tooltip="The model's text encoder."),
        io.Vae.Input("vae", tooltip="The model's VAE."),
        io.ClipVision.Input("clip_vision", optional=True, tooltip="The model's image encoder. Wan 2.2 has none."),
    ]


def task_input() -> io.Input:
    tooltip = (
        "plain is the model alone. morph, blend, motion and scene run VTG's stages. action "
        f"follows a plan; with none connected, {DEFAULT} (17 GB) is downloaded once and writes one. On Wan, "
        "VTG's tasks fit no LoRAs and have no backward pass."
    )
    return io.Combo.Input("task", options=list(TASKS), tooltip=tooltip)


def preset_input() -> io.Input:
    return io.Combo.Input("preset", options=list(PRESETS), tooltip="paper is as published; fast takes fewer steps.")


def seed_input() -> io.Input:
    return sockets.seed_input("Another seed gives another clip.")


def size_inputs() -> list[io.Input]:
    tooltip = "The size of the result. With 0 for both sides, the first picture's."
    return [sockets.side_input(name, tooltip, advanced=True) for name in ("width", "height")]


def work_inputs() -> list[io.Input]:
    tooltip = "The size that the model works at. With 0 for both sides, its own area in the clip's shape."
    return [
        *(sockets.side_input(name, tooltip, step=8, advanced=True) for name in ("work_width", "work_height")),
        io.Int.Input(
            "steps", default=0, min=0, max=MAX_STEPS, advanced=True, tooltip="0 is the preset's, or Wan Settings'."
        ),
    ]


def raw_input() -> io.Input:
    tooltip = "Give the frames as the model made them, with no exact ends, colour repair or pacing."
    return io.Boolean.Input("raw", default=False, advanced=True, tooltip=tooltip)


def plan_inputs(tooltip: str) -> list[io.Input]:
    return [
        sockets.PlanSocket.Input("plan", optional=True, tooltip=tooltip),
        sockets.PlanFeaturesSocket.Input("features", optional=True, tooltip="The plan's, for a trained module."),
    ]


def motion_input() -> io.Input:
    low, high = MOTION_RANGE
    tooltip = "Higher asks the model for more motion between the ends. 1 is as published, and all that Wan takes."
    return io.Float.Input("motion", default=1, min=low, max=high, step=0.05, optional=True, tooltip=tooltip)


def loop_input() -> io.Input:
    tooltip = "Go on from the last image back to the first, which is not repeated."
    return io.Boolean.Input("loop", default=False, optional=True, tooltip=tooltip)
