"""The node that saves a clip."""

import json
from pathlib import Path
from typing import Any

from comfy.cli_args import args
from comfy_api.latest import io, ui
from torch import Tensor

from ..clips.fit import flatten
from ..clips.write import FRAME_RATE, write_clip
from .folders import output_file, saved_result


class InbetweenSaveClip(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenSaveClip",
            display_name="Save Clip",
            category="Inbetween",
            description="Save frames of any size as an mp4, with the workflow inside it, and play it.",
            inputs=[
                io.Image.Input("frames", tooltip="The clip."),
                io.Float.Input(
                    "frame_rate",
                    default=FRAME_RATE,
                    min=1,
                    max=240,
                    step=0.01,
                    tooltip="The frames that play in each second.",
                ),
                io.String.Input("filename_prefix", default="video/inbetween", tooltip="In the output folder."),
            ],
            hidden=[io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, frames: Tensor, frame_rate: float, filename_prefix: str) -> io.NodeOutput:
        path = output_file(filename_prefix, ".mp4")
        write_clip(map(flatten, frames), path, frame_rate, workflow_tags(cls.hidden))
        return io.NodeOutput(ui=player(path))


def workflow_tags(hidden: Any) -> dict[str, str]:
    graph = {} if args.disable_metadata else {"prompt": hidden.prompt, **(hidden.extra_pnginfo or {})}
    return {key: json.dumps(value) for key, value in graph.items()}


def player(path: Path) -> Any:
    """Shows a video of the output folder in its node."""
    return ui.PreviewVideo([saved_result(path)])


NODES = [InbetweenSaveClip]
