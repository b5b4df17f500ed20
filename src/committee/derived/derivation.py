"""Compute the chosen features: out of fold for the training rows, and from tables for new ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from committee.data.dataset import Dataset
from committee.data.records import FieldsOnly
from committee.data.types import NumericMatrix
from committee.derived.formulas import Arithmetic, Formula, Key, Statistic, features_of
from committee.derived.levels import Folds, Levels, LevelValues, add_up, hash_values
from committee.derived.outputs import output_names, outputs_of
from committee.engine.derived.combinations import TINY_DIVISOR
from committee.engine.runtime.arrays import Floats, Integers
from committee.engine.runtime.threads import map_in_order

_MAX_LEVELS = 2**22  # All keys share these, which bounds the size of a model.
_MAX_MAGNITUDE = float(np.finfo(np.float32).max)  # Many estimators refuse more.
_MIN_ROWS_FOR_THREADS = 20_000

Columns = Mapping[int, Floats]  # The values of some features, by their positions.


def dense_features(numbers: NumericMatrix, features: Sequence[int]) -> Floats:
    """These features as the rows of a dense array."""
    chosen = numbers[:, list(features)]
    dense = chosen if isinstance(chosen, np.ndarray) else chosen.toarray()
    return np.ascontiguousarray(dense.T, np.float64)


def divide(dividend: Floats, divisor: Floats) -> Floats:
    return dividend / np.where(divisor == 0, TINY_DIVISOR, divisor)


_OPERATIONS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": divide,
}


@dataclass(frozen=True, eq=False)
class Lookup(FieldsOnly):
    """The statistics of one key's levels among the training rows."""

    key: Key
    level_keys: Integers
    positions: tuple[int, ...]  # Those of the formulas that are statistics of this key.
    values: Floats  # Formulas by levels. One more column, the last, is for new levels.

    @cached_property
    def _levels(self) -> Levels:
        return Levels.of(self.level_keys)

    def values_of(self, hashes: Mapping[int, Integers]) -> Floats:
        """Formulas by rows."""
        keys = add_up(hashes[feature] for feature in self.key)
        return self.values.take(self._levels.find(keys), axis=1)


@dataclass(frozen=True, eq=False)
class Derivation:
    """Formulas, with all that they need of the training rows."""

    formulas: tuple[Formula, ...]
    output_names: tuple[str, ...]
    lookups: tuple[Lookup, ...]
    # The distinct training values of each feature of a key, for graphs that cannot hash a number.
    known_values: dict[int, Floats]
    # Each formula is clipped to its range in training, so that a ratio to zero stays finite.
    lowest: Floats
    highest: Floats

    def __post_init__(self) -> None:
        looked_up = sorted(position for lookup in self.lookups for position in lookup.positions)
        is_statistic = [isinstance(formula, Statistic) for formula in self.formulas]
        if looked_up != np.flatnonzero(is_statistic).tolist():
            raise ValueError("Each derived statistic needs one lookup.")

    def compute(self, numbers: NumericMatrix, n_threads: int) -> Floats:
        """The features of new rows, as formulas by rows."""
        derived = np.empty((len(self.formulas), numbers.shape[0]))
        columns = _columns(numbers, self.formulas)
        hashes = _hashes(columns, self.known_values)

        def look_up(lookup: Lookup) -> None:
            derived[list(lookup.positions)] = lookup.values_of(hashes)

        list(map_in_order(look_up, self.lookups, _useful_threads(derived, n_threads)))
        _do_arithmetic(self.formulas, columns, derived)
        return self.clip(derived)

    def clip(self, derived: Floats) -> Floats:
        return np.clip(derived, self.lowest[:, None], self.highest[:, None], out=derived)


