"""The node that finishes any model's clip."""

from dataclasses import replace
from typing import Any

from comfy_api.latest import InputImpl, io
from torch import Tensor

from ..clips.finish import refinish
from ..errors import InbetweenError
from ..models.egoin.plan import Plan
from ..presets import FITS, MAX_LENGTH, PACINGS
from ..request import boundaries
from .progress import track
from .sockets import PlanSocket, fit_input, one_image, pacing_input, side_input, size_or_none


class InbetweenFinishClip(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        kind = io.MatchType.Template("clip", [io.Image, io.Video])
        size = "The size of the result. With 0 for both sides, the first image's, in the clip's shape."
        end = "The picture that the model was given as the {} frame, at full size. Without it, the clip's own."
        return io.Schema(
            node_id="InbetweenFinishClip",
            display_name="Finish Clip",
            category="Inbetween",
            description="Give any model's clip exact ends, steady colour, even pacing, and any length and size.",
            inputs=[
                io.MatchType.Input("clip", kind, tooltip="Frames, or a video, whose sound is left as it is."),
                io.Int.Input(
                    "frames", default=0, min=0, max=MAX_LENGTH, tooltip="The length of the result. 0 is the clip's."
                ),
                io.Boolean.Input("repair_colour", default=True, tooltip="Remove drift and flicker between the ends."),
                side_input("width", size, advanced=True),
                side_input("height", size, advanced=True),
                io.Image.Input("first_image", optional=True, tooltip=end.format("first")),
                io.Image.Input("last_image", optional=True, tooltip=end.format("last")),
                PlanSocket.Input("plan", optional=True, tooltip="The plan that the clip follows, to keep its timing."),
                pacing_input(),
                fit_input(),
            ],
            outputs=[io.MatchType.Output(kind, display_name="clip", tooltip="Frames or a video, as was given.")],
        )

    @classmethod
    def execute(
        cls,
        clip: Any,
        frames: int,
        repair_colour: bool,
        width: int,
        height: int,
        first_image: Tensor | None = None,
        last_image: Tensor | None = None,
        plan: Plan | None = None,
        pacing: str = PACINGS[0],
        fit: str = FITS[0],
    ) -> io.NodeOutput:
        if not (isinstance(clip, Tensor) or hasattr(clip, "get_components")):
            raise InbetweenError("`clip` is neither frames nor a video. Connect an IMAGE or a VIDEO.")
        video = None if isinstance(clip, Tensor) else clip.get_components()
        given = {"first_image": first_image, "last_image": last_image}
        first, last = (None if image is None else one_image(image, name)[0] for name, image in given.items())
        size, holds = size_or_none(width, height), boundaries(plan)
        pixels = video.images if video else clip
        done = refinish(pixels, first, last, frames or len(pixels), size, fit, pacing, holds, repair_colour, track)
        if not video:
            return io.NodeOutput(done)
        rate = video.frame_rate * len(done) / len(pixels)  # it lasts as long as its sound
        return io.NodeOutput(InputImpl.VideoFromComponents(replace(video, images=done, alpha=None, frame_rate=rate)))


NODES = [InbetweenFinishClip]
