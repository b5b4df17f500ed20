"""Read a file whole, or a block at a time in the way that a model's training file was read."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from committee.data.limits import MAX_ROWS, check_limit
from committee.data.parsing.numbers import find_decimal_mark
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.threads import map_in_order
from committee.io.column_matching import check_columns, match_names
from committee.io.columns import ColumnReader, ParsedColumn
from committee.io.file_schema import FileSchema
from committee.io.formats import STANDARD_INPUT, read_blocks
from committee.io.header import positional_name
from committee.io.mixed_columns import concatenate, without_numbers
from committee.io.notes import Notes
from committee.io.records import FileColumn, ReadHints, ReadOptions, RowBlock
from committee.parallel.budget import count_threads

if TYPE_CHECKING:  # Reading a file should not wait for scikit-learn to load.
    from sklearn.base import BaseEstimator

_MAX_ROWS_ON_ONE_THREAD = 10_000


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
    like: "BaseEstimator | None" = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, Excel, JSON Lines or ARFF file into a data frame.

    Parameters
    ----------
    path : str or path
        The end of its name tells the format. "-" is standard input.
    target : str, optional
        A column that must be there. The line that holds its name is the header.
    encoding : str, default UTF-8
        A byte-order mark takes precedence.
    header : bool, default True
        Without a header the columns are called column0, column1 and so on.
    sep, decimal, day_first, sheet : optional
        Needed only where the file itself does not tell.
    skip_rows : int
        Lines to pass over at the top.
    missing : str or sequence of str
        Further markers of a missing value, such as "-200".
    not_missing : str or sequence of str
        Usual markers that are data in this file, such as "NA" for North America.
    like : estimator, optional
        A fitted model. The result then holds that model's features and nothing else, read as its
        training file was.

    Returns
    -------
    pandas.DataFrame
        An ARFF file's row weights are in `attrs["sample_weight"]`. Stray values and skipped lines
        are reported as warnings.
    """
    options = ReadOptions(
        encoding=encoding,
        sep=sep,
        skip_rows=skip_rows,
        header=header,
        decimal=decimal,
        missing=_as_strings(missing),
        not_missing=_as_strings(not_missing),
        day_first=day_first,
        sheet=sheet,
    )
    reader = Reader(path, options)
    if like is None:
        frame = reader.read([] if target is None else [target])
    elif target is None:
        schema = FileSchema.of(like)
        frame = pd.concat(map(schema.apply, reader.stream(schema)), ignore_index=True)
    else:
        raise ValueError("like= gives the features alone, so it takes no target.")
    if reader.weights is not None:
        frame.attrs["sample_weight"] = tuple(reader.weights.tolist())
    for note in reader.notes.lines():
        warnings.warn(note, stacklevel=2)
    return frame


def _as_strings(markers: str | Sequence[str]) -> tuple[str, ...]:
    return (markers,) if isinstance(markers, str) else tuple(map(str, markers))


def id_key(name: str) -> str:
    """The name under which `Reader.stream` gives an id column. No tidied name has a line break."""
    return f"{name}\n"


