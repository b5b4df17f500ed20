"""Rows whose values come partly from a row to explain, and partly from a background row."""

import sys
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from committee.data.columns import column_at
from committee.data.containers import is_polars
from committee.data.table import Table
from committee.data.text.documents import Documents
from committee.data.text.scorer import TextScorer
from committee.data.types import Container, NumericMatrix, SparseMatrix
from committee.engine.runtime.arrays import Floats, Indices, Mask


class _Masking(NamedTuple):
    """How each masked row is made from two rows of a `Masker`'s joined table."""

    rows: Indices
    background_rows: Indices
    is_present: Mask  # For each masked row and column: whether the value comes from `rows`.

    def of_array(
        self, values: NumericMatrix, columns: list[int] | slice = slice(None)
    ) -> NumericMatrix:
        """Mask an array that holds these columns of the joined table."""
        return np.where(
            self.is_present[:, columns], values[self.rows], values[self.background_rows]
        )

    def source_rows(self, column: int) -> Indices:
        """The row of the joined table that gives each masked row its value in this column."""
        return np.where(self.is_present[:, column], self.rows, self.background_rows)


class _GroupedFrame:
    """A pandas frame whose columns of one numeric type are masked together, as one array."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._names = frame.columns
        self._other_columns: dict[int, pd.Series] = {}
        positions_by_type: dict[str, list[int]] = {}
        for position, dtype in enumerate(frame.dtypes):
            if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
                positions_by_type.setdefault(dtype.name, []).append(position)
            else:
                self._other_columns[position] = frame.iloc[:, position]
        self._arrays = [
            (positions, frame.iloc[:, positions].to_numpy())
            for positions in positions_by_type.values()
        ]

    def mask(self, masking: _Masking) -> pd.DataFrame:
        # The pieces are labelled by position, so that sorting restores the columns' order.
        pieces = [
            pd.DataFrame(masking.of_array(values, positions), columns=positions, copy=False)
            for positions, values in self._arrays
        ]
        for position, column in self._other_columns.items():
            masked = column.take(masking.source_rows(position))
            pieces.append(masked.reset_index(drop=True).rename(position))
        return pd.concat(pieces, axis=1).sort_index(axis=1).set_axis(self._names, axis=1)


class Masker:
    """Replaces the absent columns of rows to explain by the values of background rows.

    The two tables are joined once as numbers and once as the user's container, each only if a
    member reads that form.
    """

    def __init__(self, table: Table, background: Table) -> None:
        self.schema = table.schema
        self._table = table
        self._background = background
        self._documents: dict[int, Documents] = {}

    def mask(self, rows: Indices, background_rows: Indices, is_present: Mask) -> Table:
        """A table with values from `rows` where `is_present`, and otherwise from the background."""
        return _MaskedTable(self, _Masking(rows, self._table.n_rows + background_rows, is_present))

    @cached_property
    def joined_source(self) -> Container | _GroupedFrame:
        joined = _join(self._table.source, self._background.source)
        return _GroupedFrame(joined) if isinstance(joined, pd.DataFrame) else joined

    @cached_property
    def joined_numbers(self) -> NumericMatrix:
        return _join(self._table.main_numbers, self._background.main_numbers)

    def joined_documents(self, position: int) -> Documents:
        if position not in self._documents:
            sources = (self._table.source, self._background.source)
            columns = [np.asarray(column_at(source, position), object) for source in sources]
            self._documents[position] = Documents.of(np.concatenate(columns))
        return self._documents[position]

    def joined_scores(self, position: int, scorer: TextScorer) -> Floats:
        tables = (self._table, self._background)
        return np.vstack([table.scores(position, scorer) for table in tables])


class _MaskedTable(Table):
    def __init__(self, masker: Masker, masking: _Masking) -> None:
        self._start(masker.schema, len(masking.rows))
        self._masker = masker
        self._masking = masking

    def scores(self, position: int, scorer: TextScorer) -> Floats:
        return self._masker.joined_scores(position, scorer)[self._masking.source_rows(position)]

    def _read_source(self) -> Container:
        return _mask(self._masker.joined_source, self._masking)

    def _read_documents(self, position: int) -> Documents:
        return self._masker.joined_documents(position).take(self._masking.source_rows(position))

    def _read_main_numbers(self) -> NumericMatrix:
        return _mask(self._masker.joined_numbers, self._masking)


def _join(X: Container, background: Container) -> Container:
    """The rows of X and then those of the background, in X's kind of container."""
    if isinstance(X, SparseMatrix):
        return sparse.vstack([X, type(X)(background)], "csr")
    if isinstance(background, SparseMatrix):
        background = background.toarray()
    if isinstance(X, np.ndarray):
        return np.vstack([X, np.asarray(background)])
    if is_polars(X) and is_polars(background):
        return sys.modules["polars"].concat([X, background], how="vertical_relaxed")
    if not (isinstance(X, pd.DataFrame) and isinstance(background, pd.DataFrame)):
        raise TypeError("Pass the background in the same kind of data frame as X.")
    joined = pd.concat([X, background.set_axis(X.columns, axis=1)], ignore_index=True)
    # pandas joins categorical columns that have different levels as plain text.
    return joined.astype(dict.fromkeys(X.select_dtypes("category"), "category"))


def _mask(joined: Container | _GroupedFrame, masking: _Masking) -> Container:
    if isinstance(joined, np.ndarray):
        return masking.of_array(joined)
    if isinstance(joined, _GroupedFrame):
        return joined.mask(masking)
    if isinstance(joined, SparseMatrix):
        present = joined[masking.rows].toarray()
        absent = joined[masking.background_rows].toarray()
        return type(joined)(np.where(masking.is_present, present, absent))
    # What remains is a polars frame.
    names = enumerate(joined.columns)
    return type(joined)(
        [joined[name].gather(masking.source_rows(column)) for column, name in names]
    )