def fit_derivation(
    formulas: Sequence[Formula], data: Dataset, seed: int, n_threads: int
) -> tuple[Derivation, Floats]:
    """Learn the statistics. The features of these rows are out of fold, as formulas by rows."""
    derived = np.empty((len(formulas), data.n_rows))
    columns = _columns(data.table.numbers, formulas)
    positions: dict[Key, list[int]] = defaultdict(list)
    for position, formula in enumerate(formulas):
        if isinstance(formula, Statistic):
            positions[formula.key].append(position)
    key_features = sorted({feature for key in positions for feature in key})
    lookups: tuple[Lookup, ...] = ()
    if positions:
        hashes = _hashes(columns, key_features)
        folds = Folds.of(data, data.split_units, seed)
        outputs = outputs_of(data)

        def fit_lookup(key: Key) -> Lookup:
            keys = add_up(hashes[feature] for feature in key)
            levels = Levels.of(keys)
            kept, level_keys = _commonest_levels(levels, keys, _MAX_LEVELS // len(positions))
            values = []
            for position in positions[key]:
                statistic = _statistic(formulas[position], levels, folds, columns, outputs)
                derived[position] = statistic.by_row
                values.append(statistic.by_level[np.append(kept, -1)])
            return Lookup(key, level_keys, tuple(positions[key]), np.array(values))

        lookups = tuple(map_in_order(fit_lookup, positions, _useful_threads(derived, n_threads)))
    _do_arithmetic(formulas, columns, derived)
    ranges = np.array([_range(values) for values in derived]).reshape(-1, 2)
    derivation = Derivation(
        formulas=tuple(formulas),
        output_names=tuple(output_names(data)),
        lookups=lookups,
        known_values={feature: np.unique(columns[feature]) for feature in key_features},
        lowest=ranges[:, 0].copy(),
        highest=ranges[:, 1].copy(),
    )
    return derivation, derivation.clip(derived)


def _useful_threads(derived: Floats, n_threads: int) -> int:
    return n_threads if derived.shape[1] >= _MIN_ROWS_FOR_THREADS else 1


def _columns(numbers: NumericMatrix, formulas: Iterable[Formula]) -> Columns:
    features = sorted({feature for formula in formulas for feature in features_of(formula)})
    return dict(zip(features, dense_features(numbers, features), strict=True))


def _hashes(columns: Columns, features: Iterable[int]) -> dict[int, Integers]:
    return {feature: hash_values(columns[feature], feature) for feature in features}


def _commonest_levels(levels: Levels, keys: Integers, max_levels: int) -> tuple[Integers, Integers]:
    """Their codes, and their keys."""
    level_keys = np.empty(levels.n_levels, np.int64)
    level_keys[levels.codes] = keys
    kept = np.arange(levels.n_levels)
    if levels.n_levels > max_levels:
        kept = np.argsort(-np.bincount(levels.codes), kind="stable")[:max_levels]
    return kept, level_keys[kept]


def _statistic(
    formula: Formula, levels: Levels, folds: Folds, columns: Columns, outputs: Floats
) -> LevelValues:
    assert isinstance(formula, Statistic)
    if formula.kind == "count":
        return folds.counts(levels)
    if formula.kind == "target":
        return folds.means(levels, outputs[formula.source], ordered=True)
    return folds.means(levels, columns[formula.source])


def _do_arithmetic(formulas: Sequence[Formula], columns: Columns, derived: Floats) -> None:
    """Complete `derived`, which holds the statistics that were looked up."""
    with np.errstate(over="ignore", invalid="ignore"):
        for formula, values in zip(formulas, derived, strict=True):
            if isinstance(formula, Arithmetic):
                values[:] = columns[formula.operands[0]]
                for operator, operand in zip(formula.operators, formula.operands[1:], strict=True):
                    values[:] = _OPERATIONS[operator](values, columns[operand])
            elif formula.kind == "ratio":
                values[:] = divide(columns[formula.source], values)


def _range(values: Floats) -> tuple[float, float]:
    """The range of the ordinary values, with room on each side for the huge ones to stand apart."""
    ordinary = values[np.abs(values) < _MAX_MAGNITUDE]
    if not len(ordinary):
        return -1.0, 1.0
    span = np.ptp(ordinary) or 1.0
    return max(ordinary.min() - span, -_MAX_MAGNITUDE), min(ordinary.max() + span, _MAX_MAGNITUDE)
