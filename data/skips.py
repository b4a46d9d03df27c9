"""The clips that a command left out: counted, and each named in a file."""

import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..files import atomic

EXAMPLES = 5
"""Of each kind, in a summary."""


@dataclass(frozen=True)
class Skip:
    kind: str
    """Reads after a number, as "damaged" does."""
    name: str
    why: str


class Skips:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}

    def __enter__(self) -> "Skips":
        self._lines = tempfile.TemporaryFile()
        return self

    def __exit__(self, *_: Any) -> None:
        self._lines.close()

    def add(self, skip: Skip) -> None:
        line = " ".join(f"{skip.name}: {skip.why}".split()).encode(errors="backslashreplace")
        self._lines.write(b"%s\t%s\n" % (skip.kind.encode(), line))
        self.counts[skip.kind] += 1
        if self.counts[skip.kind] <= EXAMPLES:
            self._examples.setdefault(skip.kind, []).append(line.decode())

    def summary(self) -> str:
        """Each line begins with a line break, so that it can follow any sentence."""
        lines = []
        for kind, count in sorted(self.counts.items()):
            lines += [f"Skipped {count} {kind}:", *(f"  {line}" for line in self._examples[kind])]
            lines += [f"  and {count - EXAMPLES} more"] * (count > EXAMPLES)
        return "".join(f"\n{line}" for line in lines)

    def save(self, manifest: Path) -> str:
        """Writes the whole list beside `manifest`, and returns the summary."""
        path = manifest.with_name(f"{manifest.stem}.skipped.txt")
        if not self.counts:
            path.unlink(missing_ok=True)  # an earlier run's
            return ""
        self._lines.seek(0)
        with atomic(path) as draft, draft.open("wb") as file:
            shutil.copyfileobj(self._lines, file)
        return f"{self.summary()}\nAll of them are named in {path}."
