"""A user's table, held both as they gave it and as numbers."""

import warnings
from collections import Counter
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from committee.data.columns import column_at
from committee.data.containers import as_container, check_shape, column_names, take
from committee.data.encoding import encode
from committee.data.schema import Schema
from committee.data.text.documents import Documents
from committee.data.text.scorer import TextScorer
from committee.data.types import Container, NumericMatrix, TableLike
from committee.engine.runtime.arrays import Floats, Indices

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
    # The codes of the rows' groups, for the text scorers of members that are given no groups.
    group_codes: Indices | None = None
    _source: Container | None

    def __init__(self, schema: Schema, X: TableLike, reader: str = "the model") -> None:
        X = as_container(X)
        if not X.shape:
            check_shape(X)  # This refuses a single value, which has no rows to count.
        self._start(schema, X.shape[0])
        self._source = _match_columns(schema, X, reader) if schema.n_columns else X

    def _start(self, schema: Schema, n_rows: int) -> None:
        """Nothing is computed until it is read. A subclass defines the three `_read` methods."""
        self.schema = schema
        self.n_rows = n_rows
        self._source = None
        self._forget_features()

    def _forget_features(self) -> None:
        self._main_numbers: NumericMatrix | None = None
        self._numbers: NumericMatrix | None = None
        self._documents: dict[int, Documents] = {}
        self._scores: dict[tuple[int, TextScorer], Floats] = {}

    @classmethod
    def unshared(cls, X: TableLike) -> Self:
        """X for estimators that each read it afresh, as if a user had passed it to them."""
        table = cls(Schema.layout_of(X), X)
        table.is_shared = False
        return table

    def __getstate__(self) -> dict[str, object]:
        """A pickle leaves the features out, since they would be the same values a second time."""
        return {
            **vars(self),
            "_main_numbers": None,
            "_numbers": None,
            "_documents": {},
            "_scores": {},
        }

    @property
    def source(self) -> Container:
        """The user's own kind of container, which external members receive."""
        if self._source is None:
            self._source = self._read_source()
        return self._source

    @property
    def main_numbers(self) -> NumericMatrix:
        """The first features of `numbers`: one for each column."""
        if self._main_numbers is None:
            self._main_numbers = self._read_main_numbers()
        return self._main_numbers

    @property
    def numbers(self) -> NumericMatrix:
        """All features as floats, with NaN for missing values and codes for categories.

        It is an aligned float32 or float64 array, in C or Fortran order, or a CSR or CSC matrix of
        those types with sorted indices and no duplicates. It may be the user's own memory, so never
        write to it.
        """
        if self._numbers is None:
            has_further = self.schema.further_features
            self._numbers = self._with_further_features() if has_further else self.main_numbers
        return self._numbers

    def documents(self, position: int) -> Documents:
        """The texts of one column. Tables that are taken from this one share their terms."""
        if position not in self._documents:
            # Of two threads that both get here, the later one takes the earlier one's result.
            self._documents.setdefault(position, self._read_documents(position))
        return self._documents[position]

    def scores(self, position: int, scorer: TextScorer) -> Floats:
        """One column's scores. They are kept, since the members of a fold share their scorer."""
        if (position, scorer) not in self._scores:
            self._scores[position, scorer] = scorer.transform(self.documents(position))
        return self._scores[position, scorer]

    def _read_source(self) -> Container:
        raise NotImplementedError

    def _read_main_numbers(self) -> NumericMatrix:
        return encode(self.schema, self.source)

    def _read_documents(self, position: int) -> Documents:
        return Documents.of(column_at(self.source, position))

    def _with_further_features(self) -> Floats:
        schema = self.schema
        main = self.main_numbers
        numbers = np.empty((self.n_rows, schema.n_features), order="F")
        numbers[:, : schema.n_columns] = main
        start = schema.n_columns
        for position, part in schema.parts:
            numbers[:, start] = schema.encoded[position].part(part, numbers[:, position])
            start += 1
        for position, scorer in schema.scorers:
            numbers[:, start : start + scorer.n_features] = self.scores(position, scorer)
            start += scorer.n_features
        if main.dtype == numbers.dtype:
            self._main_numbers = numbers[:, : schema.n_columns]  # This frees the first copy.
        return numbers

    def take(self, rows: ArrayLike | None = None, columns: ArrayLike | None = None) -> "Table":
        """Some rows and columns, by position or mask. Nothing is copied until it is read."""
        if rows is None and columns is None:
            return self
        return _SubTable(self, _as_positions(rows), _as_positions(columns))

    def with_schema(self, schema: Schema) -> "Table":
        """The same values under another schema. What the two have in common is computed once."""
        if schema.has_main_features_of(self.schema):
            return _TableWithSchema(self, schema)
        return Table(schema, self.source)


class _TableWithSchema(Table):
    """Another table's main features and texts, with the further features of its own schema."""

    def __init__(self, original: Table, schema: Schema) -> None:
        self._start(schema, original.n_rows)
        self._original = original
        self.is_shared = original.is_shared
        self.group_codes = original.group_codes

    def scores(self, position: int, scorer: TextScorer) -> Floats:
        return self._original.scores(position, scorer)

    def _read_source(self) -> Container:
        return self._original.source

    def _read_main_numbers(self) -> NumericMatrix:
        return self._original.main_numbers

    def _read_documents(self, position: int) -> Documents:
        return self._original.documents(position)


class _SubTable(Table):
    """Some rows and columns of another table, which are copied when they are first read."""

    def __init__(self, whole: Table, rows: Indices | None, columns: Indices | None) -> None:
        schema = whole.schema if columns is None else whole.schema.select(columns)
        self._start(schema, whole.n_rows if rows is None else len(rows))
        self.is_shared = whole.is_shared
        if whole.group_codes is not None:
            self.group_codes = whole.group_codes if rows is None else whole.group_codes[rows]
        self._whole = whole
        self._rows = rows
        self._columns = columns

    def scores(self, position: int, scorer: TextScorer) -> Floats:
        if self._rows is not None:  # The whole table's other rows need not be scored.
            return super().scores(position, scorer)
        return self._whole.scores(self._position_in_whole(position), scorer)

    def _position_in_whole(self, position: int) -> int:
        return position if self._columns is None else int(self._columns[position])

    def _read_source(self) -> Container:
        return take(self._whole.source, self._rows, self._columns)

    def _read_main_numbers(self) -> NumericMatrix:
        # Encoding numbers again changes no value: it restores the layout that indexing loses.
        numbers = take(self._whole.main_numbers, self._rows, self._columns)
        return encode(Schema(None, self.schema.n_columns, ()), numbers)

    def _read_documents(self, position: int) -> Documents:
        documents = self._whole.documents(self._position_in_whole(position))
        return documents if self._rows is None else documents.take(self._rows)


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
    return table.n_rows * table.schema.n_features < _MIN_VALUES_FOR_THREADS
