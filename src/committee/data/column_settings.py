"""The parameters by which a user says what kind a column is."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from committee.data.encoders.base import COLUMN_KINDS, ColumnKind


class ColumnSettings(NamedTuple):
    """An estimator's parameters of these names, not yet checked."""

    categorical_features: object = "from_dtype"
    column_kinds: object = None

    @property
    def is_from_dtype(self) -> bool:
        """Whether `categorical_features` is the default. `==` alone fails on an array."""
        setting = self.categorical_features
        return isinstance(setting, str) and setting == "from_dtype"

    @property
    def is_default(self) -> bool:
        return self.is_from_dtype and self.column_kinds is None

    def with_defaults_from(self, other: "ColumnSettings") -> "ColumnSettings":
        """These settings, with the other's in place of any that were left as they are."""
        return ColumnSettings(
            other.categorical_features if self.is_from_dtype else self.categorical_features,
            other.column_kinds if self.column_kinds is None else self.column_kinds,
        )

    def kinds(self, names: Sequence[str] | None, n_columns: int) -> dict[int, ColumnKind]:
        """The kind of each column that the settings list, by its position.

        >>> ColumnSettings([0], {"note": "text"}).kinds(["shop", "price", "note"], 3)
        {0: 'category', 2: 'text'}
        """
        if self.is_default:
            return {}
        listed = [] if self.is_from_dtype else self._categorical_columns(n_columns)
        categorical = column_positions("categorical_features", listed, names, n_columns)
        given = self._checked_kinds()
        positions = column_positions("column_kinds", list(given), names, n_columns)
        kinds: dict[int, ColumnKind] = dict.fromkeys(categorical, "category")
        for position, (column, kind) in zip(positions, given.items(), strict=True):
            if position in kinds and kind not in ("category", "exact category", "label"):
                raise ValueError(
                    f"categorical_features lists {column!r}, which column_kinds calls {kind!r}."
                )
            kinds[position] = kind
        return kinds

    def _categorical_columns(self, n_columns: int) -> Sequence[object]:
        setting = self.categorical_features
        given = np.asarray([] if setting is None else setting)
        if given.size == 0:
            return []
        if given.ndim == 1 and given.dtype.kind == "b" and len(given) == n_columns:
            return np.flatnonzero(given).tolist()
        if given.ndim != 1 or given.dtype.kind not in "iuUO":
            raise ValueError(
                "categorical_features must be 'from_dtype', None, a list of column positions or "
                f"names, or a mask of {n_columns} booleans, not {setting!r}."
            )
        return given.tolist()

    def _checked_kinds(self) -> Mapping[object, ColumnKind]:
        given = {} if self.column_kinds is None else self.column_kinds
        if not isinstance(given, Mapping):
            raise ValueError(
                f"column_kinds must be None or a dict such as {{'review': 'text'}}, not {given!r}."
            )
        for column, kind in given.items():
            if not (isinstance(kind, str) and kind in COLUMN_KINDS):
                raise ValueError(
                    f"column_kinds gives {column!r} the kind {kind!r}. "
                    f"The kinds are {', '.join(map(repr, COLUMN_KINDS))}."
                )
        return given


def column_positions(
    parameter: str, columns: Sequence[object], names: Sequence[str] | None, n_columns: int
) -> list[int]:
    """The positions of columns that are given by position or by name."""
    by_name: dict[object, int] = {name: position for position, name in enumerate(names or ())}
    positions = []
    unknown = []
    for column in columns:
        position = by_name.get(column, column)
        if isinstance(position, Integral) and 0 <= int(position) < n_columns:
            positions.append(int(position))
        else:
            unknown.append(column)
    if unknown:
        raise ValueError(
            f"{parameter} lists {unknown}, but X has no such column among its "
            f"{n_columns}{'' if names else ', which have no names'}."
        )
    return positions
