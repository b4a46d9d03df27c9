"""The node that tells our own sampling how to run a Wan."""

from typing import Any

from comfy_api.latest import io

from ..errors import InbetweenError
from ..presets import MAX_FRAMES, MAX_STEPS
from .host.conditioning import Conditioning
from .wan.backbone import SETUP, Setup
from .wan.model import STRIDE, require_wan


class InbetweenWanSettings(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenWanSettings",
            display_name="Wan Settings",
            category="Inbetween/load",
            description="Join Wan's experts and its sampling settings in one MODEL, for the nodes that sample by "
            "themselves: Inbetween, Keyframe Clip, Join Videos and DDIM Inversion. Stock samplers see only the first "
            "expert. The defaults suit the four-step LoRAs.",
            inputs=[
                io.Model.Input("model", tooltip="Wan 2.1, or Wan 2.2's high-noise expert, with its LoRAs and shift."),
                io.Int.Input(
                    "steps",
                    default=4,
                    min=1,
                    max=MAX_STEPS,
                    tooltip="The sampling steps of both experts together: 4 with the four-step LoRAs, and 20 without.",
                ),
                io.Int.Input(
                    "switch_step",
                    default=2,
                    min=0,
                    max=MAX_STEPS,
                    tooltip="How many of the steps the high-noise expert takes, if there are two experts.",
                ),
                io.Float.Input("cfg", default=1, min=0, max=30, step=0.1, tooltip="4 without the four-step LoRAs."),
                io.Int.Input(
                    "window",
                    default=Setup.frames,
                    min=2 * STRIDE + 1,
                    max=MAX_FRAMES - STRIDE + 1,
                    step=STRIDE,
                    advanced=True,
                    tooltip="The most frames that one pass makes. Longer segments are made coarse to fine.",
                ),
                io.Model.Input("low_noise_model", optional=True, tooltip="Wan 2.2's second expert, likewise."),
                io.Conditioning.Input("negative", optional=True, tooltip="What to avoid, when cfg is not 1."),
            ],
            outputs=[io.Model.Output(tooltip="The model, carrying the rest.")],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        steps: int,
        switch_step: int,
        cfg: float,
        window: int,
        low_noise_model: Any = None,
        negative: Conditioning | None = None,
    ) -> io.NodeOutput:
        for expert in filter(None, (model, low_noise_model)):
            require_wan(expert.model, "Wan Settings")
        if low_noise_model is not None and switch_step >= steps:
            raise InbetweenError(f"The low-noise expert would take no step. Give a switch_step below {steps}.")
        clone = model.clone()
        clone.set_attachments(SETUP, Setup(steps, switch_step, cfg, window, low_noise_model, negative))
        return io.NodeOutput(clone)


NODES = [InbetweenWanSettings]
