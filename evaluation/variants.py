"""Ways to run the pipeline, as data: a preset, and the settings that differ from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args, get_type_hints

from ..errors import InbetweenError
from ..models.egoin.frame_text import Mixing
from ..presets import MAX_FRAMES, MAX_STEPS, Settings, settings_for

FULL, PLAIN = "full", "plain"
ABLATIONS: dict[str, dict[str, dict[str, Any]]] = {
    "vtg": {
        "without slerp noise": {"inversion_steps": 0},
        "without LoRA": {"lora_steps": 0},
        "without text slerp": {"text_slerp": False},
        "without bidirectional": {"backward_share": 0.0},
    }
}
RANGES = {
    "steps": (1, MAX_STEPS),
    "inversion_steps": (0, MAX_STEPS),
    "still_frames": (4, MAX_FRAMES),
    **dict.fromkeys(("eta", "rescale", "noise_strength", "injection"), (0, 1)),
    **dict.fromkeys(("backward_share", "guided_share", "fused_share"), (0, 1)),
}
WORDS: dict[str, dict[str, Any]] = {
    "mixing": {name: name for name in get_args(Mixing)},
    "from": {FULL: FULL, PLAIN: PLAIN},
}


@dataclass(frozen=True)
class Variant:
    name: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    preset: str = "fast"
    plain: bool = False
    """It starts from the backbone alone, and not from the settings of each case's task."""
    backward: Path | None = None
    """A file of tuned backward weights."""

    def settings(self, task: str) -> Settings:
        return replace(settings_for(PLAIN if self.plain else task, self.preset), **self.changes)

    def but(self, name: str, **changes: Any) -> "Variant":
        return replace(self, name=name, changes={**self.changes, **changes})


def ablation(name: str, full: Variant) -> list[Variant]:
    """`full` with each stage left out in turn."""
    return [full.but(label, **changes) for label, changes in ABLATIONS[name].items()]


def parse_variant(name: str, assignments: Sequence[str], full: Variant, plain: Variant) -> Variant:
    """Each assignment is FIELD=VALUE, for a field of `Settings`, `backward` (a file) or `from`."""
    changes = dict(map(_assignment, assignments))
    base, backward = plain if changes.pop("from", FULL) == PLAIN else full, changes.pop("backward", None)
    return replace(base.but(name, **changes), backward=backward or base.backward)


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    name = name.replace("-", "_")
    hints = get_type_hints(Settings) | {"backward": Path, "from": str}
    if not (equals and value and name in hints):
        raise InbetweenError(f"{text} sets nothing. Write FIELD=VALUE, with one of {', '.join(hints)}.")
    kind = (get_args(hints[name]) or [hints[name]])[0]
    if words := WORDS.get(name, {"true": True, "false": False} if kind is bool else {}):
        if value.lower() not in words:
            raise InbetweenError(f"{name} can't be {value}. Give {' or '.join(words)}.")
        return name, words[value.lower()]
    if kind not in (int, float):
        return name, kind(value)
    low, high = RANGES.get(name, (0, 10**6))
    try:
        number = kind(value)
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        whole = "whole " * (kind is int)
        raise InbetweenError(f"{name} can't be {value}. Give a {whole}number from {low} to {high}.")
    return name, number
