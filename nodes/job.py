"""One run of the whole pipeline, from a node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary, ref

from torch import Tensor

from ..clips.finish import gathered
from ..memory import Memory
from ..models.egoin import transition_conditioning
from ..models.egoin.plan import Plan
from ..models.egoin.plan_features import PlanFeatures
from ..models.egoin.qwen_files import DEFAULT
from ..models.vtg import rotation
from ..pipeline import Pipeline, planned
from ..presets import FITS, PACINGS, Settings
from ..request import Request
from . import sockets
from .backbones import backbone_of
from .folders import NONE
from .previews import Previews
from .vlm import loaded_vlm

_MEMORY: WeakKeyDictionary[Any, tuple[list[Any], Memory]] = WeakKeyDictionary()
"""For each MODEL: the encoders that it last ran with, and what was made with them."""


def _memory(model: Any, *encoders: Any) -> Memory:
    given = [each and ref(each) for each in encoders]
    if model not in _MEMORY or _MEMORY[model][0] != given:
        _MEMORY[model] = given, Memory()
    return _MEMORY[model][1]


@dataclass(frozen=True)
class Job:
    """The values of the inputs in `job_inputs.py`, by their names."""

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
        return backbone_of(self.model).settings(self.task, self.preset, self.steps or None, self.motion)

    @cached_property
    def pipeline(self) -> Pipeline:
        backbone, given = backbone_of(self.model), (self.clip, self.clip_vision, self.vae)
        encoders, memory, previews = backbone.encoders(*given), _memory(self.model, *given), Previews(self.model)
        ready = backbone.between_pictures(lambda text: memory.once([], ("text", text), lambda: encoders.text(text)))
        return Pipeline(previews.watched(ready), encoders, previews.track, memory)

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

    def _planned(self, request: Request) -> Request:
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
        return gathered(self.stream(request), request.length, request.output_size)

    def stream(self, request: Request) -> Iterator[Tensor]:
        settings, pipeline = self.settings, self.pipeline  # what they refuse is refused before the VLM runs
        return pipeline.stream(self._planned(request), settings)
