"""Nodes that make one clip, or a loop, through any number of images."""

from dataclasses import dataclass
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..clips.write import FRAME_RATE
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

KeyframesSocket = io.Custom("INBETWEEN_KEYFRAMES")


@dataclass(frozen=True)
class Keyframe:
    """An image, and the segment that leaves it."""

    image: Tensor
    prompt: str
    segment_prompt: str
    frames: int
    seconds: float


class InbetweenKeyframe(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenKeyframe",
            display_name="Keyframe",
            category="Inbetween",
            description="Add an image, with the prompt and the length of the segment from it to the next. "
            "The last keyframe's segment is used only in a loop.",
            inputs=[
                io.Image.Input("image", tooltip="Of any size. A batch adds a keyframe for each of its images."),
                io.String.Input("prompt", multiline=True, tooltip="What the image shows."),
                io.String.Input(
                    "segment_prompt",
                    multiline=True,
                    tooltip="What happens on the way to the next image. If empty, the two images' prompts are used.",
                ),
                frames_input(MAX_SEGMENT),
                KeyframesSocket.Input("previous", optional=True, tooltip="The keyframes before this one."),
                seconds_input(),
            ],
            outputs=[KeyframesSocket.Output("keyframes", tooltip="For the next Keyframe, or for Keyframe Clip.")],
        )

    @classmethod
    def execute(
        cls,
        image: Tensor,
        prompt: str,
        segment_prompt: str,
        frames: int,
        previous: tuple[Keyframe, ...] = (),
        seconds: float = 0,
    ) -> io.NodeOutput:
        added = (Keyframe(each, prompt, segment_prompt.strip(), frames, seconds) for each in image)
        return io.NodeOutput((*previous, *added))


class InbetweenKeyframeClip(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenKeyframeClip",
            display_name="Keyframe Clip",
            category="Inbetween",
            description="Make one video, or a loop, that passes through each keyframe once.",
            inputs=[
                *job_inputs.model_inputs(),
                KeyframesSocket.Input("keyframes", tooltip="From the last Keyframe of a chain."),
                job_inputs.task_input(),
                job_inputs.preset_input(),
                job_inputs.seed_input(),
                *job_inputs.size_inputs(),
                *job_inputs.work_inputs(),
                job_inputs.raw_input(),
                *job_inputs.plan_inputs("Timed steps, laid over the whole clip."),
                job_inputs.loop_input(),
                frame_rate_input(),
                pacing_input(),
                job_inputs.motion_input(),
                fit_input(),
            ],
            outputs=[
                io.Image.Output("frames", tooltip="The clip."),
                io.Float.Output("frame_rate", tooltip="For Save Clip."),
            ],
        )

    @classmethod
    def execute(
        cls, keyframes: tuple[Keyframe, ...], loop: bool = False, frame_rate: float = FRAME_RATE, **inputs: Any
    ) -> io.NodeOutput:
        work, leaving = Job(**inputs), keyframes if loop else keyframes[:-1]
        timed = lengths_for([each.seconds for each in leaving], frame_rate, loop)
        request = work.request(
            [each.image for each in keyframes],
            [each.prompt for each in keyframes],
            [length if each.seconds else each.frames for each, length in zip(leaving, timed, strict=True)],
            loop,
            [each.segment_prompt for each in leaving],
        )
        return io.NodeOutput(work.generate(request), frame_rate)


NODES = [InbetweenKeyframe, InbetweenKeyframeClip]
