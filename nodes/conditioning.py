"""Nodes that turn two pictures and their captions into conditioning."""

from dataclasses import replace
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..clips.fit import cover, size_of
from ..models.diffusion.backbone import picture
from ..models.diffusion.conditions import Condition
from ..models.vtg.endpoint import Endpoint
from ..models.vtg.slerp import TEXT_RANGE, slerp_text
from ..pipeline import GREY, require_work_size, work_size_for
from ..presets import Settings
from .backbones import backbone_of, encoders_of
from .host.backbone import require_frame_latents
from .host.conditioning import KEY, Conditioning, entry, pass_of, plain_text, text_of, with_text
from .host.encoders import HostEncoders
from .sockets import EndpointSocket, frames_input, model_input, one_image, side_input, size_or_none
from .wan.text import with_slerp

CATEGORY = "Inbetween/conditioning"


class InbetweenFitImages(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        auto = "With 0 for both sides, the model's own area in the first image's shape."
        return io.Schema(
            node_id="InbetweenFitImages",
            display_name="Fit Images",
            category=CATEGORY,
            description="Scale and crop two pictures to one size that the model works well at.",
            inputs=[
                model_input(),
                io.Image.Input("first_image", tooltip="The clip's first frame."),
                io.Image.Input("last_image", tooltip="The clip's last frame."),
                side_input("width", auto, step=8),
                side_input("height", auto, step=8),
            ],
            outputs=[
                io.Image.Output("first", tooltip="The first image, fitted."),
                io.Image.Output("last", tooltip="The last image, fitted."),
            ],
        )

    @classmethod
    def execute(cls, model: Any, first_image: Tensor, last_image: Tensor, width: int, height: int) -> io.NodeOutput:
        images = one_image(first_image, "first_image"), one_image(last_image, "last_image")
        size = work_size_for(backbone_of(model).profile, size_of(first_image), size_or_none(width, height))
        return io.NodeOutput(*(cover(image, size) for image in images))


class InbetweenEncodeEndpoint(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenEncodeEndpoint",
            display_name="Encode Endpoint",
            category=CATEGORY,
            description="Encode one end of the clip, once, for all the stages that use it.",
            inputs=[
                io.Image.Input("image", tooltip="One of the images from Fit Images."),
                io.Conditioning.Input("caption", tooltip="What this picture shows, from CLIP Text Encode."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.ClipVision.Input("clip_vision", optional=True, tooltip="Its image encoder. Wan 2.2 has none."),
            ],
            outputs=[EndpointSocket.Output("endpoint", tooltip="The picture's latent, features and caption.")],
        )

    @classmethod
    def execute(cls, image: Tensor, caption: Conditioning, vae: Any, clip_vision: Any = None) -> io.NodeOutput:
        require_work_size(size_of(image))
        encoded = picture(encoders_of(None, clip_vision, vae), one_image(image, "image"))
        return io.NodeOutput(Endpoint(encoded, plain_text(caption, "caption")))


class InbetweenClipConditioning(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenClipConditioning",
            display_name="Clip Conditioning",
            category=CATEGORY,
            description="Conditioning and an empty latent for the clip between two endpoints, for any sampler.",
            inputs=[
                io.Conditioning.Input("positive", tooltip="The prompt for the whole clip."),
                io.Conditioning.Input("negative", tooltip="What to avoid. The published setting is no words."),
                EndpointSocket.Input("first", tooltip="The first frame, from Encode Endpoint."),
                EndpointSocket.Input("last", tooltip="The last frame, from Encode Endpoint."),
                io.ClipVision.Input("clip_vision", tooltip="The model's image encoder."),
                frames_input(),
                io.Int.Input(
                    "model_fps",
                    default=Settings.fps,
                    min=1,
                    max=60,
                    advanced=True,
                    tooltip="The frame rate that the model is told, not the video's. Lower means more motion.",
                ),
            ],
            outputs=[
                io.Conditioning.Output("positive", tooltip="The prompt, with both ends."),
                io.Conditioning.Output("negative", tooltip="The negative prompt, with both ends."),
                io.Latent.Output("latent", tooltip="An empty clip of the right size."),
            ],
        )

    @classmethod
    def execute(
        cls,
        positive: Conditioning,
        negative: Conditioning,
        first: Endpoint,
        last: Endpoint,
        clip_vision: Any,
        frames: int,
        model_fps: int,
    ) -> io.NodeOutput:
        require_frame_latents(first.picture)
        grey = HostEncoders(clip_vision=clip_vision).features(GREY)
        clip = Condition(first.picture, last.picture, first.caption, frames, model_fps)
        pushed = [entry(replace(clip, text=text_of(tokens)), options) for tokens, options in positive]
        away = [entry(clip.negative(text_of(tokens), grey), options) for tokens, options in negative]
        return io.NodeOutput(pushed, away, {"samples": torch.zeros(clip.ends().shape)})


class InbetweenTextSlerp(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def share(name: str, default: float, frame: str) -> io.Input:
            tooltip = f"How far the {frame} frame's text is from the first caption (0) towards the last (1)."
            return io.Float.Input(name, default=default, min=0, max=1, step=0.05, advanced=True, tooltip=tooltip)

        return io.Schema(
            node_id="InbetweenTextSlerp",
            display_name="Text Slerp",
            category="Inbetween/VTG",
            description="Give each frame its own text, on the arc from one caption to another.",
            inputs=[
                io.Conditioning.Input(
                    "positive", tooltip="From Clip Conditioning or a Wan node. Its text is replaced."
                ),
                io.Conditioning.Input("first_caption", tooltip="What the first frame shows."),
                io.Conditioning.Input("last_caption", tooltip="What the last frame shows."),
                share("start", TEXT_RANGE[0], "first"),
                share("end", TEXT_RANGE[1], "last"),
            ],
            outputs=[io.Conditioning.Output("positive", tooltip="Conditioning with text for each frame.")],
        )

    @classmethod
    def execute(
        cls,
        positive: Conditioning,
        first_caption: Conditioning,
        last_caption: Conditioning,
        start: float,
        end: float,
    ) -> io.NodeOutput:
        captions = plain_text(first_caption, "first_caption"), plain_text(last_caption, "last_caption")
        if KEY not in positive[0][1]:
            return io.NodeOutput(with_slerp(positive, *captions, (start, end)))
        frames = pass_of(positive[0][1]).condition.frames
        return io.NodeOutput(with_text(positive, slerp_text(*captions, frames, (start, end))))


NODES = [InbetweenFitImages, InbetweenEncodeEndpoint, InbetweenClipConditioning, InbetweenTextSlerp]
