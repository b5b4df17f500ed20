"""Read lines of bounded length, since a small compressed file can unpack to one of gigabytes."""

from collections.abc import Iterator
from functools import partial
from typing import TextIO

MAX_LINE_CHARACTERS = 2**24


def read_line(text: TextIO) -> str:
    """The next line, or the rest of one. It is empty at the end of the text."""
    line = text.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS:
        raise ValueError(f"it has a line of over {MAX_LINE_CHARACTERS:,} characters, the limit.")
    return line


def read_lines(text: TextIO) -> Iterator[str]:
    """The remaining lines, one at a time."""
    return iter(partial(read_line, text), "")
