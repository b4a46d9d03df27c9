"""Nodes that load the model and its trained weights."""

from pathlib import Path
from typing import Any

from comfy_api.latest import io

from ..files import stamp
from ..models.dynamicrafter import checkpoint as files
from ..models.dynamicrafter.towers import text_tower, vision_tower
from ..models.egoin import transition_conditioning
from ..models.vtg import rotation
from ..models.weights_file import Weights
from ..presets import Settings
from .folders import NONE, TRAINED, model_file, names
from .host.backbone import HostBackbone
from .host.model import host_model, set_rescale
from .host.towers import host_clip, host_clip_vision
from .host.vae import host_vae
from .sockets import model_input

CATEGORY = "Inbetween/load"
DEMO = "demo"


def _checkpoint(name: str) -> Path:
    return files.DEMO if name == DEMO else model_file("checkpoints", name)


class InbetweenLoadModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenLoadModel",
            display_name="Load DynamiCrafter",
            category=CATEGORY,
            description="Load DynamiCrafter-512-interp, or the small demo model that ships with the pack.",
            inputs=[
                io.Combo.Input(
                    "checkpoint",
                    options=[DEMO, *names("checkpoints")],
                    tooltip=f"model.ckpt from {files.REPOSITORY}, or a safetensors copy, under any name. The plain "
                    "512 model looks the same to the loader, but ignores the last frame. `demo` knows only the "
                    "demo world's 64-pixel drawings.",
                ),
                io.Float.Input(
                    "guidance_rescale",
                    default=Settings.rescale,
                    min=0,
                    max=1,
                    step=0.05,
                    advanced=True,
                    tooltip="Keeps strong guidance from burning the colours. 0.7 is as published.",
                ),
            ],
            outputs=[
                io.Model.Output(tooltip="The video model."),
                io.Clip.Output(tooltip="The text encoder. If the file has none, use Load CLIP."),
                io.ClipVision.Output(tooltip="The image encoder. If the file has none, use Load CLIP Vision."),
                io.Vae.Output(tooltip="The VAE. With this one, VAE Decode gives every frame."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, checkpoint: str | None = None, **_: Any) -> str:
        return stamp(_checkpoint(checkpoint)) if checkpoint else ""

    @classmethod
    def execute(cls, checkpoint: str, guidance_rescale: float) -> io.NodeOutput:
        path = _checkpoint(checkpoint)
        read = files.Checkpoint.read(path)
        model = host_model(read, path)
        set_rescale(model, guidance_rescale)
        text, vision = read.part(files.TEXT, "text encoder"), read.part(files.VISION, "image encoder")
        return io.NodeOutput(
            model,
            host_clip(text_tower(text)) if text.tensors else None,
            host_clip_vision(vision_tower(vision)) if vision.tensors else None,
            host_vae(read.part(files.VAE, "VAE")),
        )


class InbetweenLoadWeights(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenLoadWeights",
            display_name="Load Trained Weights",
            category=CATEGORY,
            description="Add VTG's backward-motion weights or EgoIn's conditioning module to the model.",
            inputs=[
                model_input(),
                io.Combo.Input(
                    "weights",
                    options=[NONE, *names(TRAINED)],
                    tooltip="A file in models/inbetween. `none` changes nothing.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="The model. Each node that can use the weights finds them on it.")],
        )

    @classmethod
    def fingerprint_inputs(cls, weights: str | None = None, **_: Any) -> str:
        return stamp(model_file(TRAINED, weights)) if weights and weights != NONE else ""

    @classmethod
    def execute(cls, model: Any, weights: str) -> io.NodeOutput:
        backbone = HostBackbone(model)
        if weights == NONE:
            return io.NodeOutput(model)
        loaded = Weights.load(model_file(TRAINED, weights), rotation.KIND, transition_conditioning.KIND)
        loaded.require_base(backbone.profile.identity)
        replaced, rest = loaded.split(transition_conditioning.TUNED)
        model = backbone.with_weights(replaced).patcher
        model.set_attachments(rest.kind, rest)
        return io.NodeOutput(model)


NODES = [InbetweenLoadModel, InbetweenLoadWeights]
