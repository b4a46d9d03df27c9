"""The node that joins two videos."""

import tempfile
from pathlib import Path
from typing import Any

from comfy_api.latest import InputImpl, io

from ..errors import InbetweenError
from ..joining import Frames, Join, Recording, Source
from ..presets import MAX_SEGMENT
from . import job_inputs
from .folders import output_file
from .job import Job
from .progress import track
from .save import player, workflow_tags
from .sockets import fit_input, frames_input, pacing_input, seconds_input


def _source(video: Any, spare: Path) -> Source:
    """A file is read by its timestamps, which the host's own decoding drops. Only the host knows a file's crop."""
    if isinstance(video, InputImpl.VideoFromFile):
        if not isinstance(file := video.get_stream_source(), str):
            spare.write_bytes(file.getbuffer())
            file = str(spare)
        if Path(file).is_dir():
            raise InbetweenError("A Load Video has no file. Choose or upload one in each.")
        recording = Recording(Path(file), *video.get_active_trim_window())
        if video.get_dimensions() == InputImpl.VideoFromFile(file).get_dimensions():
            return recording
    parts = video.get_components()
    audio = parts.audio and (parts.audio["waveform"][0], int(parts.audio["sample_rate"]))
    return Frames(parts.images, float(parts.frame_rate), audio)


class InbetweenJoinVideos(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenJoinVideos",
            display_name="Join Videos",
            category="Inbetween",
            description="Join two videos with a generated bridge, keep their sound in sync, and save an mp4.",
            inputs=[
                *job_inputs.model_inputs(),
                io.Video.Input("first_video", tooltip="The bridge starts from its last frame."),
                io.Video.Input("second_video", tooltip="The bridge ends on its first frame."),
                job_inputs.task_input(),
                io.String.Input("prompt", multiline=True, tooltip="What happens in the bridge."),
                job_inputs.preset_input(),
                frames_input(MAX_SEGMENT),
                job_inputs.seed_input(),
                io.Float.Input(
                    "frame_rate", default=0, min=0, max=240, step=0.01, tooltip="Of the result. 0 is the first video's."
                ),
                io.String.Input("filename_prefix", default="video/joined", tooltip="In the output folder."),
                *job_inputs.size_inputs(),
                *job_inputs.work_inputs(),
                *job_inputs.plan_inputs("Timed steps for the bridge to follow."),
                seconds_input(),
                pacing_input(),
                job_inputs.motion_input(),
                fit_input(),
            ],
            outputs=[io.Video.Output("video", tooltip="The saved video, which can be joined to another.")],
            hidden=[io.Hidden.prompt, io.Hidden.extra_pnginfo],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls,
        first_video: Any,
        second_video: Any,
        prompt: str,
        frames: int,
        frame_rate: float,
        filename_prefix: str,
        seconds: float = 0,
        **inputs: Any,
    ) -> io.NodeOutput:
        work, path = Job(**inputs), output_file(filename_prefix, ".mp4")
        # After an error a video may still be open, and Windows won't delete it.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as spare:
            join = Join(_source(first_video, Path(spare, "1")), _source(second_video, Path(spare, "2")), frame_rate)
            request = work.request(join.ends(), [prompt], join.length_for(seconds) if seconds else frames)
            join.write(request, work.stream(request), path, workflow_tags(cls.hidden), track)
        return io.NodeOutput(InputImpl.VideoFromFile(str(path)), ui=player(path))


NODES = [InbetweenJoinVideos]
