"""Match a file's columns with the expected ones, and say what will help if some are absent."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import get_close_matches

import pyarrow as pa

from committee.data.text_values import quoted
from committee.io.header import SEARCHED_ROWS, name_key, positional_name, tidy
from committee.io.mixed_columns import shown_rows
from committee.io.option_names import command_option, option
from committee.io.records import ReadOptions

_MAX_LISTED_COLUMNS = 10
_MIN_NAME_SIMILARITY = 0.75
_MAX_SHOWN_CHARACTERS = 200
_NUMBER = re.compile(r"[-+]?[\d.,]*\d( \(\d+\))?")  # A repeated name ends in its count.
_POSITIONAL_NAME = re.compile(r"column\d+")


def match_names(table: pa.Table, expected: Sequence[str]) -> pa.Table:
    """The table, with the `expected` spelling of names that are written in another style.

    An exact match comes first, then one but for case and spacing, then one by `name_key`.
    """
    names = table.column_names
    for key_of in (_case_key, name_key):
        unmatched = set(expected).symmetric_difference(names)
        wanted = defaultdict(list)
        for name in unmatched.intersection(expected):
            wanted[key_of(name)].append(name)
        if not wanted:
            break
        found = defaultdict(list)
        for position, name in enumerate(names):
            if name in unmatched:
                found[key_of(name)].append(position)
        for key, positions in found.items():
            if len(wanted[key]) != 1:
                continue
            if len(positions) > 1:
                first, second = (quoted(names[position]) for position in positions[:2])
                raise ValueError(
                    f"both {first} and {second} could be {quoted(wanted[key][0])}. "
                    "Give one of them that very name."
                )
            names[positions[0]] = wanted[key][0]
    return table if names == table.column_names else table.rename_columns(names)


def _case_key(name: str) -> str:
    return tidy(name).casefold()


def check_columns(
    table: pa.Table, required: Sequence[str], options: ReadOptions, features: Collection[str] = ()
) -> None:
    """Raise if a required column is absent. `features` are those that a model needs."""
    names = set(table.column_names)
    absent = [name for name in required if name not in names]
    if not absent:
        return
    listed = ", ".join(map(quoted, absent[:_MAX_LISTED_COLUMNS]))
    if len(absent) > _MAX_LISTED_COLUMNS:
        listed += ", ..."
    others = sorted(names.difference(required))
    is_header_right = len(absent) < len(required)
    advice = None if is_header_right else _reading_advice(absent, table, options)
    close = get_close_matches(absent[0], others, n=1, cutoff=_MIN_NAME_SIMILARITY)
    if advice:
        detail = f"{_start_of(table)} {advice}"
    elif close:
        detail = f"Did you mean {quoted(close[0])}?"
    elif absent[0] in features:
        detail = _feature_advice([name for name in absent if name in features])
        detail = detail if is_header_right else f"{_start_of(table)} {detail}"
    else:
        detail = _start_of(table)
    raise ValueError(f"it has no column {listed}. {detail}")


def _start_of(table: pa.Table) -> str:
    rows = [table.column_names, *shown_rows(table.slice(0, 1))]
    shown = " then ".join(quoted(", ".join(row), _MAX_SHOWN_CHARACTERS) for row in rows)
    return f"It starts {shown}."


def _feature_advice(absent: list[str]) -> str:
    if len(absent) > _MAX_LISTED_COLUMNS:
        return "The model needs them all."
    pronoun = "it" if len(absent) == 1 else "them"
    flag = command_option("ignore", absent)
    without = f"with {flag}" if flag else f"without {pronoun}"
    needed = ", ".join(map(quoted, absent))
    return f"The model needs {needed}. Add {pronoun}, or fit again {without}."


def _reading_advice(absent: list[str], table: pa.Table, options: ReadOptions) -> str | None:
    """The one option that the file's first lines call for, if there is one."""
    names = table.column_names
    are_positional = all(map(_POSITIONAL_NAME.fullmatch, absent))
    if options.header is False:
        if are_positional:
            return f"Its last column is {quoted(positional_name(len(names) - 1))}."
        return f"If its first line holds the names, give {option('header', True)}."
    if sep := _separator_beside(absent[0], names):
        return f"If {sep!r} separates its columns, give {option('sep', sep)}."
    if options.skip_rows:
        return f"If that is not the header, lower {option('skip_rows')}."
    if options.sheet:
        return f"If the table is on another sheet, leave out {option('sheet')}."
    if options.encoding and not absent[0].isascii() and not "".join(names).isascii():
        return f"If those letters are wrong, change {option('encoding')}."
    if are_positional or 2 * sum(bool(_NUMBER.fullmatch(name)) for name in names) >= len(names):
        return (
            f"If it has no header, give {option('header', False)}, "
            f"which calls the columns {positional_name(0)}, {positional_name(1)} and so on."
        )
    if len(names) == 1 and len(table) >= SEARCHED_ROWS:
        return f"If the header lies below line {SEARCHED_ROWS}, give {option('skip_rows')}."
    return None


def _separator_beside(name: str, names: list[str]) -> str | None:
    """The character that sets the name off inside a header that was not split."""
    if len(names) != 1:
        return None
    escaped = re.escape(name)
    match = re.search(rf'(?i)(?:^|\W){escaped}"?([^\w"])|([^\w"])"?{escaped}"?$', names[0])
    return match and (match[1] or match[2])
