"""Read a file whole, or a block at a time in the way that a model's training file was read."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from committee.engine.runtime.threads import map_in_order
from committee.io.columns import ColumnReader, Read
from committee.io.file_schema import FileSchema
from committee.io.formats import STANDARD_INPUT, read_blocks
from committee.io.header import name_key, unnamed
from committee.io.numbers import find_decimal_mark
from committee.io.option_names import option
from committee.io.records import (
    MAX_ROWS,
    FileColumn,
    Notes,
    ReadHints,
    ReadOptions,
    RowBlock,
    quoted,
)
from committee.parallel.budget import count_threads


def read_table(
    path: str | PathLike[str],
    target: str | None = None,
    *,
    encoding: str | None = None,
    header: bool | None = None,
    sep: str | None = None,
    skip_rows: int = 0,
    decimal: str | None = None,
    missing: str | Sequence[str] = (),
    not_missing: str | Sequence[str] = (),
    day_first: bool | None = None,
    sheet: str | None = None,
    like: Any = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, Excel or ARFF file into a frame of numbers, dates and categories.

    Parameters
    ----------
    path : str or path
        The end of its name tells the format. "-" is standard input.
    target : str, optional
        A column that must be there. The line that holds its name is the header.
    encoding : str, default UTF-8
    header : bool, default True
        Without a header the columns are called column0, column1 and so on.
    sep, decimal, day_first, sheet : optional
        Needed only where the file itself does not tell.
    skip_rows : int
        Lines to pass over at the top.
    missing : str or sequence of str
        Further markers of a missing value, such as "-200".
    not_missing : str or sequence of str
        Usual markers that are words in this file, such as "NA" for North America.
    like : estimator, optional
        A fitted model. The result then holds that model's features and nothing else, read as its
        training file was.

    Returns
    -------
    pandas.DataFrame
        An ARFF file's row weights are in `attrs["sample_weight"]`. Stray cells and skipped lines
        are reported as warnings.
    """
    markers, words = (
        (each,) if isinstance(each, str) else tuple(map(str, each))
        for each in (missing, not_missing)
    )
    options = ReadOptions(
        encoding, sep, skip_rows, header, decimal, markers, day_first, sheet, words
    )
    reader = Reader(path, options)
    if like is None:
        frame = reader.read([] if target is None else [target])
    elif target is None:
        recipe = FileSchema.of(like)
        frame = pd.concat(map(recipe.apply, reader.stream(recipe)), ignore_index=True)
    else:
        raise ValueError("like= gives the features alone, so it takes no target.")
    if reader.weights is not None:
        frame.attrs["sample_weight"] = tuple(reader.weights.tolist())
    for note in reader.notes.lines():
        warnings.warn(note, stacklevel=2)
    return frame


def id_key(name: str) -> str:
    return f"{name}\n"  # no column is called so, for names are tidied


