"""The node that scores a clip."""

import json
from typing import NamedTuple

import comfy.model_management
from comfy_api.latest import io, ui
from torch import Tensor

from ..evaluation.filmstrip import to_pixels
from ..evaluation.metrics import WEIGHTLESS
from ..evaluation.networks import Networks
from ..evaluation.single import review


class Switch(NamedTuple):
    label: str
    metrics: tuple[str, ...]
    tooltip: str


SWITCHES = {
    "ppl_pdv": Switch(
        "path length and evenness",
        ("ppl", "pdv"),
        "PPL and PDV, from LPIPS between neighbouring frames. Downloads VGG-16 once (0.6 GB).",
    ),
    "dinov2": Switch(
        "distance to the true clip", ("dinov2",), "By DINOv2, and needs `truth`. Downloads DINOv2-small once (90 MB)."
    ),
    "vtq_vic": Switch(
        "consistency",
        ("vtq", "vic"),
        "VTQ and VIC: consistency in time, and with the ends. Downloads DINO and CLIP once (1 GB).",
    ),
    "vtc": Switch("fit to the caption", ("vtc",), "VTC, which needs `caption`. Downloads ViCLIP once (about 2 GB)."),
}


class InbetweenScoreClip(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenScoreClip",
            display_name="Score Clip",
            category="Inbetween/evaluate",
            description="Score a clip beside a cross-fade, and show its frames and its change per frame.",
            inputs=[
                io.Image.Input("clip", tooltip="The frames to score, with both ends."),
                *(
                    io.Boolean.Input(name, switch.label, default=False, tooltip=switch.tooltip)
                    for name, switch in SWITCHES.items()
                ),
                io.String.Input("caption", default="", tooltip="What the whole clip shows. Only VTC reads it."),
                io.Image.Input("truth", optional=True, tooltip="The true clip, for MSE, PSNR, SSIM and DINOv2."),
                io.Image.Input("plain", optional=True, tooltip="The plain backbone's clip, as a baseline."),
            ],
            outputs=[
                io.Image.Output("filmstrip", tooltip="A row of frames for the clip and for each baseline."),
                io.Image.Output("plot", tooltip="The change per frame. A spike is a cut; a trough, a stall."),
                io.String.Output("scores", tooltip="JSON: the scores, and why any metric is unavailable."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls, clip: Tensor, caption: str, truth: Tensor | None = None, plain: Tensor | None = None, **on: bool
    ) -> io.NodeOutput:
        extra = [metric for name, switch in SWITCHES.items() if on[name] for metric in switch.metrics]
        device = comfy.model_management.get_torch_device()
        if extra:
            comfy.model_management.free_memory(4 * 2**30, device)
        done = review(clip, [*WEIGHTLESS, *extra], Networks(device), truth, plain, caption)
        filmstrip, plot, sheet = (to_pixels(each)[None] for each in (done.filmstrip, done.plot, done.sheet))
        return io.NodeOutput(filmstrip, plot, json.dumps(done.results, indent=2), ui=ui.PreviewImage(sheet, cls=cls))


NODES = [InbetweenScoreClip]