class Reader:
    """One pass over one file. It keeps notes for the user, and how each column was read."""

    def __init__(self, path: str | PathLike[str], options: ReadOptions) -> None:
        self.path = Path(path)
        self.options = options
        self.notes = Notes()
        self.columns: dict[str, FileColumn] = {}
        self._weights: list[Floats] = []
        self._n_rows = 0
        self._peeked_blocks: Iterator[RowBlock] | None = None
        self._raw_target = pa.chunked_array([], pa.string())

    @property
    def weights(self) -> Floats | None:
        """The weights that the file gives its rows, unless all are 1."""
        weights = np.concatenate([[], *self._weights])
        return weights if (weights != 1).any() else None

    def peek(self, expected: Sequence[str]) -> list[str]:
        """The columns' names. `read` goes on from here, as standard input cannot be reopened."""
        with self._errors_naming_the_file():
            blocks = self._open(expected)
            first = next(blocks)
        self._peeked_blocks = chain([first], blocks)
        return first.table.column_names

    def _open(self, expected: Sequence[str]) -> Iterator[RowBlock]:
        hints = ReadHints(tuple(expected))
        return self._peeked_blocks or read_blocks(self.path, self.options, hints, self.notes)

    def read(self, required: Sequence[str] = (), as_text: Collection[str] = ()) -> pd.DataFrame:
        """The whole file. Each column's kind is inferred from all of its values.

        The target comes first among the `required` columns.
        """
        with self._errors_naming_the_file():
            tables = []
            n_rows = 0
            for block in self._open(required):
                n_rows += len(block.table)
                check_limit("it", max(n_rows, block.rows_in_file), MAX_ROWS, "rows")
                self._keep_weights(block)
                tables.append(match_names(block.table, required))
                if not block.may_gain_columns:
                    check_columns(tables[-1], required, self.options)
            if not n_rows:
                raise ValueError("it has a header but no rows.")
            table = concatenate(tables)
            if required:
                self._raw_target = table[required[0]]
            self.columns = {name: FileColumn(name, "text") for name in as_text}
            frame = self._convert(table)
        unnamed = [name for index, name in enumerate(frame) if name == positional_name(index)]
        if self.options.header is False:
            # No column has a name, and only the last can come from a separator that ends each line.
            unnamed = unnamed[-1:]
        empty = [name for name in unnamed if name not in required and not frame[name].count()]
        return frame.drop(columns=empty)

    def target_as_written(self, rows: ArrayLike, labels: Sequence[str] = ()) -> pd.Categorical:
        """After `read`, the target in these rows as text, whatever kind it was read as.

        `labels` are usual markers that are not to be read as missing.
        """
        options = replace(self.options, not_missing=(*self.options.not_missing, *labels))
        as_text = ColumnReader("", FileColumn("", "text"), options, None, Notes())
        return as_text.read(self._raw_target.take(np.asarray(rows))).values

    def stream(
        self, schema: FileSchema, extra: Sequence[FileColumn] = ()
    ) -> Iterator[pd.DataFrame]:
        """Blocks of the schema's columns, the `extra` ones, and those of its ids that are there.

        An id comes as written, under `id_key`, since the same column may be a feature as well.
        """
        self.columns = {column.name: column for column in (*schema.columns, *extra)}
        self.columns |= {key: FileColumn(key, "id") for key in map(id_key, schema.ids)}
        features = dict.fromkeys(feature.column for feature in schema.features)
        required = [*features, *(column.name for column in extra)]
        expected = tuple(dict.fromkeys([*required, *schema.ids]))
        trained = schema.options
        self.options = replace(
            self.options,
            header=trained.header if self.options.header is None else self.options.header,
            missing=(*trained.missing, *self.options.missing),
            not_missing=(*trained.not_missing, *self.options.not_missing),
        )
        hints = ReadHints(
            expected,
            sep=trained.sep,
            sheet=trained.sheet,
            encoding=trained.encoding,
            keeps_single_quotes=_has_single_quotes(schema),
        )
        ids = None
        with self._errors_naming_the_file():
            for block in read_blocks(self.path, self.options, hints, self.notes):
                self._keep_weights(block)
                table = match_names(_allow_absent_target(block.table, schema), expected)
                if block.may_gain_columns:
                    table = _with_missing_columns(table, required)
                check_columns(table, required, self.options, features)
                if ids is None:  # Every block must give the same columns.
                    ids = [name for name in schema.ids if name in table.column_names]
                if len(table):
                    chosen = {name: table[name] for name in required}
                    chosen |= {id_key(name): table[name] for name in ids}
                    yield self._convert(pa.table(chosen), infers_basic=True)
            if not self._n_rows:
                raise ValueError("it has a header but no rows.")

    @contextmanager
    def _errors_naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            name = "standard input" if str(self.path) == STANDARD_INPUT else self.path
            raise ValueError(f"Cannot read {name}: {error}") from error

    def _keep_weights(self, block: RowBlock) -> None:
        if block.weights is not None:
            self._weights.append(block.weights)

    def _convert(self, table: pa.Table, infers_basic: bool = False) -> pd.DataFrame:
        mark = self.options.decimal or find_decimal_mark(without_numbers(table))
        # A file that shows another mark than the training file did was saved in another locale.
        known_marks = {None, *(column.decimal for column in self.columns.values())}
        uses_known_marks = not self.options.decimal and mark in known_marks
        caller = copy_context()  # It tells other threads how messages spell options.

        def convert(name: str) -> ParsedColumn:
            known = self.columns.get(name)
            reader = ColumnReader(
                name,
                known,
                self.options,
                decimal=(known.decimal or mark) if known and uses_known_marks else mark,
                notes=self.notes,
                rows_above=self._n_rows,
                infers_basic=infers_basic,
            )
            return caller.copy().run(reader.read, table[name])

        n_threads = count_threads(None) if len(table) > _MAX_ROWS_ON_ONE_THREAD else 1
        parsed = list(map_in_order(convert, table.column_names, n_threads))
        self.columns |= {column.name: column for column, _ in parsed}
        self._n_rows += len(table)
        return pd.DataFrame({column.name: values for column, values in parsed})


def _allow_absent_target(table: pa.Table, schema: FileSchema) -> pa.Table:
    """Without a header, a file that lacks the target has the later columns one place early."""
    one_fewer = [positional_name(index) for index in range(len(schema.names) - 1)]
    if schema.target and table.column_names == one_fewer:
        return table.rename_columns([name for name in schema.names if name != schema.target.name])
    return table


def _with_missing_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """The table, with only missing values in those of these columns that it lacks."""
    present = set(table.column_names)
    absent = [name for name in names if name not in present]
    columns = [*table.columns, *[pa.nulls(len(table))] * len(absent)]
    return pa.table(columns, names=[*table.column_names, *absent])


def _has_single_quotes(schema: FileSchema) -> bool:
    """Whether the model knows a name or a category with single quotes around it."""
    levels = (level for column in schema.columns for level in column.levels or ())
    texts = (each for each in chain(schema.names, levels) if isinstance(each, str))
    return any(len(text) > 1 and text[0] == text[-1] == "'" for text in texts)
