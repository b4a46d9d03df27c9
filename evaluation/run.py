"""The loop: one case at a time, through every method, so that only its scores outlive it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from ..clips.fit import Size
from ..clips.write import write_clip
from ..errors import InbetweenError, finite
from ..progress import Track, silent
from .cases import Case, Entry, checked_size
from .methods import Method, file_name
from .metrics import METRICS, WEIGHTLESS, Score, change, score, squared_error
from .networks import Networks
from .plot import TRUTH

REVERSAL = "reversal"
DECIMALS = 10
"""Below that, the reversal error of a symmetric method is only rounding."""


@dataclass(frozen=True)
class Options:
    metrics: Sequence[str] = WEIGHTLESS
    frames: int = 16
    size: Size | None = None
    seed: int = 0
    reversal: bool = False

    def __post_init__(self) -> None:
        if unknown := [name for name in self.metrics if name not in METRICS]:
            raise InbetweenError(f"{unknown[0]} is not a metric. Choose from {', '.join(METRICS)}, or all.")
        if self.frames < 3:
            raise InbetweenError(f"{self.frames} frames leave none between the ends. Score 3 or more.")
        if self.size:
            checked_size(self.size)


@dataclass(frozen=True)
class Scored:
    """What is kept of a case. Each dictionary is by method."""

    entry: Entry
    seed: int
    scores: dict[str, dict[str, Score]]
    change: dict[str, list[float]]
    seconds: dict[str, float]


@dataclass
class Outcome:
    scored: list[Scored] = field(default_factory=list)
    skipped: list[dict[str, Any]] = field(default_factory=list)


Keep = Callable[[Case, dict[str, Tensor]], None]
"""Is shown each scored case with its clips, before they are dropped."""


def evaluate(
    entries: Sequence[Entry],
    methods: Sequence[Method],
    options: Options,
    networks: Networks,
    keep: Sequence[Keep] = (),
    track: Track = silent,
    warn: Callable[[str], None] = lambda message: None,
) -> Outcome:
    """A case that fails in one method is left out of all of them, so that they stay paired."""
    check_names([method.name for method in methods])
    outcome = Outcome()
    for entry in track(entries, "Evaluating"):
        clips, seconds, reversal, at = {}, {}, {}, None
        try:
            case = entry.load(options.frames, options.size, options.seed)
            for method in methods:
                at, start = method.name, time.perf_counter()
                clips[at] = _made(method, case)
                seconds[at] = time.perf_counter() - start
                if options.reversal and method.reversible:
                    forward, backward = (_made(method, way) for way in case.both_ways())
                    reversal[at] = round(squared_error(forward, backward.flip(0)), DECIMALS)
            at = None
            scores = score(clips, case, options.metrics, networks)
        except InbetweenError as error:
            outcome.skipped.append({"id": entry.id, "task": entry.task, "method": at, "reason": str(error)})
            warn(f"{entry.id} is left out of every method. {error}")
            continue
        for name, value in reversal.items():
            scores[name][REVERSAL] = value
        curves = {name: change(clip) for name, clip in with_truth(case, clips).items()}
        outcome.scored.append(Scored(entry, case.seed, scores, curves, seconds))
        for each in keep:
            each(case, clips)
    if not outcome.scored:
        first = "".join(f" {each['id']}: {each['reason']}" for each in outcome.skipped[:1])
        raise InbetweenError(f"No case could be scored.{first}")
    return outcome


def check_names(names: Sequence[str]) -> None:
    taken = {TRUTH, ""}
    for name in names:
        if name.lower() in taken:
            raise InbetweenError(f'The name "{name}" is taken. Give each method a name of its own.')
        taken.add(name.lower())


def with_truth(case: Case, clips: dict[str, Tensor]) -> dict[str, Tensor]:
    return clips if case.truth is None else {TRUTH: case.truth, **clips}


def saver(folder: Path) -> Keep:
    """Writes PNG frames under METHOD/ID, where `given` reads them."""

    def save(case: Case, clips: dict[str, Tensor]) -> None:
        for name, clip in clips.items():
            write_clip(clip, folder / file_name(name) / file_name(case.id))

    return save


def _made(method: Method, case: Case) -> Tensor:
    clip, shape = method.make(case), (case.frames, *case.ends.shape[1:])
    if clip.shape != shape:
        raise InbetweenError(f"{method.name} made a clip of {tuple(clip.shape)}. It must be {shape}.")
    return finite(clip, method.name)
