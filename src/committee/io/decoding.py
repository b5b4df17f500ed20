"""Turn a file's bytes into text, in the encoding that its byte-order mark or the user names."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from committee.data.text_values import quoted
from committee.io.notes import Notes
from committee.io.option_names import option
from committee.io.records import RowBlock

_MARK_BYTES = 4
_MARKED_ENCODINGS = ("UTF-8-SIG", "UTF-16", "UTF-32")
_MAX_CHECKED_VALUES = 1000


def marked_encoding(stream: io.BufferedReader) -> str | None:
    """The encoding that a byte-order mark names. chardet sees only the mark, and never guesses."""
    start = stream.peek(_MARK_BYTES)[:_MARK_BYTES]
    if start.isascii():
        return None
    import chardet  # Most files need not wait for it to load.

    encoding = chardet.detect(start)["encoding"]
    return encoding if encoding in _MARKED_ENCODINGS else None


def note_overruled_encoding(given: str | None, marked: str | None, notes: Notes) -> None:
    if given and marked:
        family = marked.removesuffix("-SIG")
        if not codecs.lookup(given).name.startswith(family.lower()):
            notes.add(f"Read as {family}, which its byte-order mark names, and not as {given}")


@contextmanager
def decoded(stream: io.BufferedReader, encoding: str, is_inherited: bool) -> Iterator[TextIO]:
    """The stream as text. An inherited encoding is that of a model's training file."""
    text = io.TextIOWrapper(stream, encoding)
    try:
        yield text
    except UnicodeError:
        if is_inherited:
            raise ValueError(
                f"it is not text in {encoding}, as the training file was. "
                f"Name its encoding, such as {option('encoding', 'utf-8')}."
            ) from None
        raise ValueError(
            f"it is not text in {encoding}. Name its encoding with {option('encoding')}, "
            "such as cp1252 (Windows), utf-16-le, latin-1 or gbk. "
            "Other formats are known by the end of the name, such as .parquet, .xlsx or .gz."
        ) from None
    finally:
        text.detach()  # Otherwise it would close standard input.


def refusing_utf8(blocks: Iterator[RowBlock], encoding: str) -> Iterator[RowBlock]:
    """The blocks, unless the training file's encoding garbles them because they are UTF-8."""
    if codecs.lookup(encoding).name.startswith("utf"):
        yield from blocks
        return
    for block in blocks:
        values = _non_ascii_values(block.table)
        meant = [_as_utf8(value, encoding) for value in values]
        if values and None not in meant:
            raise ValueError(
                f"the training file was in {encoding}, which makes {quoted(values[0])} of what is "
                f"{quoted(meant[0])} in UTF-8. Give {option('encoding', 'utf-8')}, or "
                f"{option('encoding', encoding)} if the former is right."
            )
        yield block
        if values:
            break
    yield from blocks


def _non_ascii_values(table: pa.Table) -> list[str]:
    values = [name for name in table.column_names if not name.isascii()]
    for column in table.columns:
        if pa.types.is_string(column.type) or pa.types.is_dictionary(column.type):
            text = column.cast(pa.string())
            distinct = text.filter(pc.invert(pc.string_is_ascii(text))).unique()
            values += distinct[:_MAX_CHECKED_VALUES].to_pylist()
    return values


def _as_utf8(value: str, encoding: str) -> str | None:
    """What the value's bytes say in UTF-8, or None if they are not UTF-8 beyond ASCII."""
    try:
        meant = value.encode(encoding).decode()
    except UnicodeError:
        return None
    return None if meant.isascii() else meant
