"""A plan: the steps of an action, each with the part of the clip in which it happens."""

import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from difflib import get_close_matches
from typing import Any

from ...errors import InbetweenError

VERSION = 1
MAX_STEPS = 16
MAX_OBJECTS = 16
MAX_CHARACTERS = 2000
"""Of any one text in a plan."""


@dataclass(frozen=True)
class Step:
    """Times are fractions of the clip: 0 is its first frame and 1 its last."""

    text: str
    start: float
    end: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", _text(self.text, "A step's text"))
        if not self.text:
            raise InbetweenError("A step has no text. Say what happens in it, or remove it.")
        name = f'"{self.text[:60]}"'
        for time in (self.start, self.end):
            if isinstance(time, bool) or not isinstance(time, int | float):
                raise InbetweenError(f"{name} has {time!r} as a time. Give start and end as numbers, 0 to 1.")
        if not (0 <= self.start <= 1 and 0 <= self.end <= 1):
            raise InbetweenError(
                f"{name} runs from {self.start} to {self.end}, which is outside the clip. "
                "Keep its times within 0 to 1, which is 0% to 100%."
            )
        if self.start >= self.end:
            raise InbetweenError(
                f"{name} starts at {self.start:.0%} and ends at {self.end:.0%}. Make it end after it starts."
            )


@dataclass(frozen=True)
class Plan:
    """Steps may overlap, leave gaps and come in any order: their times alone say when they happen."""

    steps: tuple[Step, ...]
    instruction: str = ""
    objects: tuple[str, ...] = ()
    first_state: str = ""
    last_state: str = ""

    def __post_init__(self) -> None:
        if not 1 <= len(self.steps) <= MAX_STEPS:
            raise InbetweenError(f"The plan has {len(self.steps)} steps. Give it from 1 to {MAX_STEPS}.")
        if not isinstance(self.objects, list | tuple) or len(self.objects) > MAX_OBJECTS:
            raise InbetweenError(f'Give the plan\'s "objects" as a list of at most {MAX_OBJECTS} names.')
        for key in ("instruction", "first_state", "last_state"):
            object.__setattr__(self, key, _text(getattr(self, key), f'The plan\'s "{key}"'))
        object.__setattr__(self, "steps", tuple(self.steps))
        object.__setattr__(self, "objects", tuple(_text(name, "An object's name") for name in self.objects))

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "instruction": self.instruction,
            "objects": list(self.objects),
            "first_state": self.first_state,
            "last_state": self.last_state,
            "steps": [asdict(step) for step in self.steps],
        }

    @classmethod
    def from_dict(cls, data: Any) -> "Plan":
        if not isinstance(data, Mapping):
            raise InbetweenError('A plan in JSON is an object. Write it as {"steps": [...]}.')
        if data.get("version", VERSION) != VERSION:
            raise InbetweenError(
                f"The plan has version {data['version']!r}, and this release reads version {VERSION}. "
                f'Write "version": {VERSION}, or update Inbetween.'
            )
        known = [field.name for field in fields(cls)]
        _check_keys(data, ["version", *known], "The plan")
        if not isinstance(data.get("steps"), list):
            raise InbetweenError('The plan has no list of "steps". Add one.')
        steps = tuple(_step(step, number) for number, step in enumerate(data["steps"], 1))
        return cls(steps, **{key: data[key] for key in known[1:] if data.get(key) is not None})


def _step(data: Any, number: int) -> Step:
    keys = [field.name for field in fields(Step)]
    if isinstance(data, Mapping):
        _check_keys(data, keys, f"Step {number}")
    if not isinstance(data, Mapping) or len(data) < len(keys):
        raise InbetweenError(
            f'Step {number} is incomplete. Write it as {{"text": "a door opens", "start": 0, "end": 0.4}}.'
        )
    try:
        return Step(**data)
    except InbetweenError as error:
        raise InbetweenError(f"Step {number}: {error}") from error


def _check_keys(data: Mapping[str, Any], known: list[str], name: str) -> None:
    for key in data:
        if key not in known:
            close = get_close_matches(key, known, n=1)
            remedy = f'Did you mean "{close[0]}"?' if close else f"Use only {', '.join(known)}."
            raise InbetweenError(f'{name} has the unknown key "{key[:60]}". {remedy}')


def _text(text: Any, name: str) -> str:
    """One spelling for all that look alike: single spaces, and accents composed with their letters."""
    if not isinstance(text, str):
        raise InbetweenError(f"{name} is not text. Put it in double quotes.")
    if len(text) > MAX_CHARACTERS:
        raise InbetweenError(f"{name} has {len(text)} characters. Shorten it to {MAX_CHARACTERS} or fewer.")
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    if broken := next((letter for letter in text if unicodedata.category(letter) in {"Cc", "Cs"}), None):
        raise InbetweenError(f"{name} holds {broken!r}, which is not a character of text. Remove it.")
    return text
