"""Plans as text: JSON, or the line form of `plan_lines`, bare or fenced in backticks."""

import json
import re
from pathlib import Path
from typing import Any

from ...errors import InbetweenError
from ...files import atomic
from .plan import Plan
from .plan_lines import parse_lines, to_lines

MAX_LENGTH = 100_000
"""Characters in the text of a plan."""

_FENCE = re.compile(r"```+(?:[\w ]*\r?\n|json)?(.*?)```+", re.DOTALL | re.IGNORECASE)
_JSON = re.compile(r'\A(?:\{|\[\s*[{"\]])|"steps"\s*:')


def parse_plan(text: str, frames: int) -> Plan:
    """`frames` is the length of the clip that any frame numbers in `text` count in."""
    if len(text) > MAX_LENGTH:
        raise InbetweenError(f"The plan has over {MAX_LENGTH:,} characters. Give only the plan.")
    text = unfence(text.removeprefix("\ufeff"))
    if not _JSON.search(text.lstrip()):
        return parse_lines(text, frames)
    try:
        data = json.loads(text, object_pairs_hook=_once_each, parse_int=float)
    except json.JSONDecodeError as error:
        raise InbetweenError(
            f"The plan's JSON breaks at line {error.lineno}, column {error.colno} ({error.msg}). "
            "Look there for a missing bracket, a stray comma, a curly quote or a comment."
        ) from error
    except RecursionError as error:
        raise InbetweenError("The JSON is nested too deeply to be a plan. Give only the plan.") from error
    return Plan.from_dict({"steps": data} if isinstance(data, list) else data)


def read_plan(path: Path, frames: int) -> Plan:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return parse_plan(file.read(MAX_LENGTH + 1), frames)
    except UnicodeDecodeError as error:
        raise InbetweenError(f"{path.name} is not UTF-8 text. Save it again as UTF-8.") from error
    except OSError as error:
        raise InbetweenError(f"{path} can't be read ({error.strerror}). Name a plan's file.") from error
    except InbetweenError as error:
        raise InbetweenError(f"{path.name}: {error}") from error


def to_json(plan: Plan) -> str:
    return json.dumps(plan.to_dict(), indent=2, ensure_ascii=False) + "\n"


def write_plan(plan: Plan, path: Path) -> None:
    """In the line form if `path` ends in .txt, and otherwise as JSON."""
    with atomic(path) as draft:
        draft.write_text(to_lines(plan) if path.suffix.lower() == ".txt" else to_json(plan), encoding="utf-8")


def unfence(text: str) -> str:
    """What stands between backticks, as chat models write it, without the talk around it."""
    if text.lstrip().startswith("{"):
        return text
    blocks = _FENCE.findall(text)
    if len(blocks) > 1:
        raise InbetweenError(f"The text has {len(blocks)} blocks in backticks. Keep only one.")
    if not blocks and "```" in text:
        raise InbetweenError("The text opens ``` and never closes it, so it may be cut off. Give all of it.")
    if inline := re.fullmatch(r"\s*`([^`]*)`\s*", text):
        return inline[1]
    return blocks[0] if blocks else text


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = {}
    for key, value in pairs:
        if key in data:
            raise InbetweenError(f'The plan gives "{key[:60]}" twice in one object. Keep one of them.')
        data[key] = value
    return data
