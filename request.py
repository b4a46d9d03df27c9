"""What is asked of the pipeline, checked against the limits before any work starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from torch import Tensor

from .clips.finish import require_size
from .clips.fit import Size, size_of
from .errors import InbetweenError
from .models.egoin.plan import Plan
from .models.egoin.plan_features import PlanFeatures
from .models.weights_file import Weights
from .presets import FITS, FRAMES, MAX_KEYFRAMES, MAX_LENGTH, MAX_SEGMENT, MOTION_RANGE, PACINGS

MAX_WORK_PIXELS = 1280 * 1280


def require_work_size(size: Size) -> Size:
    width, height = size
    if width % 8 or height % 8 or width * height > MAX_WORK_PIXELS:
        raise InbetweenError(
            f"The model can't work at {width}x{height}. Give sides in multiples of 8, and at most "
            f"{MAX_WORK_PIXELS:,} pixels. In ComfyUI, Fit Images does that."
        )
    return size


def lengths_for(seconds: Sequence[float], frame_rate: float, loop: bool) -> list[int]:
    """Each segment's frames, with both ends, such that the clip plays for the sum of the seconds."""
    marks = [0, *(round(time * frame_rate) for time in accumulate(seconds))]
    marks[-1] -= not loop  # the last keyframe is on show for a frame too
    return [stop - start + 1 for start, stop in pairwise(marks)]


def boundaries(plan: Plan | None, start: float = 0, stop: float = 1) -> list[float]:
    """Where a plan's steps start and end inside a part of the timeline, as fractions of that part."""
    times = {time for step in (plan.steps if plan else ()) for time in (step.start, step.end)}
    return sorted((time - start) / (stop - start) for time in times if start < time < stop)


@dataclass(frozen=True)
class Request:
    images: Sequence[Tensor]
    """Each (H, W, C) in [0, 1]."""
    prompts: Sequence[str] = ()
    """None, one for the whole clip, or one per image."""
    frames: int | Sequence[int] = FRAMES
    """Of every segment, or of each, with both of its ends."""
    seed: int = 0
    size: Size | None = None
    work_size: Size | None = None
    loop: bool = False
    raw: bool = False
    plan: Plan | None = None
    plan_features: PlanFeatures | None = None
    conditioning: Weights | None = None
    """A trained Transition Conditioning module, which needs the plan and its features."""
    backward: Weights | None = None
    """Tuned backward weights."""
    segment_prompts: Sequence[str] = ()
    """None, or what happens in each segment. An empty one leaves its segment to the images' prompts."""
    fit: str = FITS[0]
    pacing: str = PACINGS[0]
    motion: float = 1.0
    """Divides the frame rate that the model is told."""

    def __post_init__(self) -> None:
        images, segments = len(self.images), len(self.pairs)
        if not segments:
            raise InbetweenError("A transition needs two images or more, or one in a loop.")
        if images > MAX_KEYFRAMES:
            raise InbetweenError(f"There are {images} keyframes. Give at most {MAX_KEYFRAMES}.")
        if len(self.prompts) not in (0, 1, images):
            raise InbetweenError(
                f"There are {images} images and {len(self.prompts)} prompts. Give one prompt for the whole clip, "
                "or one for each image. Prompts for the segments between them have an option of their own."
            )
        for name, count in (("lengths", len(self.lengths)), ("segment prompts", len(self.segment_prompts) or segments)):
            if count != segments:
                made = f"{images} images{' in a loop' * self.loop} make {segments} segment(s)"
                raise InbetweenError(f"{made}, and there are {count} {name}. Give one for each.")
        for length in self.lengths:
            if not 2 <= length <= MAX_SEGMENT:
                raise InbetweenError(f"A segment can't have {length} frames. Ask for 2 to {MAX_SEGMENT}.")
        if self.length > MAX_LENGTH:
            raise InbetweenError(f"The clip would have {self.length} frames. Ask for at most {MAX_LENGTH}.")
        if self.plan and any(self.segment_prompts):
            raise InbetweenError("A plan and segment prompts both say what happens when. Give only one of them.")
        if self.fit not in FITS or self.pacing not in PACINGS:
            raise InbetweenError(f"Choose a fit from {', '.join(FITS)} and a pacing from {', '.join(PACINGS)}.")
        if not MOTION_RANGE[0] <= self.motion <= MOTION_RANGE[1]:
            raise InbetweenError(f"The motion is {self.motion}. Give {MOTION_RANGE[0]} to {MOTION_RANGE[1]}.")
        require_size(self.output_size)
        if self.work_size:
            require_work_size(self.work_size)

    @property
    def lengths(self) -> list[int]:
        return [self.frames] * len(self.pairs) if isinstance(self.frames, int) else [*self.frames]

    @property
    def timeline(self) -> int:
        """The frames from the first image to the last, or in a loop back to the first."""
        return sum(self.lengths) - len(self.pairs) + 1

    @property
    def length(self) -> int:
        """The frames that are delivered. A loop doesn't repeat its first."""
        return self.timeline - self.loop

    @property
    def spans(self) -> list[tuple[float, float]]:
        """When each segment starts and ends, as fractions of the timeline."""
        marks, steps = accumulate((length - 1 for length in self.lengths), initial=0), self.timeline - 1
        return [*pairwise(mark / steps for mark in marks)]

    @property
    def output_size(self) -> Size:
        return self.size or size_of(self.images[0])

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The images at the ends of each segment."""
        count = len(self.images)
        return [(index, (index + 1) % count) for index in range(count if self.loop else count - 1)]

    @property
    def captions(self) -> list[str]:
        return [*self.prompts] if len(self.prompts) > 1 else ["".join(self.prompts)] * len(self.images)

    def holds(self, segment: int) -> list[float]:
        return boundaries(self.plan, *self.spans[segment])

    def require_plannable(self) -> None:
        """Asked before a VLM is loaded."""
        if not self.plan and (len(self.pairs) > 1 or any(self.segment_prompts)):
            raise InbetweenError(
                "The planner plans from one image to one other, by the first's prompt. For more, give a plan of "
                "your own, or choose the plain task and give each segment a prompt."
            )
