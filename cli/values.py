"""Parsers for the values of options."""

import argparse
import re
from collections.abc import Callable
from typing import TypeVar

Number = TypeVar("Number", int, float)


def between(kind: Callable[[str], Number], low: float, high: float) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is out of range. Give a number from {low} to {high}.")
        return value

    return number


def size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([1-9]\d*)[xX×]([1-9]\d*)", text)):
        raise argparse.ArgumentTypeError(f"{text} is not a size. Write it as WIDTHxHEIGHT, such as 512x320.")
    return int(found[1]), int(found[2])
