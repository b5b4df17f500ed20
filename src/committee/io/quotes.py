"""Rewrite two other ways of quoting as standard CSV, so that one parser reads them all."""

import re

import numpy as np

from committee.data.text_values import quoted
from committee.io.notes import Notes
from committee.io.search import contains

# The first pattern finds any value that opens a quote and does not simply close it. The second
# takes such a value whole if it is valid CSV, and otherwise up to the next tab or line end.
_UNUSUAL_QUOTE = r'(^|[\t\n])"([^"\t\n]|"")*([\t\n]|$|"[^"\t\n])'
_OPENED_VALUE = re.compile(r'"(?<![^\t\n]")(?:(?P<valid>(?:[^"]|"")*+"(?![^\t\n]))|[^\t\n]*)')
_CLOSING_QUOTE = re.compile(r'(?:[^"]|"")*+"')
_WEKA_ESCAPE = re.compile(r"""\\([\\'"%nrt])|''""")
_CONTROL_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t"}


def _in_quotes(value: str) -> str:
    return '"' + value.replace('"', '""') + '"'


def escape_stray_quotes(block: str, width: int, notes: Notes) -> str:
    """Tab-separated text, with those quotes escaped that are part of a value.

    TSV as defined has no quoting, so a value may start with a quote. Yet spreadsheets and pandas
    quote it like CSV. A quote is taken as text if it is not valid CSV, or would join whole rows.
    """
    if '"' not in block or not contains(block.encode(), _UNUSUAL_QUOTE):
        return block
    pieces = []
    position = 0
    while match := _OPENED_VALUE.search(block, position):
        if _is_stray(match, width):
            value = re.split("[\t\n]", match[0], maxsplit=1)[0]
            if match["valid"]:
                notes.add("Quotes that would join whole rows are read as text", 1, quoted(value))
            pieces += [block[position : match.start()], _in_quotes(value)]
            position = match.start() + len(value)
        else:
            pieces.append(block[position : match.end()])
            position = match.end()
    return "".join([*pieces, block[position:]])


def _is_stray(match: re.Match[str], width: int) -> bool:
    block = match.string
    if match["valid"] and "\n" not in match[0]:
        return False
    if not match["valid"] and _CLOSING_QUOTE.match(block, match.start() + 1):
        return True
    # A quote that is still open may close in the next block, so the next line has to tell.
    last = match.end() if match["valid"] else _line_end(block, match.end()) + 1
    lines = block[block.rfind("\n", 0, match.start()) + 1 : _line_end(block, last)].split("\n")
    rows = [line for line in lines if line]
    is_undecided = len(rows) == 1 and not block.startswith("\t", match.end())
    return not is_undecided and all(row.count("\t") == width - 1 for row in rows)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def convert_single_quotes(block: str, sep: str) -> str:
    """Text that is quoted as Weka writes CSV, with double quotes instead. Other text is unchanged.

    >>> print(convert_single_quotes(r"'a, b','it\\'s',c", ","))
    "a, b","it's",c
    >>> print(convert_single_quotes("'a','90s", ","))
    'a','90s
    """
    if "'" not in block or not _has_opening_quote(block, sep):
        return block
    boundary = rf"\n\x{ord(sep):02x}"
    if contains(block.encode(), f'(^|[{boundary}]) *"'):
        return block
    opened = rf"'(?<![^{boundary}]')(?:((?:[^'\\\n]|\\.|'')*+)'(?![^{boundary}]))?"
    pieces = re.split(opened, block)
    values = pieces[1::2]
    if None in values:  # One is never closed, so they are apostrophes.
        return block
    converted = {value: _in_quotes(_WEKA_ESCAPE.sub(_unescape, value)) for value in set(values)}
    pieces[1::2] = [converted[value] for value in values]
    return "".join(pieces)


def _has_opening_quote(block: str, sep: str) -> bool:
    """Text is full of apostrophes, and this tells them from quotes faster than a pattern does."""
    characters = np.frombuffer(block.encode(), np.uint8)
    previous = characters[np.flatnonzero(characters[1:] == ord("'"))]
    return block.startswith("'") or bool(np.isin(previous, [ord("\n"), ord(sep)]).any())


def _unescape(match: re.Match[str]) -> str:
    return _CONTROL_CHARACTERS.get(match[1], match[1]) if match[1] else "'"
