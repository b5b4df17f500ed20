"""Find the line that names the columns, below any title, and tidy the names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from committee.data.limits import MAX_COLUMNS, check_limit
from committee.data.text_values import quoted
from committee.io.notes import Notes
from committee.io.option_names import option
from committee.io.records import ReadHints, ReadOptions

SEARCHED_ROWS = 100  # The header must be among this many first rows.
TextRows = Sequence[Sequence[str]]
# Before a digit, a hyphen or point may be a sign or a decimal mark. Between digits, all count.
_WORD_JOINT = re.compile(r"(?<=[^\W_])[ _.-]++(?=[^\W\d])|(?<=[^\W\d_])[ _]++(?=\d)|[ _](?=[(\[])")


def tidy(name: str) -> str:
    """A name on one line, with single plain spaces.

    >>> tidy(" Review\\nDate ")
    'Review Date'
    """
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def name_key(name: str) -> str:
    """A key shared by names that differ only in letter case, or in what joins their words.

    >>> {name_key(name) for name in ("Order Date", "order_date", "orderDate", "order.date")}
    {'orderdate'}
    >>> name_key("x 1"), name_key("x-1"), name_key("x1_1")
    ('x1', 'x-1', 'x1_1')
    """
    return _WORD_JOINT.sub("", tidy(name)).casefold()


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
    if not keys:
        return [0] * len(rows)
    # Most values are numbers, which are slow to turn into keys and can only match as they are.
    return [
        len(keys.intersection(each if _is_plain_number(each) else name_key(each) for each in row))
        for row in rows
    ]


def _is_plain_number(text: str) -> bool:
    return not text.strip("0123456789.-")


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
