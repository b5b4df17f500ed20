"""Weka's ARFF: dense and sparse rows, dates, row weights and quoted values."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from committee.io.header import column_names
from committee.io.records import RowBlock, quoted

_CELLS_A_BLOCK = 1_000_000
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}'"]|[^\s,{}%'"][^\s,{}%]*""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATE_PARTS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"},
    **{"d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S"},
    **{"SSS": "%f", "a": "%p", "EEE": "%a", "EEEE": "%A", "Z": "%z", "XXX": "%z", "z": "%Z"},
}

Lines = Iterator[tuple[int, list[str]]]


class _Attribute(NamedTuple):
    name: str
    parse: Callable[[str], Any]
    omitted: Any  # what a sparse row means by leaving it out
    to_array: Callable[[Any], pa.Array]


def read_arff(text: Iterable[str]) -> Iterator[RowBlock]:
    lines = ((at, tokens) for at, line in enumerate(text, 1) if (tokens := _tokens(line)))
    attributes = _read_attributes(lines)
    names = column_names([attribute.name for attribute in attributes])
    size = max(1, _CELLS_A_BLOCK // len(names))
    while True:
        rows = [_at_line(at, _row, tokens, attributes) for at, tokens in islice(lines, size)]
        *columns, weights = zip(*rows, strict=True) if rows else [()] * (len(names) + 1)
        arrays = [each.to_array(cells) for each, cells in zip(attributes, columns, strict=True)]
        yield RowBlock(pa.table(arrays, names=names), np.array(weights, dtype=np.float64))
        if len(rows) < size:
            return


def _at_line(number: int, parse: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return parse(*arguments)
    except ValueError as error:
        raise ValueError(f"line {number:,}: {error}.") from None


def _tokens(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if len(token) == 1:
        raise ValueError("a quote is never closed")
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _read_attributes(lines: Lines) -> list[_Attribute]:
    attributes = []
    for number, (keyword, *rest) in lines:
        if keyword.lower() == "@attribute" and len(rest) > 1:
            attributes.append(_at_line(number, _attribute, *rest))
        elif keyword.lower() == "@data" and attributes:
            return attributes
        elif keyword.lower() != "@relation":
            raise ValueError(
                f"line {number:,}: expected '@attribute NAME TYPE', not {quoted(keyword)}."
            )
    raise ValueError("it has no @data line.")


def _attribute(name: str, kind: str, *details: str) -> _Attribute:
    name, kind = _unquote(name), kind.lower()
    if kind.partition("[")[0] in ("numeric", "real", "integer"):
        return _Attribute(name, float, 0.0, lambda cells: pa.array(cells, pa.float64()))
    if kind == "string":
        return _Attribute(
            name, str, "", lambda cells: pa.array(cells, pa.string()).dictionary_encode()
        )
    if kind == "date":
        parse = _date_parser(_unquote(details[0]) if details else "yyyy-MM-dd'T'HH:mm:ss")
        return _Attribute(name, parse, 0, lambda cells: pa.array(cells, pa.timestamp("us")))
    if kind == "{" and details[-1:] == ("}",):
        levels = list(dict.fromkeys(map(_unquote, details[:-1])))
        return _Attribute(
            name,
            {level: code for code, level in enumerate(levels)}.__getitem__,
            0 if levels else None,
            lambda codes: pa.DictionaryArray.from_arrays(
                pa.array(codes, pa.int32()), pa.array(levels, pa.string())
            ),
        )
    raise ValueError(f"{quoted(name)} is not numeric, string, date or a closed {{list}} of values")


def _date_parser(java_pattern: str) -> Callable[[str], datetime]:
    seen = set()

    def translate(match: re.Match[str]) -> str:
        if match[1] is not None:
            return match[1].replace("%", "%%")
        part = _JAVA_DATE_PARTS.get(match[0])
        if part is None or part in seen:
            raise ValueError(f"cannot read {match[0]!r} in the date format {quoted(java_pattern)}")
        seen.add(part)
        return part

    pattern = re.sub(r"'([^']*)'|([A-Za-z%])\2*", translate, java_pattern)

    def parse(cell: str) -> datetime:
        moment = datetime.strptime(cell, pattern)
        return moment.astimezone(UTC) if moment.tzinfo else moment

    return parse


def _row(tokens: list[str], attributes: list[_Attribute]) -> list[Any]:
    """The row's values, then its weight."""
    weight = 1.0
    if tokens[-3::2] == ["{", "}"] and len(tokens) > 3:
        tokens, weight = tokens[:-3], float(tokens[-2])
        if not 0 <= weight < math.inf:
            raise ValueError(f"the weight {weight} is negative or not finite")
    if tokens[0] == "{":
        return [*_sparse_row(tokens, attributes), weight]
    if len(tokens) != len(attributes):
        raise ValueError(f"{len(tokens)} values for {len(attributes)} attributes")
    return [*map(_value, tokens, attributes), weight]


def _sparse_row(tokens: list[str], attributes: list[_Attribute]) -> list[Any]:
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row is written {index value, index value}")
    row = [attribute.omitted for attribute in attributes]
    for index, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not (index.isdecimal() and int(index) < len(row)):
            raise ValueError(f"there is no attribute number {quoted(index)}")
        row[int(index)] = _value(token, attributes[int(index)])
    return row


def _value(token: str, attribute: _Attribute) -> Any:
    if token == "?":
        return None
    cell = _unquote(token)
    try:
        return attribute.parse(cell)
    except (KeyError, ValueError, OverflowError):
        raise ValueError(f"{quoted(cell)} is no value of {quoted(attribute.name)}") from None
