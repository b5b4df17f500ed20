"""Find the line that names the columns, below any title, and tidy the names."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from committee.data.limits import MAX_COLUMNS, check_limit
from committee.io.notes import Notes, quoted
from committee.io.option_names import option
from committee.io.records import ReadHints, ReadOptions

SEARCHED_ROWS = 100  # The header must be among this many first rows.
TextRows = Sequence[Sequence[str]]


def tidy(name: str) -> str:
    """A name on one line, with single plain spaces.

    >>> tidy(" Review\\nDate ")
    'Review Date'
    """
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def name_key(name: str) -> str:
    """A key shared by names that differ only in spacing or letter case."""
    return tidy(name).casefold()


def positional_name(position: int) -> str:
    """The name of a column that has none."""
    return f"column{position}"


def column_names(header: Sequence[str]) -> list[str]:
    """Distinct, tidy names: a blank one is called by its position, a repeat gets a number."""
    check_limit("it", len(header), MAX_COLUMNS, "columns")
    names: dict[str, None] = {}
    repeats = Counter[str]()
    for position, value in enumerate(header):
        name = stem = tidy(value) or positional_name(position)
        while name in names:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        names[name] = None
    return list(names)


def count_names(rows: TextRows, names: Iterable[str]) -> list[int]:
    """How many of the names each row holds."""
    keys = set(map(name_key, names))
    return [len(keys.intersection(map(name_key, row))) if keys else 0 for row in rows]


def find_header(
    rows: TextRows, options: ReadOptions, hints: ReadHints, notes: Notes
) -> tuple[list[str], int]:
    """The columns' names, and the number of rows above the data."""
    check_limit("it", max(map(len, rows), default=0), MAX_COLUMNS, "columns")
    n_filled = [sum(bool(value.strip()) for value in row) for row in rows]
    if not any(n_filled):
        where = f" after {option('skip_rows')}" if options.skip_rows else ""
        raise ValueError(f"it is empty{where}.")
    if options.header is False:
        return column_names([""] * max(map(len, rows))), 0
    n_known = count_names(rows, hints.names)

    def rank(row: int) -> tuple[int, bool]:
        is_wide = 2 * n_filled[row] > max(n_filled)  # A title fills few columns.
        return n_known[row], is_wide

    # Of equally good rows the first wins, since data may repeat a name.
    header = max(range(len(rows)), key=rank)
    if above := [row for row, count in zip(rows[:header], n_filled, strict=False) if count]:
        first = quoted(" ".join(above[0]).strip())
        notes.add(f"Skipped {len(above)} line(s) above the header, from {first}")
    return column_names(rows[header]), header + 1
