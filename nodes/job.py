"""What the nodes that run the whole pipeline share: their inputs, and the run itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary, ref

from comfy_api.latest import io
from torch import Tensor

from ..errors import InbetweenError
from ..memory import Memory
from ..models.egoin import transition_conditioning
from ..models.egoin.plan import Plan
from ..models.egoin.plan_features import PlanFeatures
from ..models.egoin.qwen_files import DEFAULT
from ..models.vtg import rotation
from ..pipeline import Pipeline, planned
from ..presets import FITS, MAX_STEPS, MOTION_RANGE, PACINGS, PRESETS, TASKS, Settings, settings_for
from ..request import Request
from . import sockets
from .backbones import backbone_of
from .folders import NONE
from .host.encoders import HostEncoders
from .previews import Previews
from .vlm import loaded_vlm
from .wan.backbone import WanBackbone
from .wan.encoders import WanEncoders

_MEMORY: WeakKeyDictionary[Any, tuple[list[Any], Memory]] = WeakKeyDictionary()
"""For each MODEL: the encoders that it last ran with, and what was made with them."""


def _memory(model: Any, *encoders: Any) -> Memory:
    given = [each and ref(each) for each in encoders]
    if model not in _MEMORY or _MEMORY[model][0] != given:
        _MEMORY[model] = given, Memory()
    return _MEMORY[model][1]


def model_inputs() -> list[io.Input]:
    return [
        io.Model.Input("model", tooltip="From Load DynamiCrafter, or a Wan through Wan Settings."),
        io.Clip.Input("clip", tooltip="The model's text encoder."),
        io.Vae.Input("vae", tooltip="The model's VAE."),
        io.ClipVision.Input("clip_vision", optional=True, tooltip="The model's image encoder. Wan 2.2 has none."),
    ]


def task_input() -> io.Input:
    tooltip = (
        "plain is the model alone. morph, blend, motion and scene run VTG's stages. action "
        f"follows a plan; with none connected, {DEFAULT} is downloaded once and writes one. On Wan, "
        "VTG's tasks fit no LoRAs and have no backward pass."
    )
    return io.Combo.Input("task", options=list(TASKS), tooltip=tooltip)


def preset_input() -> io.Input:
    return io.Combo.Input("preset", options=list(PRESETS), tooltip="paper is as published; fast takes fewer steps.")


def seed_input() -> io.Input:
    return sockets.seed_input("Another seed gives another clip.")


def size_inputs() -> list[io.Input]:
    tooltip = "The size of the result. With 0 for both sides, the first picture's."
    return [sockets.side_input(name, tooltip, advanced=True) for name in ("width", "height")]


def work_inputs() -> list[io.Input]:
    tooltip = "The size that the model works at. With 0 for both sides, its own area in the clip's shape."
    return [
        *(sockets.side_input(name, tooltip, step=8, advanced=True) for name in ("work_width", "work_height")),
        io.Int.Input(
            "steps", default=0, min=0, max=MAX_STEPS, advanced=True, tooltip="0 is the preset's, or Wan Settings'."
        ),
    ]


def raw_input() -> io.Input:
    tooltip = "Give the frames as the model made them, with no exact ends, colour repair or pacing."
    return io.Boolean.Input("raw", default=False, advanced=True, tooltip=tooltip)


def motion_input() -> io.Input:
    low, high = MOTION_RANGE
    tooltip = "Higher asks the model for more motion between the ends. 1 is as published, and all that Wan takes."
    return io.Float.Input("motion", default=1, min=low, max=high, step=0.05, optional=True, tooltip=tooltip)


def loop_input() -> io.Input:
    tooltip = "Go on from the last image back to the first, which is not repeated."
    return io.Boolean.Input("loop", default=False, optional=True, tooltip=tooltip)


@dataclass(frozen=True)
class Job:
    """The values of the inputs above, by their names."""

    model: Any
    clip: Any
    vae: Any
    task: str
    preset: str
    seed: int
    width: int
    height: int
    work_width: int
    work_height: int
    steps: int
    clip_vision: Any = None
    raw: bool = False
    plan: Plan | None = None
    features: PlanFeatures | None = None
    pacing: str = PACINGS[0]
    motion: float = 1.0
    fit: str = FITS[0]

    @property
    def settings(self) -> Settings:
        settings = settings_for(self.task, self.preset, steps=self.steps or None)
        if not isinstance(backbone := backbone_of(self.model), WanBackbone):
            return settings
        if self.motion != 1:
            raise InbetweenError(
                "Wan has no frame-rate input, so `motion` can't act. Set it to 1, and say it in words."
            )
        steps = self.steps or backbone.setup.steps
        return replace(settings, steps=steps, eta=0, lora_steps=0, backward_share=0, mixing="attention")

    @property
    def pipeline(self) -> Pipeline:
        backbone, given = backbone_of(self.model), (self.clip, self.clip_vision, self.vae)
        encoders = WanEncoders(*given) if isinstance(backbone, WanBackbone) else HostEncoders(*given)
        memory, previews = _memory(self.model, *given), Previews(self.model)
        if isinstance(backbone, WanBackbone):
            backbone = backbone.between_pictures(memory.once([], ("text", ""), lambda: encoders.text("")))
        return Pipeline(previews.watched(backbone), encoders, previews.track, memory)

    def request(
        self,
        images: Sequence[Tensor],
        prompts: Sequence[str],
        frames: int | Sequence[int],
        loop: bool = False,
        segment_prompts: Sequence[str] = (),
    ) -> Request:
        attached = self.model.get_attachment
        return Request(
            images,
            prompts,
            frames,
            self.seed,
            sockets.size_or_none(self.width, self.height),
            sockets.size_or_none(self.work_width, self.work_height),
            loop,
            self.raw,
            self.plan,
            self.features,
            conditioning=attached(transition_conditioning.KIND) if self.plan or self.task == "action" else None,
            backward=attached(rotation.KIND),
            segment_prompts=segment_prompts,
            fit=self.fit,
            pacing=self.pacing,
            motion=self.motion,
        )

    def with_plan(self, request: Request) -> Request:
        if self.task != "action" or request.plan:
            return request

        def ask() -> tuple[Plan | None, PlanFeatures | None]:
            with loaded_vlm(DEFAULT, four_bit=False, planner_weights=NONE) as vlm:
                answer = planned(request, vlm)
            return answer.plan, answer.plan_features

        request.require_plannable()
        plan, features = self.pipeline.memory.once(request.images, tuple(request.prompts), ask)
        return replace(request, plan=plan, plan_features=features)

    def generate(self, request: Request) -> Tensor:
        return self.pipeline.generate(self.with_plan(request), self.settings)
