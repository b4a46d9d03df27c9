"""Nodes that fit, save, load and blend endpoint LoRAs."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from comfy_api.latest import io
from safetensors import SafetensorError, safe_open

from ..errors import InbetweenError
from ..files import stamp
from ..models.vtg.blend import UP
from ..models.vtg.endpoint import Endpoint
from ..models.vtg.lora import KIND, Fitting, fit_lora
from ..models.weights_file import Weights
from .backbones import backbone_of
from .folders import NONE, model_file, names, output_file
from .host.backbone import HostBackbone
from .noise import CATEGORY, FAST
from .progress import track
from .sockets import EndpointSocket, LoraSocket, model_input, still_frames_input
from .wan.loras import read_lora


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
                io.Int.Input(
                    "steps",
                    default=FAST.lora_steps,
                    min=1,
                    max=10_000,
                    tooltip="More learn the picture more closely, and take longer. The paper's is 200.",
                ),
                io.Int.Input("rank", default=Fitting.rank, min=1, max=256, advanced=True, tooltip="The LoRA's size."),
                io.Float.Input(
                    "learning_rate",
                    default=FAST.lora_rate,
                    min=1e-6,
                    max=0.1,
                    step=1e-5,
                    round=False,
                    advanced=True,
                    tooltip="The size of each training step. Too high a rate damages the clip.",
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
        remedy = "Fitting is not available on other models. On Wan, blend LoRAs that you already have."
        return io.NodeOutput(fit_lora(HostBackbone(model, remedy), endpoint, fitting, track))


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
    def execute(cls, lora: Weights | None, filename_prefix: str) -> io.NodeOutput:
        if lora is None or lora.kind != KIND:
            raise InbetweenError("Only a fitted LoRA can be saved. Connect Endpoint LoRA Trainer.")
        lora.save(output_file(filename_prefix, ".safetensors"))
        return io.NodeOutput()


class InbetweenLoadLora(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenLoadLora",
            display_name="Load Endpoint LoRA",
            category=CATEGORY,
            description="Load a LoRA from Save Endpoint LoRA, in place of fitting it again, or any LoRA for Wan.",
            inputs=[
                io.Combo.Input(
                    "lora",
                    options=[*names("loras"), NONE],
                    tooltip="In models/loras or output/loras. With none, that end of a blend is the plain model.",
                ),
                io.Float.Input(
                    "strength", default=1, min=-10, max=10, step=0.05, optional=True, tooltip="As in Load LoRA."
                ),
            ],
            outputs=[LoraSocket.Output("lora", tooltip="For LoRA Blender or DDIM Inversion.")],
        )

    @classmethod
    def fingerprint_inputs(cls, lora: str | None = None, **_: Any) -> str:
        return stamp(model_file("loras", lora)) if lora and lora != NONE else ""

    @classmethod
    def execute(cls, lora: str, strength: float = 1) -> io.NodeOutput:
        if lora == NONE:
            return io.NodeOutput(None)
        path = model_file("loras", lora)
        if not _is_ours(path):
            return io.NodeOutput(read_lora(path, strength))
        fitted = Weights.load(path, KIND)
        scaled = {key: value * strength if key.endswith(UP) else value for key, value in fitted.tensors.items()}
        return io.NodeOutput(replace(fitted, tensors=scaled))


def _is_ours(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            return "inbetween" in (file.metadata() or {})
    except (OSError, SafetensorError):
        return False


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
                io.Model.Input("model", tooltip="DynamiCrafter or Wan. Each of Wan 2.2's experts takes a blender."),
                LoraSocket.Input("first", tooltip="The first frame's LoRA."),
                LoraSocket.Input("last", tooltip="The last frame's LoRA."),
                io.String.Input(
                    "weights",
                    default="0 1",
                    tooltip="The share of the last LoRA. One number serves the whole clip. More are spread evenly "
                    "over the frames: `0 1` is a ramp, and 16 numbers set each of 16 frames.",
                ),
                io.Combo.Input(
                    "other_changes",
                    options=["refuse", "average"],
                    default="refuse",
                    optional=True,
                    advanced=True,
                    tooltip="On Wan, what to do with the parts of a file that can't differ by frame (LoKr, DoRA, "
                    "biases, norms, embeddings): stop, or apply them to the whole clip at their mean share.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="The model under the blend, for any sampler.")],
        )

    @classmethod
    def execute(
        cls, model: Any, first: Weights | None, last: Weights | None, weights: str, other_changes: str = "refuse"
    ) -> io.NodeOutput:
        backbone, rising = backbone_of(model), torch.tensor(parse_shares(weights))
        loras = [lora for lora in (first, last) if lora]
        if not loras:
            return io.NodeOutput(model)
        shares = torch.stack([share for lora, share in ((first, 1 - rising), (last, rising)) if lora], 1)
        for lora in loras:
            lora.require_base(backbone.profile.identity)
        return io.NodeOutput(backbone.blended(loras, shares, other_changes == "average"))


NODES = [InbetweenEndpointLoraTrainer, InbetweenSaveLora, InbetweenLoadLora, InbetweenLoraBlender]
