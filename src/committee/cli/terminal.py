"""Print lines, tables and JSON. Control characters from a user's file are shown, not obeyed."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import TextIO, TypeAlias

from committee.reporting.text import escape_controls, metric_title

TableRow: TypeAlias = dict[str, object]  # A row of a printed table, or an object in JSON.

# Outside this range a number is printed with an exponent.
_MIN_PLAIN, _MAX_PLAIN = 1e-3, 1e12


def echo(line: object = "", stream: TextIO | None = None) -> None:
    """Print a line, with escapes for whatever the stream's encoding lacks."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(escape_controls(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def notify(kind: str, message: object) -> None:
    """Print a note, a warning or an error as one line on standard error."""
    one_line = " ".join(line.strip() for line in str(message).splitlines())
    echo(f"{kind}: {one_line}", sys.stderr)


def show_notes(notes: Sequence[str]) -> None:
    for note in notes:
        notify("Note", note)


def show_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns of text are aligned to the left, and columns of numbers to the right."""
    from rich.cells import cell_len as display_width

    lines = [[_format(value) for value in row] for row in (header, *rows)]
    widths = [max(map(display_width, column)) for column in zip(*lines, strict=True)]
    is_text = [
        any(isinstance(value, str) for value in column) for column in zip(*rows, strict=True)
    ]
    for line in lines:
        padded = []
        for text, width, is_left in zip(line, widths, is_text, strict=True):
            padding = " " * (width - display_width(text))
            padded.append(text + padding if is_left else padding + text)
        echo("  ".join(padded).rstrip())


def show_records(records: Sequence[Mapping[str, object]]) -> None:
    """Print a table with a column for each key that has a value somewhere."""
    keys = [key for key in records[0] if any(_format(record[key]) for record in records)]
    titles = [metric_title(key) for key in keys]
    show_table(titles, [[record[key] for key in keys] for record in records])


def _format(value: object) -> str:
    value = _finite(value)
    if not isinstance(value, float):
        return "" if value is None else escape_controls(value)
    if value and not _MIN_PLAIN <= abs(value) < _MAX_PLAIN:
        return f"{value:.2e}"
    return f"{value:.4f}" if abs(value) < 100 else f"{value:,.1f}"


def show_json(document: TableRow) -> None:
    print(json.dumps(_finite(document), indent=2))


def _finite(value: object) -> object:
    """The value with None for every NaN and infinity in it, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
