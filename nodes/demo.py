"""The node that supplies a pair of pictures for the demo model."""

import torch
from comfy_api.latest import io

from ..data.footage import read_footage
from ..data.manifest import TASKS
from ..data.sources import demo_clip
from .sockets import PlanSocket

SIDE = 256


class InbetweenDemoPair(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenDemoPair",
            display_name="Demo Pair",
            category="Inbetween",
            description="The ends of a demo-world clip that the demo model was not trained on.",
            inputs=[
                io.Combo.Input("task", options=list(TASKS), tooltip="The kind of clip."),
                io.Int.Input("example", default=0, min=0, max=1_000_000, tooltip="Each number is another clip."),
            ],
            outputs=[
                io.Image.Output("first_image", tooltip="The clip's first frame."),
                io.Image.Output("last_image", tooltip="The clip's last frame."),
                io.String.Output("prompt", tooltip="The first frame's caption; for motion and action, the clip's."),
                io.String.Output("last_prompt", tooltip="The last frame's caption; empty for motion and action."),
                PlanSocket.Output("plan", tooltip="The clip's true steps."),
                io.Image.Output("true_clip", tooltip="The 16 frames that the world draws."),
            ],
        )

    @classmethod
    def execute(cls, task: str, example: int) -> io.NodeOutput:
        clip = demo_clip(task, "test", example)
        frames = read_footage(clip, torch.linspace(0, 1, 16), (SIDE, SIDE)).pixels
        prompts = (clip.caption, "") if task in {"motion", "action"} else (clip.first_caption, clip.last_caption)
        return io.NodeOutput(frames[:1], frames[-1:], *prompts, clip.plan, frames)


NODES = [InbetweenDemoPair]
