"""The files that give cases their captions and their assertions. TC-Bench's are read as they are."""

import json
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.manifest import TASKS
from ..errors import InbetweenError
from .cases import ASSERTION_FRAMES, Assertion, Entry

CAPTIONS = ("caption", "first_caption", "last_caption")
UNUSED = {"type", "video", "keywords"}
"""Fields of TC-Bench's prompts."""
UNCOUNTED = "other objects"
"""The type of assertion that TC-Bench leaves out of TCR."""

Annotate = Callable[[Entry, Any], Entry]


def annotated(entries: Sequence[Entry], path: Path, annotate: Annotate) -> tuple[list[Entry], list[str]]:
    """The entries with what the file says of them, and a note of any that it misses or names in vain."""
    try:
        rows = _rows(json.loads(path.read_bytes(), object_pairs_hook=_once_each))
    except InbetweenError as error:
        raise InbetweenError(f"{path}: {error}") from error
    except ValueError as error:
        raise InbetweenError(f"{path} is not JSON ({error}). Correct it, and save it as UTF-8.") from error
    result, missed = [], []
    for entry in entries:
        names = [name for name in dict.fromkeys(map(_id, (entry.id, *entry.aliases))) if name in rows]
        if len(names) > 1:
            raise InbetweenError(f"{path}: {' and '.join(names)} are the same case. Keep one of them.")
        try:
            result.append(annotate(entry, rows.pop(names[0])) if names else entry)
        except InbetweenError as error:
            raise InbetweenError(f"{path}, {names[0]}: {error}") from error
        missed += [] if names else [entry.id]
    if len(missed) == len(entries):
        raise InbetweenError(f'{path} names none of the cases. Call them by their ids, such as "{missed[0]}".')
    notes = {"says nothing of": missed, "has ids that match no case:": list(rows)}
    return result, [f"{path.name} {what} {_some(names)}." for what, names in notes.items() if names]


def with_captions(entry: Entry, row: Any) -> Entry:
    if isinstance(row, str):
        row = {"caption": row}
    elif isinstance(row, list) and len(row) == 2:
        row = {"first_caption": row[0], "last_caption": row[1]}
    elif not isinstance(row, dict):
        raise InbetweenError("Give one caption, a list of two, or an object of captions.")
    given = _once_each(
        [
            ("caption" if key == "prompt" else key, value)
            for key, value in row.items()
            if key not in UNUSED and value is not None
        ]
    )
    for key, value in given.items():
        if key not in (*CAPTIONS, "task"):
            raise InbetweenError(f'"{key}" is not a field. Use only {", ".join(CAPTIONS)} and task.')
        if not isinstance(value, str):
            raise InbetweenError(f'"{key}" is {value!r}. Give it as text, in quotes.')
    if (task := given.pop("task", entry.task).strip().lower()) not in TASKS:
        raise InbetweenError(f'"task" is {task!r}. Use one of {", ".join(TASKS)}.')
    return replace(entry, task=task, words=replace(entry.words, **{k: v.strip() for k, v in given.items()}))


def with_assertions(entry: Entry, row: Any) -> Entry:
    if not isinstance(row, list):
        raise InbetweenError("Give the assertions as a list, in square brackets.")
    counted = (each for each in row if not (isinstance(each, dict) and each.get("type") == UNCOUNTED))
    return replace(entry, words=replace(entry.words, assertions=tuple(map(_assertion, counted))))


def _assertion(item: Any) -> Assertion:
    given = item if isinstance(item, dict) else {"assertion": item}
    if unknown := given.keys() - {"assertion", "question", "frames", "type"}:
        raise InbetweenError(f'"{min(unknown)}" is not a field. Use only assertion, frames and type.')
    question, frames = given.get("assertion", given.get("question")), given.get("frames")
    if not (isinstance(question, str) and question.strip()):
        raise InbetweenError(f'{item!r} asks nothing. Write a question, alone or under "assertion".')
    if frames is None:
        return Assertion(question.strip())
    allowed = range(1, ASSERTION_FRAMES + 1)
    if not (isinstance(frames, list) and frames and all(frame in allowed for frame in frames)):
        raise InbetweenError(f'"frames" is {frames!r}. Give a list of numbers from 1 to {ASSERTION_FRAMES}.')
    return Assertion(question.strip(), tuple(sorted({int(frame) for frame in frames})))


def _rows(data: Any) -> dict[str, Any]:
    if isinstance(data, list) and all(isinstance(row, dict) and "id" in row for row in data):
        return _once_each([(_id(row.pop("id")), row) for row in data])
    if not isinstance(data, dict):
        raise InbetweenError('Give an object whose keys are ids, or a list of objects that each have an "id".')
    return _once_each([(_id(name), row) for name, row in data.items()])


def _id(name: object) -> str:
    """macOS stores the accents of file names apart from their letters."""
    return unicodedata.normalize("NFC", str(name).strip())


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = {}
    for key, value in pairs:
        if key in data:
            raise InbetweenError(f'"{key}" is given twice. Keep one of them.')
        data[key] = value
    return data


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
