"""A user's table, held both as they gave it and as numbers."""

import warnings
from collections import Counter
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from committee.data.containers import as_container, check_shape, column_names, take
from committee.data.encoding import encode
from committee.data.schema import Schema
from committee.data.types import Container, NumericMatrix, TableLike
from committee.engine.runtime.arrays import Indices

_MIN_VALUES_FOR_THREADS = 50_000
_MAX_NAMES_IN_ERROR = 20


class Table:
    """X with its columns in the schema's order. `reader` names the model in errors.

    >>> import pandas as pd
    >>> schema = Schema.of(pd.DataFrame({"soil": ["sand", "clay"], "area": [2, 3]}))
    >>> Table(schema, pd.DataFrame({"area": [7, 8], "soil": ["sand", "peat"]})).numbers
    array([[ 1.,  7.],
           [nan,  8.]])
    """

    is_shared = True  # Whether our estimators may fit to it as it is, with no schema of their own.

    def __init__(self, schema: Schema, X: TableLike, reader: str = "the model") -> None:
        X = as_container(X)
        self.schema = schema
        self._source: Container | None = (
            _match_columns(schema, X, reader) if schema.n_columns else X
        )
        self._numbers: NumericMatrix | None = None
        self.n_rows: int = X.shape[0]

    @classmethod
    def unshared(cls, X: TableLike) -> Self:
        """X for estimators that each read it afresh, as if a user had passed it to them."""
        table = cls(Schema.layout_of(X), X)
        table.is_shared = False
        return table

    def __getstate__(self) -> dict[str, object]:
        """A pickle leaves the numbers out, since they would be the same values a second time."""
        return vars(self) | {"_numbers": None}

    @property
    def source(self) -> Container:
        """The user's own kind of container, which external members receive."""
        return self._source

    @property
    def numbers(self) -> NumericMatrix:
        """The values as floats, with NaN for missing values and codes for categories.

        It is an aligned float32 or float64 array, in C or Fortran order, or a CSR or CSC matrix of
        those types with sorted indices and no duplicates. It may be the user's own memory, so never
        write to it.
        """
        if self._numbers is None:
            self._numbers = self._encode()
        return self._numbers

    def _encode(self) -> NumericMatrix:
        return encode(self.schema, self._source)

    def take(self, rows: ArrayLike | None = None, columns: ArrayLike | None = None) -> "Table":
        """Some rows and columns, by position or mask. Nothing is copied until it is read."""
        if rows is None and columns is None:
            return self
        return _SubTable(self, _as_positions(rows), _as_positions(columns))


class _SubTable(Table):
    """Some rows and columns of another table, which are copied when they are first read."""

    def __init__(self, whole: Table, rows: Indices | None, columns: Indices | None) -> None:
        self.schema = whole.schema if columns is None else whole.schema.select(columns)
        self.n_rows = whole.n_rows if rows is None else len(rows)
        self.is_shared = whole.is_shared
        self._whole = whole
        self._rows = rows
        self._columns = columns
        self._source = None
        self._numbers = None

    @property
    def source(self) -> Container:
        if self._source is None:
            self._source = take(self._whole.source, self._rows, self._columns)
        return self._source

    def _encode(self) -> NumericMatrix:
        # Encoding numbers again changes no value: it restores the layout that indexing loses.
        numbers = take(self._whole.numbers, self._rows, self._columns)
        return encode(Schema(None, self.schema.n_columns, ()), numbers)


def _as_positions(chosen: ArrayLike | None) -> Indices | None:
    if chosen is None:
        return None
    chosen = np.asarray(chosen)
    return np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.intp, copy=False)


def _match_columns(schema: Schema, X: Container, reader: str) -> Container:
    """X with the schema's columns, found by name if both have names, and otherwise by position."""
    _, n_columns = check_shape(X)
    names = column_names(X)
    if names and schema.names:
        is_same = names is schema.names or names == schema.names
        return X if is_same else take(X, columns=_positions_of(schema.names, names))
    if n_columns != schema.n_columns:
        raise ValueError(
            f"X has {n_columns} features, but {reader} is expecting {schema.n_columns} features "
            "as input."
        )
    if names or schema.names:
        has, fitted = ("has", "without") if names else ("does not have valid", "with")
        warnings.warn(
            f"X {has} feature names, but {reader} was fitted {fitted} feature names. "
            "Its columns are taken in order.",
            stacklevel=2,
        )
    return X


def _positions_of(wanted: tuple[str, ...], names: tuple[str, ...]) -> list[int]:
    counts = Counter(names)
    if missing := [name for name in wanted if name not in counts]:
        shown = missing[:_MAX_NAMES_IN_ERROR]
        more = f" and {len(missing) - len(shown)} more" if len(missing) > len(shown) else ""
        raise ValueError(f"X lacks columns that the model was fitted on: {shown}{more}.")
    if repeated := [name for name in wanted if counts[name] > 1]:
        raise ValueError(f"X has more than one column named {repeated[0]!r}. Keep one.")
    positions = {name: position for position, name in enumerate(names)}
    return [positions[name] for name in wanted]


def is_small(table: Table) -> bool:
    """Whether a fit to this table is likely to be too short to gain from threads."""
    return table.n_rows * table.schema.n_columns < _MIN_VALUES_FOR_THREADS
