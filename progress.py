"""How long loops report. The caller supplies the bar, and cancels by raising from it."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Track(Protocol):
    def __call__(self, items: Sequence[Item], label: str, /) -> Iterable[Item]: ...


def silent(items: Sequence[Item], label: str, /) -> Iterable[Item]:
    return items


def terminal(items: Sequence[Item], label: str, /) -> Iterable[Item]:
    from tqdm import tqdm

    return tqdm(items, desc=label, leave=False)
