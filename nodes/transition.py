"""The one node that does the whole job."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..clips.finish import require_size
from ..clips.write import FRAME_RATE
from ..errors import InbetweenError
from ..presets import MAX_SEGMENT
from ..request import lengths_for
from . import job_inputs
from .job import Job
from .sockets import (
    fit_input,
    frame_rate_input,
    frames_input,
    pacing_input,
    seconds_input,
)


class InbetweenTransition(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenTransition",
            display_name="Inbetween",
            category="Inbetween",
            description="Make the video between two images.",
            inputs=[
                *job_inputs.model_inputs(),
                io.Image.Input("first_image", tooltip="The clip's first frame. A batch gives a clip for each image."),
                io.Image.Input("last_image", tooltip="The clip's last frame: one for all clips, or one for each."),
                job_inputs.task_input(),
                io.String.Input(
                    "prompt",
                    multiline=True,
                    tooltip="What the first image shows, or what happens in the whole clip if there is no last prompt.",
                ),
                io.String.Input(
                    "last_prompt",
                    multiline=True,
                    tooltip="What the last image shows, for morph, blend and scene.",
                ),
                job_inputs.preset_input(),
                frames_input(MAX_SEGMENT),
                job_inputs.seed_input(),
                *job_inputs.size_inputs(),
                *job_inputs.work_inputs(),
                job_inputs.raw_input(),
                *job_inputs.plan_inputs("Timed steps to follow, in any task."),
                seconds_input(),
                frame_rate_input(),
                pacing_input(),
                job_inputs.motion_input(),
                fit_input(),
                job_inputs.loop_input(),
            ],
            outputs=[
                io.Image.Output("frames", is_output_list=True, tooltip="The clip of each pair, with both ends."),
                io.Float.Output("frame_rate", tooltip="For Save Clip."),
            ],
        )

    @classmethod
    def execute(
        cls,
        first_image: Tensor,
        last_image: Tensor,
        prompt: str,
        last_prompt: str,
        frames: int,
        seconds: float = 0,
        frame_rate: float = FRAME_RATE,
        loop: bool = False,
        **inputs: Any,
    ) -> io.NodeOutput:
        counts = len(first_image), len(last_image)
        if min(counts) != 1 and counts[0] != counts[1]:
            raise InbetweenError(
                f"There are {counts[0]} first images and {counts[1]} last ones. Give as many of each, or one of either."
            )
        work, prompts = Job(**inputs), [prompt, last_prompt] if last_prompt.strip() else [prompt]
        lengths = lengths_for([seconds] * (1 + loop), frame_rate, loop) if seconds else frames
        pairs = ([first_image[index % counts[0]], last_image[index % counts[1]]] for index in range(max(counts)))
        requests = [work.request(pair, prompts, lengths, loop=loop) for pair in pairs]
        require_size(requests[0].output_size, sum(request.length for request in requests))
        return io.NodeOutput([*map(work.generate, requests)], frame_rate)


NODES = [InbetweenTransition]
