"""Changes the steps in the text of a plan, and leaves the rest of it as it was typed."""

from collections.abc import Sequence
from dataclasses import replace

from ...errors import InbetweenError
from .plan import Plan, Step
from .plan_lines import parse_lines, to_lines
from .plan_text import parse_plan, to_json, unfence

DIGITS = 4
"""Of a time that is written anew: a third is 33.33%."""
Edit = tuple[int | None, Step]
"""A step, and the index of the one that it replaces, if any."""


def with_steps(text: str, frames: int, edits: Sequence[Edit]) -> str:
    """Notes, details and talk around a fence all stay. So does the form of each range that can."""
    plan = parse_plan(text, frames)
    wanted = replace(plan, steps=tuple(step for _, step in edits))
    body = unfence(text.removeprefix("\ufeff"))
    start = len(text) - len(body) if text.endswith(body) else text.index(body, text.index("`"))
    before, after = text[:start], text[start + len(body) :]
    if body.lstrip().startswith(("{", "[")) and not _is_lines(body, frames, plan):
        return before + to_json(wanted) + after
    gentle = before + _rewritten(body, frames, plan, edits, keep_ranges=True) + after
    if _says(gentle, frames, wanted):
        return gentle
    return before + _rewritten(body, frames, plan, edits, keep_ranges=False) + after


def _rewritten(body: str, frames: int, plan: Plan, edits: Sequence[Edit], keep_ranges: bool) -> str:
    """A new step goes under the step that it follows in `edits`."""
    lines = body.splitlines()
    places = [number for number, line in enumerate(lines) if _is_step(line, frames)]
    written: dict[int, list[str]] = {place: [] for place in places}
    place = places[0]
    for source, step in edits:
        line = to_lines(Plan((_rounded(step),))).rstrip("\n")
        if source is not None:
            place, old = places[source], plan.steps[source]
            if keep_ranges and (old.start, old.end) == (step.start, step.end):
                head, found, tail = lines[place].rpartition(old.text)
                line = lines[place] if old == step else head + step.text + tail if found else line
        written[place].append(line)
    kept = (each for number, line in enumerate(lines) for each in written.get(number, [line]))
    return "\n".join(kept) + "\n" * body.endswith("\n")


def _rounded(step: Step) -> Step:
    start, end = round(step.start, DIGITS), round(step.end, DIGITS)
    return Step(step.text, start, end) if start < end else step


def _is_step(line: str, frames: int) -> bool:
    """Of a line in a plan that is sound as a whole: only a step can fail to be read out of its place."""
    try:
        return len(parse_lines(f"0-100%: a step\n{line}", frames).steps) > 1
    except InbetweenError:
        return True


def _is_lines(body: str, frames: int, plan: Plan) -> bool:
    try:
        return parse_lines(body, frames) == plan
    except InbetweenError:
        return False


def _says(text: str, frames: int, wanted: Plan) -> bool:
    """A line with no range moves when its neighbours do, so a kept line has to be read again."""
    try:
        return [*map(_rounded, parse_plan(text, frames).steps)] == [*map(_rounded, wanted.steps)]
    except InbetweenError:
        return False
