"""Weka's ARFF: dense and sparse rows, dates, row weights and quoted values."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from committee.data.text_values import quoted
from committee.io.header import column_names
from committee.io.java_dates import JavaDateFormat
from committee.io.records import RowBlock

_VALUES_PER_BLOCK = 1_000_000
# As in Java's StreamTokenizer, only ASCII's space and control characters separate values.
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}'"]|[^\0- ,{}%'"][^\0- ,{}%]*"""
)
_ESCAPE = re.compile(r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))")
_CONTROL_CHARACTERS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_DEFAULT_DATE_FORMAT = "yyyy-MM-dd'T'HH:mm:ss"

_Lines: TypeAlias = Iterator[tuple[int, list[str]]]  # Each line's number and its tokens.
_ArffValue: TypeAlias = float | str | datetime | None  # A category is its code.


class _Attribute(NamedTuple):
    """A column, as an @attribute line declares it."""

    name: str
    parse: Callable[[str], _ArffValue]
    omitted: _ArffValue  # The value that a sparse row means by leaving the column out.
    to_array: Callable[[Sequence[_ArffValue]], pa.Array]


def read_arff(text: Iterable[str]) -> Iterator[RowBlock]:
    """The file's rows, some at a time. There is at least one block, if only an empty one."""
    lines = ((number, tokens) for number, line in enumerate(text, 1) if (tokens := _tokens(line)))
    attributes = _read_attributes(lines)
    names = column_names([attribute.name for attribute in attributes])
    block_rows = max(1, _VALUES_PER_BLOCK // len(names))
    while True:
        rows = []
        for number, tokens in islice(lines, block_rows):
            try:
                rows.append(_parse_row(tokens, attributes))
            except ValueError as error:
                raise _error_at(number, error) from None
        *columns, weights = zip(*rows, strict=True) if rows else [()] * (len(names) + 1)
        arrays = [each.to_array(values) for each, values in zip(attributes, columns, strict=True)]
        yield RowBlock(pa.table(arrays, names=names), np.array(weights, dtype=np.float64))
        if len(rows) < block_rows:
            return


def _error_at(line_number: int, problem: object) -> ValueError:
    return ValueError(f"line {line_number:,}: {problem}.")


def _tokens(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if len(token) == 1:
        raise ValueError("a quote is never closed")
    return _ESCAPE.sub(_unescape, token[1:-1])


def _unescape(match: re.Match[str]) -> str:
    octal, letter = match.groups()
    return chr(int(octal, 8)) if octal else _CONTROL_CHARACTERS.get(letter, letter)


def _read_attributes(lines: _Lines) -> list[_Attribute]:
    attributes = []
    for number, (keyword, *rest) in lines:
        if keyword.lower() == "@attribute" and len(rest) > 1:
            try:
                attributes.append(_parse_attribute(name=rest[0], kind=rest[1], details=rest[2:]))
            except ValueError as error:
                raise _error_at(number, error) from None
        elif keyword.lower() == "@data" and attributes:
            return attributes
        elif keyword.lower() != "@relation":
            raise _error_at(number, f"expected '@attribute NAME TYPE', not {quoted(keyword)}")
    raise ValueError("it has no @data line.")


def _parse_attribute(name: str, kind: str, details: list[str]) -> _Attribute:
    name = _unquote(name)
    kind = kind.lower()
    if kind.partition("[")[0] in ("numeric", "real", "integer"):
        return _Attribute(name, float, 0.0, lambda values: pa.array(values, pa.float64()))
    if kind == "string":
        return _Attribute(
            name, str, "", lambda values: pa.array(values, pa.string()).dictionary_encode()
        )
    if kind == "date":
        parse = JavaDateFormat(_unquote(details[0]) if details else _DEFAULT_DATE_FORMAT).parse
        return _Attribute(name, parse, 0, lambda values: pa.array(values, pa.timestamp("us")))
    if kind == "{" and details[-1:] == ["}"]:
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


def _parse_row(tokens: list[str], attributes: list[_Attribute]) -> list[_ArffValue]:
    """The row's values, then its weight."""
    weight = 1.0
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        weight = float(tokens[-2])
        tokens = tokens[:-3]
        if not 0 <= weight < math.inf:
            raise ValueError(f"the weight {weight} is negative or not finite")
    if tokens[0] == "{":
        return [*_parse_sparse_row(tokens, attributes), weight]
    if len(tokens) != len(attributes):
        raise ValueError(f"{len(tokens)} values for {len(attributes)} attributes")
    return [*map(_parse_value, tokens, attributes), weight]


def _parse_sparse_row(tokens: list[str], attributes: list[_Attribute]) -> list[_ArffValue]:
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row is written {index value, index value}")
    row = [attribute.omitted for attribute in attributes]
    for index, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not (index.isdecimal() and int(index) < len(row)):
            raise ValueError(f"there is no attribute number {quoted(index)}")
        row[int(index)] = _parse_value(token, attributes[int(index)])
    return row


def _parse_value(token: str, attribute: _Attribute) -> _ArffValue:
    if token == "?":
        return None
    text = _unquote(token)
    try:
        return attribute.parse(text)
    except (KeyError, ValueError, OverflowError):
        raise ValueError(f"{quoted(text)} is no value of {quoted(attribute.name)}") from None