class Reader:
    """One pass over one file, and what was learned on the way."""

    def __init__(self, path: str | PathLike[str], options: ReadOptions) -> None:
        self.path, self.options = Path(path), options
        self.notes = Notes()
        self.columns: dict[str, FileColumn] = {}
        self._weights: list[NDArray[np.float64]] = []
        self._n_rows = 0
        self._blocks: Iterator[RowBlock] | None = None
        self._target: Any = None

    @property
    def weights(self) -> NDArray[np.float64] | None:
        """The weights that the file gives its rows, unless all are 1."""
        weights = np.concatenate([[], *self._weights])
        return weights if (weights != 1).any() else None

    def peek(self, expected: Sequence[str]) -> list[str]:
        """The columns' names, ahead of `read`. Standard input cannot be opened twice."""
        with self._naming_the_file():
            blocks = self._open(expected)
            first = next(blocks)
        self._blocks = chain([first], blocks)
        return first.cells.column_names

    def _open(self, expected: Sequence[str]) -> Iterator[RowBlock]:
        clues = ReadHints(tuple(expected))
        return self._blocks or read_blocks(self.path, self.options, clues, self.notes)

    def read(self, required: Sequence[str] = (), as_text: Collection[str] = ()) -> pd.DataFrame:
        """The whole file. Each column's kind is decided on all of its cells.

        The target comes first among the `required`.
        """
        with self._naming_the_file():
            parts, n_rows = [], 0
            for block in self._open(required):
                n_rows += len(block.cells)
                if (at_least := max(n_rows, block.rows_in_file)) > MAX_ROWS:
                    raise ValueError(f"it has {at_least:,} rows; the limit is {MAX_ROWS:,}.")
                parts.append(self._named(block, required, required))
            if not n_rows:
                raise ValueError("it has a header but no rows.")
            cells = pa.concat_tables(parts)
            self._target = cells[required[0]] if required else None
            self.columns = {name: FileColumn(name, "text") for name in as_text}
            frame = self._convert(cells)
        blank = [name for at, name in enumerate(frame) if name == unnamed(at)]
        if self.options.header is False:  # only a separator at the end of each line adds one
            blank = blank[-1:]
        return frame.drop(columns=[n for n in blank if n not in required and not frame[n].count()])

    def target_as_written(self, rows: Any) -> pd.Categorical:
        """After `read`, the target's cells as words, whatever kind they were taken for."""
        as_text = ColumnReader("", FileColumn("", "text"), self.options, None, Notes())
        return as_text.read(self._target.take(np.asarray(rows)))[1]

    def stream(self, recipe: FileSchema, also: Sequence[FileColumn] = ()) -> Iterator[pd.DataFrame]:
        """Blocks of the recipe's columns, of those `also` needed, and of any of its ids.

        An id comes under `id_key`, as written, since it may be a feature as well.
        """
        before = recipe.options
        self.columns = {column.name: column for column in (*recipe.columns, *also)}
        required = [
            *dict.fromkeys(each.column for each in recipe.features),
            *(c.name for c in also),
        ]
        self.columns |= {key: FileColumn(key, "id") for key in map(id_key, recipe.ids)}
        header = before.header if self.options.header is None else self.options.header
        markers = (*before.missing, *self.options.missing)
        words = (*before.not_missing, *self.options.not_missing)
        self.options = replace(self.options, header=header, missing=markers, not_missing=words)
        names = tuple(dict.fromkeys([*required, *recipe.ids]))
        clues = ReadHints(names, before.sep, before.sheet, before.encoding)
        with self._naming_the_file():
            for block in read_blocks(self.path, self.options, clues, self.notes):
                cells = self._named(_placed(block, recipe), names, required)
                if len(cells):
                    chosen = {name: cells[name] for name in required}
                    ids = set(recipe.ids).intersection(cells.column_names)
                    yield self._convert(pa.table(chosen | {id_key(n): cells[n] for n in ids}))
            if not self._n_rows:
                raise ValueError("it has a header but no rows.")

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            name = "standard input" if str(self.path) == STANDARD_INPUT else self.path
            raise ValueError(f"Cannot read {name}: {error}") from error

    def _named(self, block: RowBlock, wanted: Sequence[str], required: Sequence[str]) -> pa.Table:
        """The cells, with the `wanted` spelling of names that differ only in case or spacing."""
        if block.weights is not None:
            self._weights.append(block.weights)
        names = block.cells.column_names
        exact = set(names).intersection(wanted)
        loose = {name_key(name): name for name in wanted if name not in exact}
        names = [name if name in exact else loose.pop(name_key(name), name) for name in names]
        if absent := sorted(set(required).difference(names), key=required.index):
            raise ValueError(_describe_absence(absent, block.cells))
        return block.cells.rename_columns(names)

    def _convert(self, cells: pa.Table) -> pd.DataFrame:
        mark = self.options.decimal or find_decimal_mark(cells)
        marks_before = {None, *(column.decimal for column in self.columns.values())}

        caller = copy_context()  # It tells other threads how messages spell options.

        def convert(name: str) -> Read:
            known = self.columns.get(name)
            # A file that shows another mark than the training file was saved in another way.
            is_alike = known and not self.options.decimal and mark in marks_before
            decimal = (known.decimal or mark) if known and is_alike else mark
            reader = ColumnReader(name, known, self.options, decimal, self.notes, self._n_rows)
            return caller.copy().run(reader.read, cells[name])

        n_threads = count_threads(None) if len(cells) > 10_000 else 1
        read = list(map_in_order(convert, cells.column_names, n_threads))
        self.columns |= {column.name: column for column, _ in read}
        self._n_rows += len(cells)
        return pd.DataFrame({column.name: values for column, values in read})


def _placed(block: RowBlock, recipe: FileSchema) -> RowBlock:
    """Without a header, a file that lacks the target has the later columns one place early."""
    names = block.cells.column_names
    if recipe.target and names == [unnamed(at) for at in range(len(recipe.names) - 1)]:
        names = [name for name in recipe.names if name != recipe.target.name]
    return block._replace(cells=block.cells.rename_columns(names))


def _describe_absence(absent: list[str], cells: pa.Table) -> str:
    names = cells.column_names
    listed = ", ".join(map(quoted, absent[:10])) + (", ..." if len(absent) > 10 else "")
    if close := get_close_matches(absent[0], names, n=1, cutoff=0.75):
        return f"it has no column {listed}. Did you mean {quoted(close[0])}?"
    lines = [names, *(row.values() for row in cells.slice(0, 1).to_pylist())]
    shown = " then ".join(quoted(", ".join(map(str, line)), 200) for line in lines)
    return (
        f"it has no column {listed}. It starts {shown}. If that looks wrong, try {option('sep')}, "
        f"{option('skip_rows')}, {option('header', False)}, {option('encoding')} "
        f"or {option('sheet')}."
    )
