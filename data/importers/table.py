"""CSV files, as they are released or as a spreadsheet saves them again."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from ...errors import InbetweenError

TITLE_LINES = 20
"""How far down the header may be."""


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, str]

    def whole_number(self, column: str) -> int:
        """Takes 1234, 1234.0, and 1,234 with any country's separator."""
        text = self.cells[column]
        if not re.fullmatch(r"[1-9]\d{0,2}[.,]000", text):  # thousands, or three decimals
            if re.fullmatch(r"[1-9]\d{0,2}([ ,.'’])\d{3}(\1\d{3})*((?!\1)[.,]0+)?", text):
                return int(re.sub(r"\D", "", re.sub(r"[.,]0{1,2}$", "", text)))
            if found := re.fullmatch(r"(\d+)([.,]0*)?", text):
                return int(found[1])
        raise InbetweenError(
            f'{self.place}: {column} is "{text}", not clearly a whole number. Write it in digits alone.'
        )


def read_table(path: Path, needed: Mapping[str, Sequence[str]], optional: Sequence[str] = ()) -> Iterator[Row]:
    """`needed` gives each column's other names. Their case, spacing and order are free."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            above, delimiter, header = _header(path, file, needed)
            names = {**needed, **dict.fromkeys(optional, ())}
            places = {column: _place(header, [column, *others]) for column, others in names.items()}
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            for cells in reader:
                place = f"{path}, line {above + reader.line_num}"
                if [*map(_key, cells)] == header or not any(map(str.strip, cells)):
                    continue
                if any(map(str.strip, cells[len(header) :])):
                    raise InbetweenError(
                        f"{place} has more cells than the header. Put double quotes around any text that "
                        f"holds {delimiter!r}."
                    )
                texts = dict(enumerate(map(str.strip, cells)))
                yield Row(place, {column: texts.get(index, "") for column, index in places.items()})
    except (UnicodeError, csv.Error) as error:
        raise InbetweenError(
            f"{path} can't be read ({error}). Save it as CSV in UTF-8, with its quotes in pairs."
        ) from error


def _header(path: Path, file: TextIO, needed: Mapping[str, Sequence[str]]) -> tuple[int, str, list[str]]:
    """The first line that names the needed columns, whichever delimiter it takes to see them."""
    for number, line in enumerate(islice(file, TITLE_LINES), 1):
        for delimiter in ",;\t|":
            header = [*map(_key, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))]
            if all(_place(header, [column, *others]) >= 0 for column, others in needed.items()):
                for column in needed:
                    if header.count(column) > 1:
                        raise InbetweenError(f"{path} has two columns named {column}. Keep one of them.")
                return number, delimiter, header
    raise InbetweenError(f"{path} has no header with the columns {', '.join(needed)}. Name a file that has.")


def _place(header: list[str], names: Sequence[str]) -> int:
    return next((header.index(name) for name in names if name in header), -1)


def _key(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.lower()))
