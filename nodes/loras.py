"""Nodes that fit, save, load and blend endpoint LoRAs."""

import math
import re
from typing import Any

import torch
from comfy_api.latest import io

from ..errors import InbetweenError
from ..models.vtg.blend import LoraBlend
from ..models.vtg.endpoint import Endpoint
from ..models.vtg.lora import KIND, Fitting, fit_lora
from ..models.weights_file import Weights
from .folders import model_file, names, output_file, stamp
from .host.backbone import HostBackbone
from .noise import CATEGORY, FAST
from .progress import track
from .sockets import EndpointSocket, LoraSocket, model_input, still_frames_input


class InbetweenEndpointLoraTrainer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenEndpointLoraTrainer",
            display_name="Endpoint LoRA Trainer",
            category=CATEGORY,
            description="Fit a LoRA that teaches the model what one endpoint looks like.",
            inputs=[
                model_input(),
                EndpointSocket.Input("endpoint", tooltip="The end to learn, from Encode Endpoint."),
                io.Int.Input("steps", default=FAST.lora_steps, min=1, max=10_000, tooltip="The paper's is 200."),
                io.Int.Input("rank", default=Fitting.rank, min=1, max=256, advanced=True, tooltip="The LoRA's size."),
                io.Float.Input(
                    "learning_rate",
                    default=FAST.lora_rate,
                    min=1e-6,
                    max=0.1,
                    step=1e-5,
                    round=False,
                    advanced=True,
                    tooltip="Of AdamW.",
                ),
                still_frames_input(),
            ],
            outputs=[LoraSocket.Output("lora", tooltip="For LoRA Blender, DDIM Inversion or Save Endpoint LoRA.")],
        )

    @classmethod
    def execute(
        cls, model: Any, endpoint: Endpoint, steps: int, rank: int, learning_rate: float, still_frames: int
    ) -> io.NodeOutput:
        fitting = Fitting(steps, rank, learning_rate, still_frames)
        return io.NodeOutput(fit_lora(HostBackbone(model), endpoint, fitting, track))


class InbetweenSaveLora(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenSaveLora",
            display_name="Save Endpoint LoRA",
            category=CATEGORY,
            description="Save a LoRA as safetensors in the output folder.",
            inputs=[
                LoraSocket.Input("lora", tooltip="From Endpoint LoRA Trainer."),
                io.String.Input(
                    "filename_prefix",
                    default="loras/endpoint",
                    tooltip="The start of the file's name. The LoRA loaders list what is saved under loras/.",
                ),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, lora: Weights, filename_prefix: str) -> io.NodeOutput:
        lora.save(output_file(filename_prefix, ".safetensors"))
        return io.NodeOutput()


class InbetweenLoadLora(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenLoadLora",
            display_name="Load Endpoint LoRA",
            category=CATEGORY,
            description="Load a LoRA from Save Endpoint LoRA, in place of fitting it again.",
            inputs=[io.Combo.Input("lora", options=names("loras"), tooltip="In models/loras or output/loras.")],
            outputs=[LoraSocket.Output("lora", tooltip="For LoRA Blender or DDIM Inversion.")],
        )

    @classmethod
    def fingerprint_inputs(cls, lora: str | None = None) -> str:
        return stamp(model_file("loras", lora)) if lora else ""

    @classmethod
    def execute(cls, lora: str) -> io.NodeOutput:
        return io.NodeOutput(Weights.load(model_file("loras", lora), KIND))


def parse_shares(text: str) -> list[float]:
    try:
        shares = [float(word) for word in re.split(r"\s*,\s+|\s+", text.strip(" \r\n\t[],"))]
    except ValueError:
        shares = [math.nan]
    if not all(0 <= share <= 1 for share in shares):
        raise InbetweenError(
            f"The weights {text[:60]!r} can't be read. Give numbers from 0 to 1, with a point for decimals "
            "and a space between them, such as: 0 0.5 1"
        )
    return shares


class InbetweenLoraBlender(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenLoraBlender",
            display_name="LoRA Blender",
            category=CATEGORY,
            description="Mix two LoRAs' changes to the model, with one weight for the clip or one per frame.",
            inputs=[
                model_input(),
                LoraSocket.Input("first", tooltip="The first frame's LoRA."),
                LoraSocket.Input("last", tooltip="The last frame's LoRA."),
                io.String.Input(
                    "weights",
                    default="0 1",
                    tooltip="The share of the last LoRA. One number serves the whole clip. More are spread evenly "
                    "over the frames: `0 1` is a ramp, and 16 numbers set each of 16 frames.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="The model under the blend, for any sampler.")],
        )

    @classmethod
    def execute(cls, model: Any, first: Weights, last: Weights, weights: str) -> io.NodeOutput:
        backbone = HostBackbone(model)
        for lora in (first, last):
            lora.require_base(backbone.profile.identity)
        return io.NodeOutput(backbone.patched(LoraBlend.between(first, last, torch.tensor(parse_shares(weights)))))


NODES = [InbetweenEndpointLoraTrainer, InbetweenSaveLora, InbetweenLoadLora, InbetweenLoraBlender]
