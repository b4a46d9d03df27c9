"""Methods that run the pipeline."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from torch import Tensor

from ..clips.fit import Size
from ..data.manifest import TASKS
from ..errors import InbetweenError
from ..models.diffusion.solver import Draw, seeded
from ..models.vtg.rotation import KIND
from ..models.weights_file import Weights
from ..pipeline import Pipeline, Request, require_work_size
from .cases import Case
from .methods import Method
from .variants import Variant

TWO_CAPTIONS = ("morph", "blend", "scene")


def _mirrored(seed: int) -> Draw:
    """Every draw of noise, at the start and at each step, is flipped in time."""
    draw = seeded(seed)
    return lambda like: draw(like).flip(2)


@dataclass
class Generator:
    pipeline: Pipeline
    work_size: Size | None = None
    raw: bool = True
    _ends: Tensor | None = None
    _clips: dict[Any, Tensor] = field(default_factory=dict)
    """Of the case at hand, so that variants which ask for the same clip share it."""

    def __post_init__(self) -> None:
        if self.work_size:
            require_work_size(self.work_size)

    def method(self, variant: Variant) -> Method:
        backward = Weights.load(variant.backward, KIND) if variant.backward else None
        if backward:
            backward.require_base(self.pipeline.backbone.profile.identity)
            if not any(variant.settings(task).backward_share for task in TASKS):
                raise InbetweenError(f"{variant.name} never runs its backward weights. Set backward_share.")
        about = {
            "preset": variant.preset,
            "changes": dict(variant.changes),
            "backward": variant.backward and str(variant.backward),
            "settings": {task: asdict(variant.settings(task)) for task in TASKS},
        }
        return Method(variant.name, lambda case: self._clip(case, variant, backward), about)

    def _clip(self, case: Case, variant: Variant, backward: Weights | None) -> Tensor:
        if self._ends is not case.ends:
            self._ends, self._clips = case.ends, {}
        settings, texts = variant.settings(case.task), prompts(case, variant.plain)
        plan = case.words.plan if case.task == "action" and not variant.plain else None
        key = (settings, texts, plan, variant.backward, case.frames, case.seed, case.mirrored)
        if key not in self._clips:
            request = Request(
                list(case.images),
                texts,
                case.frames,
                case.seed,
                work_size=self.work_size,
                raw=self.raw,
                plan=plan,
                backward=backward,
            )
            pipeline = replace(self.pipeline, noise=_mirrored) if case.mirrored else self.pipeline
            self._clips[key] = pipeline.generate(request, settings)
        return self._clips[key]


def prompts(case: Case, plain: bool) -> tuple[str, ...]:
    """The endpoint captions or the whole-clip one, as the task takes; the other kind where it is missing."""
    ends = (case.words.first_caption, case.words.last_caption)
    if any(ends) and ((case.task in TWO_CAPTIONS and not plain) or not case.words.caption):
        return ends
    return (case.words.caption,)
