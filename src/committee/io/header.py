"""Find the line that names the columns, below any title, and tidy the names."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from committee.io.option_names import option
from committee.io.records import MAX_COLUMNS, Notes, ReadHints, ReadOptions, quoted

SEARCHED_ROWS = 100
Rows = Sequence[Sequence[str]]


def tidy(name: str) -> str:
    """A name on one line, with single plain spaces.

    >>> tidy(" Review\\nDate ")
    'Review Date'
    """
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def name_key(name: str) -> str:
    """Equal for names that differ only in spacing or letter case."""
    return tidy(name).casefold()


def unnamed(position: int) -> str:
    return f"column{position}"


def column_names(cells: Sequence[str]) -> list[str]:
    """Distinct, tidy names: a blank one is called by its position, a repeat gets a number."""
    if len(cells) > MAX_COLUMNS:
        raise ValueError(f"it has {len(cells):,} columns; the limit is {MAX_COLUMNS:,}.")
    names: dict[str, None] = {}
    repeats = Counter[str]()
    for position, cell in enumerate(cells):
        name = plain = tidy(cell) or unnamed(position)
        while name in names:
            repeats[plain] += 1
            name = f"{plain} ({repeats[plain] + 1})"
        names[name] = None
    return list(names)


def count_names(rows: Rows, names: Iterable[str]) -> list[int]:
    """How many of the names each row holds."""
    keys = set(map(name_key, names))
    return [len(keys.intersection(map(name_key, row))) if keys else 0 for row in rows]


def find_header(
    rows: Rows, options: ReadOptions, clues: ReadHints, notes: Notes
) -> tuple[list[str], int]:
    """The columns' names, and the number of rows above the data."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        where = f" after {option('skip_rows')}" if options.skip_rows else ""
        raise ValueError(f"it is empty{where}.")
    if options.header is False:
        return column_names([""] * max(map(len, rows))), 0
    found = count_names(rows, clues.names)
    # A title is narrow. Of equally good rows the first wins, since data may repeat a name.
    at = max(range(len(rows)), key=lambda row: (found[row], 2 * filled[row] > max(filled)))
    if above := [row for row, count in zip(rows[:at], filled, strict=False) if count]:
        first = quoted(" ".join(above[0]).strip())
        notes.add(f"Skipped {len(above)} line(s) above the header, from {first}")
    return column_names(rows[at]), at + 1
