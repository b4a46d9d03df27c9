"""The one node that does the whole job."""

from collections import OrderedDict
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from comfy_api.latest import io
from torch import Tensor

from ..models.egoin import transition_conditioning
from ..models.egoin.plan import Plan
from ..models.egoin.plan_features import PlanFeatures
from ..models.egoin.qwen_files import DEFAULT
from ..models.vtg import rotation
from ..pipeline import Pipeline, Request, planned
from ..presets import MAX_STEPS, PRESETS, TASKS, settings_for
from .folders import NONE
from .host.backbone import HostBackbone
from .host.encoders import HostEncoders
from .plan_sockets import PlanFeaturesSocket, PlanSocket
from .progress import track
from .sockets import frames_input, model_input, one_image, seed_input, side_input, size_or_none
from .vlm import loaded_vlm

_MEMORY: WeakKeyDictionary[Any, OrderedDict[Any, Any]] = WeakKeyDictionary()
"""Each MODEL's LoRAs, inversions and plans, so that a new seed only samples again."""


class InbetweenTransition(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        output = "The clip's size. With 0 for both sides, the first image's."
        work = "The size that the model works at. With 0 for both sides, its own area in the clip's shape."
        return io.Schema(
            node_id="InbetweenTransition",
            display_name="Inbetween",
            category="Inbetween",
            description="Make the video between two images.",
            inputs=[
                model_input(),
                io.Clip.Input("clip", tooltip="The model's text encoder."),
                io.ClipVision.Input("clip_vision", tooltip="The model's image encoder."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Image.Input("first_image", tooltip="The clip's first frame."),
                io.Image.Input("last_image", tooltip="The clip's last frame, cropped to the first's shape."),
                io.Combo.Input(
                    "task",
                    options=list(TASKS),
                    tooltip="plain is the model alone. morph, blend, motion and scene run VTG's stages. action "
                    f"follows a plan; with none connected, {DEFAULT} is downloaded once and writes one.",
                ),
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
                io.Combo.Input(
                    "preset", options=list(PRESETS), tooltip="paper is as published; fast takes fewer steps."
                ),
                frames_input(),
                seed_input("Another seed gives another clip."),
                side_input("width", output, advanced=True),
                side_input("height", output, advanced=True),
                side_input("work_width", work, step=8, advanced=True),
                side_input("work_height", work, step=8, advanced=True),
                io.Int.Input("steps", default=0, min=0, max=MAX_STEPS, advanced=True, tooltip="0 is the preset's."),
                io.Boolean.Input(
                    "raw",
                    default=False,
                    advanced=True,
                    tooltip="Give the frames as the model made them, ends too.",
                ),
                PlanSocket.Input("plan", optional=True, tooltip="Timed steps to follow, in any task."),
                PlanFeaturesSocket.Input("features", optional=True, tooltip="The plan's, for a trained module."),
            ],
            outputs=[io.Image.Output("frames", tooltip="The clip, with both ends.")],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        clip: Any,
        clip_vision: Any,
        vae: Any,
        first_image: Tensor,
        last_image: Tensor,
        task: str,
        prompt: str,
        last_prompt: str,
        preset: str,
        frames: int,
        seed: int,
        width: int,
        height: int,
        work_width: int,
        work_height: int,
        steps: int,
        raw: bool,
        plan: Plan | None = None,
        features: PlanFeatures | None = None,
    ) -> io.NodeOutput:
        backbone = HostBackbone(model)
        encoders, memory = HostEncoders(clip, clip_vision, vae), _MEMORY.setdefault(model, OrderedDict())
        pipeline = Pipeline(backbone, encoders, track, memory)
        request = Request(
            [one_image(first_image, "first_image")[0], one_image(last_image, "last_image")[0]],
            [prompt, last_prompt] if last_prompt.strip() else [prompt],
            frames,
            seed,
            size_or_none(width, height),
            size_or_none(work_width, work_height),
            raw=raw,
            plan=plan,
            plan_features=features,
            conditioning=backbone.attached(transition_conditioning.KIND) if plan or task == "action" else None,
            backward=backbone.attached(rotation.KIND),
        )
        if task == "action" and plan is None:

            def ask() -> tuple[Plan | None, PlanFeatures | None]:
                with loaded_vlm(DEFAULT, four_bit=False, planner_weights=NONE) as vlm:
                    answer = planned(request, vlm)
                return answer.plan, answer.plan_features

            plan, features = pipeline.once(request.images, tuple(request.prompts), ask)
            request = replace(request, plan=plan, plan_features=features)
        return io.NodeOutput(pipeline.generate(request, settings_for(task, preset, steps=steps or None)))


NODES = [InbetweenTransition]
