"""Rows whose cells come partly from a row to explain and partly from a background row."""

import sys
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from committee.data.containers import is_polars
from committee.data.table import Table


class Pool:
    """A table and then its background. Each form is joined once, if a member reads it."""

    def __init__(self, table: Table, background: Table) -> None:
        self.schema, self._tables = table.schema, (table, background)

    @cached_property
    def source(self) -> Any:
        joined = _joined(*(table.source for table in self._tables))
        return _Frame(joined) if isinstance(joined, pd.DataFrame) else joined

    @cached_property
    def numbers(self) -> Any:
        return _joined(*(table.numbers for table in self._tables))


class _Frame:
    """A pandas frame whose columns of one numeric type are mixed together, as one array."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._names, groups = frame.columns, dict[Any, list[int]]()
        for position, dtype in enumerate(frame.dtypes):
            is_plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
            groups.setdefault(dtype.name if is_plain else None, []).append(position)
        self._others = {at: frame.iloc[:, at] for at in groups.pop(None, ())}
        self._blocks = [(at, frame.iloc[:, at].to_numpy()) for at in groups.values()]

    def mixed(self, rows: Any, partners: Any, known: NDArray[np.bool_]) -> pd.DataFrame:
        parts = [
            pd.DataFrame(_mixed(block, rows, partners, known[:, at]), columns=at, copy=False)
            for at, block in self._blocks
        ]
        parts += [
            cells.take(np.where(known[:, at], rows, partners)).reset_index(drop=True).rename(at)
            for at, cells in self._others.items()
        ]
        return pd.concat(parts, axis=1).sort_index(axis=1).set_axis(self._names, axis=1)


class MixedRows(Table):
    """Cells from `rows` of the pool where `known`, and from `partners` elsewhere."""

    def __init__(self, pool: Pool, rows: Any, partners: Any, known: NDArray[np.bool_]) -> None:
        self.schema, self.n_rows = pool.schema, len(rows)
        self._pool, self._choice = pool, (rows, partners, known)
        self._source = self._numbers = None

    @property
    def source(self) -> Any:
        if self._source is None:
            self._source = _mixed(self._pool.source, *self._choice)
        return self._source

    def _encode(self) -> Any:
        return _mixed(self._pool.numbers, *self._choice)


def _joined(X: Any, background: Any) -> Any:
    if sparse.issparse(X):
        return sparse.vstack([X, type(X)(background)], "csr")
    if sparse.issparse(background):
        background = background.toarray()
    if isinstance(X, np.ndarray):
        return np.vstack([X, np.asarray(background)])
    if is_polars(X) and is_polars(background):
        return sys.modules["polars"].concat([X, background], how="vertical_relaxed")
    if not (isinstance(X, pd.DataFrame) and isinstance(background, pd.DataFrame)):
        raise TypeError("Pass the background in the same kind of data frame as X.")
    both = pd.concat([X, background.set_axis(X.columns, axis=1)], ignore_index=True)
    # Categories with different levels are joined as plain text.
    return both.astype(dict.fromkeys(X.select_dtypes("category"), "category"))


def _mixed(pool: Any, rows: Any, partners: Any, known: NDArray[np.bool_]) -> Any:
    if isinstance(pool, np.ndarray):
        return np.where(known, pool[rows], pool[partners])
    if sparse.issparse(pool):
        return type(pool)(np.where(known, pool[rows].toarray(), pool[partners].toarray()))
    if isinstance(pool, _Frame):
        return pool.mixed(rows, partners, known)
    picks = zip(pool.columns, np.where(known.T, rows, partners), strict=True)
    return type(pool)([pool[name].gather(chosen) for name, chosen in picks])
