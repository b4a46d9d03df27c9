"""The line form of a plan, quick to type: one step a line, such as `0-40%: a hand opens the door`."""

import re
from decimal import Decimal
from itertools import groupby
from typing import Any

from ...errors import InbetweenError
from .plan import Plan, Step

_NUMBER = r"-?(?:\d+(?:[.,]\d+)?|\.\d+)"
_RANGE = re.compile(
    rf"[\[(]?(?P<frames>frames? ?)?(?P<start>{_NUMBER}) ?(?P<percent>%)? ?"
    rf"(?:(?:->|[-‐‑–—−~→]+|to|\.\.+) ?(?P<end>{_NUMBER}) ?(?P<end_percent>%)?)?"
    r" ?(?P<close>[\])] ?[:：]?|[:：](?!\d))? ?(?P<text>.*)",
    re.IGNORECASE,
)
_PAIR = r"\d[\d.,]* ?%? ?(?:[-–—]|to) ?\d[\d.,]*"
_MISPLACED = re.compile(
    "|".join(
        [
            r"^[\[(]?\d[\d.,:]* ?(?:s|secs?|seconds?)? ?(?:[-–—]|to) ?\d",  # 0-2s, 0:00-0:02
            r"\d ?[%s] ?[:：]",  # at 50%:
            r"^[01](?:\.\d+)?[ ,;]+[01](?:\.\d+)?[ ,;]",  # a spreadsheet's cells
            rf"{_PAIR} ?(?:% ?(?:[|\])]|$)|s? ?[\])]\.?$|[:：](?!\d))",  # | 0-40% |, (0-7), From 0 to 7:
            rf"(?:frames? ?|[:：] ?){_PAIR}\.?$",
        ]
    ),
    re.IGNORECASE,
)
"""Times in a line that does not start with a range. Read as text, they would be ignored."""
_MARKER = re.compile(r"(?:[-*•]|\d+[.)]) |step ?\d+ ?[:.)] ?", re.IGNORECASE)
_DETAIL = re.compile(r"(instruction|objects|first[ _]state|last[ _]state) ?[:：] ?(.*)", re.IGNORECASE)
_SKIPPED = re.compile(r"#.*|(?:steps|plan) ?:|[-=_*]*", re.IGNORECASE)
_FORMS = "Write it as `0-40%: a door opens`, `frames 0-7: a door opens`, or with no numbers in front."

Range = tuple[float, float]


def parse_lines(text: str, frames: int) -> Plan:
    details: dict[str, Any] = {}
    lines: list[tuple[int, str, Step | None]] = []
    for number, raw in enumerate(text.splitlines(), 1):
        line = " ".join(raw.replace("\u200b", "").replace("\ufeff", "").replace("**", "").split())
        if _SKIPPED.fullmatch(line):
            continue
        if marker := _MARKER.match(line):
            line = line[marker.end() :]
        try:
            if detail := _DETAIL.fullmatch(line):
                key = detail[1].lower().replace(" ", "_")
                if key in details:
                    raise InbetweenError(f'"{detail[1]}" is given twice. Keep one of them.')
                details[key] = detail[2]
            else:
                words, times = _split(line, frames, len(lines) + 1)
                step = Step(words, *(times or (0, 1)))
                lines.append((number, step.text, step if times else None))
        except InbetweenError as error:
            raise InbetweenError(f"Line {number}: {error}") from error
    if not lines:
        raise InbetweenError("The plan has no steps. Write one a line, such as `0-40%: a door opens`.")
    objects = tuple(name for name in details.pop("objects", "").split(",") if name.strip())
    return Plan(_timed(lines), objects=objects, **details)


def to_lines(plan: Plan) -> str:
    details = {
        "instruction": plan.instruction,
        "objects": ", ".join(plan.objects),
        "first state": plan.first_state,
        "last state": plan.last_state,
    }
    lines = [f"{key}: {value}" for key, value in details.items() if value]
    lines += [f"{_percent(step.start)}-{_percent(step.end)}%: {step.text}" for step in plan.steps]
    return "\n".join(lines) + "\n"


def _percent(time: float) -> str:
    return f"{(Decimal(str(time)) * 100).normalize():f}"  # decimal, so that it is read back exactly


def _split(line: str, frames: int, position: int) -> tuple[str, Range | None]:
    """The text of the step that comes at `position`, and its range if it has one."""
    match = _RANGE.fullmatch(line)
    percent = match and (match["percent"] or match["end_percent"])
    if match and (match["close"] or (match["end"] and (percent or match["frames"]))):
        text = match["text"].lstrip("-–—,;| ")
        if re.search(rf" {_PAIR} ?% ?:", text):
            raise InbetweenError(f'"{line[:60]}" holds a second range. Put each step on a line of its own.')
        if not (match["end"] or match["frames"]):
            if match["start"] == str(position) and not percent:
                return text, None  # a numbered list
            raise InbetweenError(f'"{line[:60]}" has one number where a range has two. {_FORMS}')
        written = (match["start"], match["end"] or match["start"])
        start, end = (Decimal(number.replace(",", ".")) for number in written)
        if percent:
            return text, (float(start / 100), float(end / 100))
        if written == ("0", "1") and not match["frames"]:
            raise InbetweenError("0-1 could be the whole clip or its first two frames. Write 0-100% or frames 0-1.")
        if match["frames"] or all(number.lstrip("-").isdigit() for number in written):
            return text, _frame_range(text, start, end, frames)
        return text, (float(start), float(end))
    if _MISPLACED.search(line):
        raise InbetweenError(f'"{line[:60]}" seems to hold a range, in a form that is not known. {_FORMS}')
    if line.endswith((":", "：")):
        raise InbetweenError(f'"{line[:60]}" reads as a heading. Put # in front, or drop the colon if it is a step.')
    return line, None


def _frame_range(text: str, first: Decimal, last: Decimal, frames: int) -> Range:
    """Both frames belong to the step, so it reaches half a frame beyond each."""
    name = f'"{text[:60]}" runs from frame {first} to frame {last}'
    if first > last:
        raise InbetweenError(f"{name}. Put the earlier frame first.")
    if first < 0 or last >= frames:
        raise InbetweenError(
            f"{name}, and a clip of {frames} frames has frames 0 to {frames - 1}. "
            "Change the numbers, or add % if they are percentages."
        )
    span = max(frames - 1, 0.5)
    return max((float(first) - 0.5) / span, 0.0), min((float(last) + 0.5) / span, 1.0)


def _timed(lines: list[tuple[int, str, Step | None]]) -> tuple[Step, ...]:
    """Each run of steps with no range shares evenly the time between its neighbours."""
    steps: list[Step] = []
    for untimed, group in groupby(lines, lambda line: line[2] is None):
        run = list(group)
        if not untimed:
            steps += [step for *_, step in run if step]
            continue
        start = steps[-1].end if steps else 0.0
        end = next((step.start for *_, step in lines[len(steps) :] if step), 1.0)
        if start >= end:
            raise InbetweenError(
                f'Line {run[0][0]}: "{run[0][1][:60]}" has no range, and the steps around it leave it no '
                "time. Give it a range, or put # in front if it is a note."
            )
        edges = [*(start + (end - start) * index / len(run) for index in range(len(run))), end]
        steps += [Step(text, *edges[index : index + 2]) for index, (_, text, _) in enumerate(run)]
    return tuple(steps)
