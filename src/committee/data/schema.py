"""What fitting records of a table's columns, so that every later table is read the same way."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from committee.data.column_settings import ColumnSettings
from committee.data.columns import Level, columns_at, levels_of
from committee.data.containers import as_container, check_shape, column_names, distinct_names
from committee.data.encoders.base import ColumnKind, Encoder
from committee.data.encoders.category import CategoryEncoder
from committee.data.encoders.category_codes import CategoryCodes
from committee.data.encoders.choice import check_level_count, infer_encoder, make_encoder
from committee.data.encoders.values import ValueEncoder
from committee.data.limits import MAX_COLUMNS, MAX_ROWS, check_limit
from committee.data.parsing.screening import is_named_date
from committee.data.records import FieldsOnly
from committee.data.text.scorer import TextScorer
from committee.data.types import Container, TableLike
from committee.engine.runtime.arrays import Floats, Floats32, Indices

Item = TypeVar("Item")


@dataclass(frozen=True)
class Schema(FieldsOnly):
    """The user's columns, and the features that they give.

    The first `n_columns` features are the columns' main features, in order. Parts, such as a
    date's weekday, come next, and then the scores of texts. `training_table.py` adds both.

    >>> sown = pd.to_datetime(["2024-03-04", "2024-03-11", None])
    >>> schema = Schema.of(pd.DataFrame({"sown": sown, "soil": ["sand", "clay", None]}))
    >>> schema.kinds, schema.levels
    (('date', 'category'), (None, ('clay', 'sand')))
    """

    names: tuple[str, ...] | None
    # It is 0 if X is not a table but documents or images, which only external members can read.
    n_columns: int
    encoders: tuple[Encoder | None, ...]  # A column of plain numbers needs none.
    # If False, the values were not inspected, and a column of numbers takes times too, in seconds.
    checks_times: bool = False
    # These are pairs of a column's position and an item. `given_kinds` has those that a user set.
    given_kinds: tuple[tuple[int, ColumnKind], ...] = ()
    parts: tuple[tuple[int, str], ...] = ()
    scorers: tuple[tuple[int, TextScorer], ...] = ()
    # For each column, about how often a new row's value will be missing or unseen.
    missing_rates: Floats32 | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        further = (*self.parts, *self.scorers)
        if not all(position in range(self.n_columns) for position, _ in further):
            raise ValueError("a feature comes from a column that the schema lacks")
        for position, part in self.parts:
            if position not in self.encoded or part not in self.encoded[position].part_names:
                raise ValueError("a column has a part that its encoder does not give")

    @classmethod
    def of(
        cls,
        X: TableLike,
        categorical_features: object = "from_dtype",
        column_kinds: object = None,
        outer: "Schema | None" = None,
    ) -> Self:
        """Record a table. A member also gets the `outer` ensemble's given kinds and formats."""
        X = as_container(X)
        _check_size(X)
        layout = cls.layout_of(X)
        settings = ColumnSettings(categorical_features, column_kinds)
        given = dict(outer.given_kinds if outer else ())
        given |= settings.kinds(layout.names, layout.n_columns)
        if sparse.issparse(X):
            if set(given.values()) - {"number"}:
                parameter = "column_kinds" if settings.is_from_dtype else "categorical_features"
                raise ValueError(f"Sparse input cannot hold {parameter}. Pass a dense table.")
            given = {}
        encoders = list(layout.encoders)
        positions = sorted({*given, *_not_plain_numbers(X), *_named_dates(layout.names or ())})
        for position, column in zip(positions, columns_at(X, positions), strict=True):
            subject = layout.describe_column(position)
            if position in given:
                encoders[position] = make_encoder(given[position], column, subject)
            else:
                encoders[position] = infer_encoder(column, subject, settings.is_from_dtype)
        for position, encoder in outer.encoded.items() if outer else ():
            own = encoders[position]
            if isinstance(encoder, ValueEncoder) and encoder.kind == (
                own.kind if own else "number"
            ):
                encoders[position] = encoder
        return cls(
            names=layout.names,
            n_columns=layout.n_columns,
            encoders=tuple(encoders),
            checks_times=True,
            given_kinds=tuple(sorted(given.items())),
        )

    @classmethod
    def layout_of(cls, X: TableLike) -> Self:
        """Record only the columns' names and count, for members that read the values themselves."""
        X = as_container(X)
        _, n_columns = check_shape(X)
        names = column_names(X)
        if names and len(set(names)) < n_columns:
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise ValueError(f"Columns are matched by name, but X repeats {repeated}. Rename them.")
        return cls(names, n_columns, (None,) * n_columns)

    @cached_property
    def encoded(self) -> dict[int, Encoder]:
        """The encoder of each column that has one, by its position."""
        if not any(self.encoders):
            return {}
        return {position: encoder for position, encoder in enumerate(self.encoders) if encoder}

    @cached_property
    def categorical(self) -> dict[int, CategoryEncoder]:
        encoders = self.encoded.items()
        return {position: each for position, each in encoders if isinstance(each, CategoryEncoder)}

    @cached_property
    def codes(self) -> dict[int, CategoryCodes]:
        """The codes of each categorical column, by its position."""
        return {position: encoder.codes for position, encoder in self.categorical.items()}

    @cached_property
    def numeric(self) -> list[int]:
        """The positions of the columns of plain numbers."""
        return [position for position in range(self.n_columns) if position not in self.encoded]

    @cached_property
    def max_levels(self) -> int:
        return max(map(len, self.codes.values()), default=0)

    @property
    def kinds(self) -> tuple[ColumnKind, ...]:
        return tuple(encoder.kind if encoder else "number" for encoder in self.encoders)

    @cached_property
    def levels(self) -> tuple[tuple[Level, ...] | None, ...]:
        """Each column's categories, or None if it has none."""
        encoders = map(self.categorical.get, range(self.n_columns))
        return tuple(encoder.levels if encoder else None for encoder in encoders)

    def positions_of(self, *kinds: str) -> list[int]:
        """The positions of the columns that have an encoder of one of these kinds."""
        return [position for position, encoder in self.encoded.items() if encoder.kind in kinds]

    @cached_property
    def further_features(self) -> tuple[tuple[int, str], ...]:
        """The column and the name of each feature that is not a main one."""
        scores = [(column, name) for column, each in self.scorers for name in each.feature_names]
        return (*self.parts, *scores)

    @property
    def n_features(self) -> int:
        return self.n_columns + len(self.further_features)

    @cached_property
    def sources(self) -> Indices:
        """The column that each feature comes from."""
        further = np.array([position for position, _ in self.further_features], np.intp)
        return np.concatenate([np.arange(self.n_columns), further])

    @property
    def labels(self) -> list[str]:
        """The columns' names or, where they have none, x0, x1 and so on."""
        return list(self.names or (f"x{position}" for position in range(self.n_columns)))

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        labels = self.labels
        further = [f"{labels[position]} [{name}]" for position, name in self.further_features]
        for position in self.positions_of("text"):
            labels[position] += " [length]"
        return (*labels, *further)

    @cached_property
    def n_levels(self) -> NDArray[np.int32]:
        """Each feature's number of categories, which is 0 for a numeric one."""
        counts = np.zeros(self.n_features, np.int32)
        counts[list(self.codes)] = [len(codes) for codes in self.codes.values()]
        return counts

    def sum_by_column(self, by_feature: Floats | sparse.sparray) -> Floats | sparse.sparray:
        """Add up the values of each column's features, which lie along the last axis."""
        if not self.further_features:
            return by_feature
        entries = (np.ones(self.n_features), (np.arange(self.n_features), self.sources))
        return by_feature @ sparse.csr_array(entries)

    def features_of(self, columns: Sequence[int] | Indices) -> Indices:
        """The positions of these columns' features, in the order that `select` gives them."""
        features = [np.asarray(columns, np.intp)]
        first_score = self.n_columns + len(self.parts)
        for start, stop in (self.n_columns, first_score), (first_score, self.n_features):
            _, further = np.nonzero(features[0][:, None] == self.sources[start:stop])
            features.append(start + further)
        return np.concatenate(features)

    def select(self, columns: Sequence[int] | Indices) -> Self:
        """The schema of these columns, given by position."""
        return replace(
            self,
            names=self.names and distinct_names(self.names[column] for column in columns),
            n_columns=len(columns),
            encoders=tuple(self.encoders[column] for column in columns),
            given_kinds=_select(self.given_kinds, columns),
            parts=_select(self.parts, columns),
            scorers=_select(self.scorers, columns),
            missing_rates=None if self.missing_rates is None else self.missing_rates[list(columns)],
        )

    def has_main_features_of(self, other: "Schema") -> bool:
        """Whether both read the same columns, and differ at most in their further features."""
        is_alike = self.names == other.names and self.checks_times == other.checks_times
        return is_alike and (self.encoders is other.encoders or self.encoders == other.encoders)

    def _with_levels(self, found: Mapping[int, Sequence[Level]]) -> Self:
        """A schema that has these levels too, given by position. With none new, it is this one."""
        encoders = list(self.encoders)
        for position, values in found.items():
            encoders[position] = extended = self.categorical[position].with_levels(values)
            check_level_count(self.describe_column(position), len(extended.levels))
        return self if tuple(encoders) == self.encoders else replace(self, encoders=tuple(encoders))

    def with_levels_of(self, X: Container) -> Self:
        """This schema, and after its levels any new ones of a table that has its columns."""
        if not self.codes or sparse.issparse(X):
            return self
        found = map(levels_of, columns_at(X, list(self.codes)))
        return self._with_levels(dict(zip(self.codes, found, strict=True)))

    def with_levels_in(self, other: "Schema") -> Self:
        """As `with_levels_of`, for the schema of such a table. Its columns may be in any order."""
        found = list(other.levels)
        if self.names and other.names:
            by_name = dict(zip(other.names, other.levels, strict=True))
            found = [by_name[name] for name in self.names]
        return self._with_levels({position: found[position] or () for position in self.codes})

    def describe_column(self, position: int) -> str:
        """How a message names the column."""
        return f"Column {self.names[position] if self.names else position!r}"


