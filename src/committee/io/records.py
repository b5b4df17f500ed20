"""What the user says of a file, what a format hands on, and what reading finds out."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, SupportsInt

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from committee.io.option_names import option

MAX_COLUMNS = 100_000
MAX_ROWS = 2**31 - 1  # of a file that is read whole


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. None leaves the choice to the file."""

    encoding: str | None = None
    sep: str | None = None
    skip_rows: int = 0
    header: bool | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    day_first: bool | None = None
    sheet: str | None = None
    not_missing: tuple[str, ...] = ()  # usual markers that are words here, such as the region NA

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise ValueError(f"{option('sep')} takes one character, such as ';', not {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"{option('decimal')} takes '.' or ',', not {self.decimal!r}.")
        if both := set(self.missing).intersection(self.not_missing):
            raise ValueError(
                f"{quoted(min(both))} cannot be both {option('missing')} "
                f"and {option('not_missing')}."
            )
        if self.skip_rows < 0:
            raise ValueError(f"{option('skip_rows')} cannot be negative, but is {self.skip_rows}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{option('encoding', self.encoding)} is no known encoding.") from None


class ReadHints(NamedTuple):
    """What is expected of a file. It yields to the options, and to what the file shows."""

    names: tuple[str, ...] = ()
    sep: str | None = None
    sheet: str | None = None
    encoding: str | None = None


class RowBlock(NamedTuple):
    """Consecutive rows. Strings are still to be read; every other type is as declared."""

    cells: pa.Table
    weights: NDArray[np.float64] | None = None
    rows_in_file: int = 0  # where the format states them beforehand


@dataclass(frozen=True)
class FileColumn:
    """How a column was read, and so how the same column of a later file will be."""

    name: str
    kind: Literal["number", "date", "time", "text", "id"]  # in an id, no word means "missing"
    decimal: str | None = None
    percent: bool = False
    day_first: bool | None = None
    levels: tuple[Any, ...] | None = None  # the categories that a model knows


class Notes:
    """What the user should know of a file. The same remark on later rows adds to its count."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.n_empty_rows = 0  # worth a remark only where rows must line up
        self._examples: dict[str, str] = {}

    def add(self, remark: str, count: SupportsInt = 0, example: str = "") -> None:
        self.counts[remark] = self.counts.get(remark, 0) + int(count)
        self._examples.setdefault(remark, example)

    def lines(self) -> list[str]:
        return [
            f"{remark}: {count:,} {'cell,' if count == 1 else 'cells, such as'} "
            f"{self._examples[remark]}."
            if count
            else f"{remark}."
            for remark, count in sorted(self.counts.items())
        ]


def quoted(text: object, width: int = 60) -> str:
    """A user's text for a message: in quotes, escaped and short."""
    text = str(text)
    return repr(text if len(text) <= width else f"{text[:width]}...")