def _select(
    pairs: tuple[tuple[int, Item], ...], columns: Sequence[int] | Indices
) -> tuple[tuple[int, Item], ...]:
    """The pairs of a position and an item that belong to these columns, at their new positions."""
    if not pairs:
        return ()
    items: dict[int, list[Item]] = {}
    for column, item in pairs:
        items.setdefault(column, []).append(item)
    return tuple(
        (position, item)
        for position, column in enumerate(columns)
        for item in items.get(column, ())
    )


def _check_size(X: Container) -> None:
    n_rows, n_columns = check_shape(X)
    check_limit("X", n_rows, MAX_ROWS, "rows")
    if not sparse.issparse(X):
        advice = "Select some of them or, if most values are 0, pass a sparse matrix."
        check_limit("X", n_columns, MAX_COLUMNS, "columns", advice)


def _named_dates(names: Sequence[str]) -> list[int]:
    """The columns whose numbers may stand for dates. The first test keeps a wide table quick."""
    return [
        index for index, name in enumerate(names) if "dat" in name.lower() and is_named_date(name)
    ]


def _not_plain_numbers(X: Container) -> list[int]:
    """The columns whose dtype allows categories or times. The others' values need not be read."""
    if isinstance(X, np.ndarray | sparse.sparray | sparse.spmatrix):
        return list(range(X.shape[1])) if X.dtype.kind in "OUSTmM" else []
    if isinstance(X, pd.DataFrame):
        return [index for index, dtype in enumerate(X.dtypes.tolist()) if dtype.kind in "OUSmM"]
    return [index for index, dtype in enumerate(X.dtypes) if not dtype.is_numeric()]
