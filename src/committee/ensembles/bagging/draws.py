"""The rows and columns that each member of a bagged ensemble learns from."""

import dataclasses
import warnings
import zlib
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.core.contracts import Draw
from committee.core.parameters import ParameterError, check_number
from committee.data.records import FieldsOnly
from committee.data.targets import Target
from committee.data.weights import balancing_factors
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.runtime.sampling import BootstrapSampler, Counts

_MOST_DRAWS = 2**31 - 1
_MOST_SINGLE_DRAWS = 64  # for each item; beyond that, drawing the counts themselves is quicker


class Sampling(NamedTuple):
    """What the user asked for, under the names of the parameters of bagging."""

    bootstrap: bool | str  # or "balanced"
    max_samples: float | None
    max_features: float = 1.0
    bootstrap_features: bool = False
    balanced_subsample: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Draws(FieldsOnly, Sequence[Draw]):
    """One draw a seed, made when it is asked for and so never stored.

    First a bag is drawn, of units: rows, or whole groups. A balanced bootstrap then takes equally
    many rows of each class from the bag.
    """

    seeds: NDArray[np.int64]
    n_units: int  # 0: the rows are not known
    bag_size: int | None  # None: every unit, once
    replace: bool
    probabilities: Floats | None  # of each unit; without replacement, only whether it has any
    groups: NDArray[np.intp] | None
    weight: Floats | None  # of each row, unless the chances already stand for it
    labels: NDArray[np.int32] | None  # where classes are balanced
    class_size: int | None  # None: `labels` balance each bag through its weights
    n_columns: int
    n_drawn_columns: int
    replace_columns: bool
    checksum: int  # of the targets and groups, to recognise the rows later

    def __post_init__(self) -> None:
        if not all(0 < size <= _MOST_DRAWS for size in (self.bag_size or 1, self.class_size or 1)):
            raise ValueError("The draws are damaged: a bag has an impossible size.")

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):  # Bags are drawn together: a small one takes less than a call.
            positions = range(len(self))[index]
            return list(map(self._draw, positions, self._bags(self.seeds[index])))
        return self._draw(index, self.bag(index))

    def bag(self, index: int) -> Counts | None:
        """How often each row's unit is drawn, or None for all rows once."""
        return self._bags(self.seeds[[index]])[0]

    def _draw(self, index: int, counts: Counts | None) -> Draw:
        seed, weight = self.seeds.item(index), self.weight
        if self.class_size is not None:
            counts, weight = self._balanced_counts(seed, counts, self.class_size), None
        elif self.labels is not None:
            factors = balancing_factors(self.labels, _product(counts, weight))[self.labels]
            weight = factors if weight is None else factors * weight
        return Draw(seed, counts, weight, self.columns(index))

    def _bags(self, seeds: NDArray[np.int64]) -> Any:
        if self.bag_size is None:
            return [None] * len(seeds)
        if self.replace and self.bag_size > _MOST_SINGLE_DRAWS * self.n_units:
            bags = [
                _many_draws(self.n_units, self.probabilities, self.bag_size, seed) for seed in seeds
            ]
            counts = np.array(bags, np.int32).reshape(-1, self.n_units)
        elif self.replace:
            counts = self._urn.draw_many(self.bag_size, seeds)
        else:
            units = (
                self.n_units if self.probabilities is None else np.flatnonzero(self.probabilities)
            )
            counts = np.zeros((len(seeds), self.n_units), np.int32)
            for own, seed in zip(counts, seeds, strict=True):
                own[
                    np.random.default_rng(seed).choice(units, self.bag_size, False, shuffle=False)
                ] = 1
        return counts if self.groups is None else counts.take(self.groups, axis=1)

    def rows(self, index: int) -> NDArray[np.int32]:
        """The positions of a draw's rows in rising order, each as often as it is drawn."""
        counts = self[index].counts
        return np.arange(self._n_rows, dtype=np.int32).repeat(1 if counts is None else counts)

    def columns(self, index: int) -> NDArray[np.intp] | None:
        """The positions of a draw's columns in rising order, or None for all."""
        if self.n_drawn_columns == self.n_columns and not self.replace_columns:
            return None
        rng = np.random.default_rng([self.seeds[index], 1])  # a stream apart from the rows'
        return np.sort(rng.choice(self.n_columns, self.n_drawn_columns, self.replace_columns))

    @property
    def _n_rows(self) -> int:
        return self.n_units if self.groups is None else len(self.groups)

    @cached_property
    def _urn(self) -> BootstrapSampler:
        return BootstrapSampler(self.n_units, self.probabilities)

    @cached_property
    def _rows_by_class(self) -> list[NDArray[np.intp]]:
        labels = np.asarray(self.labels)
        return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])

    def _balanced_counts(self, seed: int, bag: Counts | None, class_size: int) -> Counts:
        counts, probabilities = np.zeros(self._n_rows, np.int32), _product(bag, self.weight)
        for label, rows in enumerate(self._rows_by_class, 1):
            own, own_seed = (
                None if probabilities is None else probabilities[rows],
                seed + (label << 31),
            )
            if own is not None and not own.any():
                continue
            if class_size > _MOST_SINGLE_DRAWS * self._n_rows:
                counts[rows] = _many_draws(len(rows), own, class_size, own_seed)
            else:
                counts[rows] = BootstrapSampler(len(rows), own).draw(class_size, own_seed)
        return counts


def _many_draws(n_items: int, probabilities: Floats | None, size: int, seed: int) -> Counts:
    """As `BootstrapSampler.draw`, in a time that does not grow with `size`."""
    items = np.arange(n_items) if probabilities is None else np.flatnonzero(probabilities)
    shares = (
        np.ones(n_items) if probabilities is None else probabilities[items] / probabilities.max()
    )
    counts = np.zeros(n_items, np.int32)
    counts[items] = np.random.default_rng(seed).multinomial(size, shares / shares.sum())
    return counts


def take_draws(plans: Sequence[Draws], positions: Indices) -> tuple[Draws, ...]:
    """The draws of some members. Each warm start added a plan, and positions run through all."""
    seeds = np.concatenate([plan.seeds for plan in plans])[positions]
    plan_of = np.repeat(np.arange(len(plans)), [len(plan) for plan in plans])[positions]
    return tuple(
        dataclasses.replace(plan, seeds=seeds[plan_of == index]) for index, plan in enumerate(plans)
    )


def checksum_of(targets: NDArray[Any], groups: NDArray[np.intp] | None) -> int:
    return zlib.crc32(targets.tobytes(), 0 if groups is None else zlib.crc32(groups.tobytes()))


def _product(counts: Counts | None, weight: Floats | None) -> Floats | None:
    return weight if counts is None else np.multiply(counts, 1.0 if weight is None else weight)


def plan_draws(
    sampling: Sampling,
    seeds: NDArray[np.int64],
    n_columns: int,
    target: Target,
    weight: Floats | None,
    groups: NDArray[np.intp] | None,
) -> Draws:
    """A bootstrap of rows draws them in proportion to `weight`; otherwise members are given it."""
    is_balanced, replace = sampling.bootstrap == "balanced", bool(sampling.bootstrap)
    n_units = len(target.values) if groups is None else int(groups.max()) + 1
    class_size = _class_size(sampling.max_samples, target, weight) if is_balanced else None
    if sampling.bootstrap and not is_balanced and groups is None:
        probabilities, weight = weight, None
    elif weight is not None and groups is not None:
        probabilities = np.sign(np.bincount(groups, weight))
    else:
        probabilities = None if weight is None else np.sign(weight)
    if is_balanced:
        bag_size = None if groups is None else _bag_size(None, n_units, probabilities, replace)
    else:
        bag_size = _bag_size(sampling.max_samples, n_units, probabilities, replace)
    return Draws(
        seeds=seeds,
        n_units=n_units,
        bag_size=bag_size,
        replace=replace,
        probabilities=probabilities,
        groups=groups,
        weight=weight,
        labels=target.values if is_balanced or sampling.balanced_subsample else None,
        class_size=class_size,
        n_columns=n_columns,
        n_drawn_columns=_n_drawn_columns(sampling.max_features, n_columns),
        replace_columns=bool(sampling.bootstrap_features),
        checksum=checksum_of(target.values, groups),
    )


def column_draws(sampling: Sampling, seeds: NDArray[np.int64], n_columns: int) -> Draws:
    """The draws of members whose rows lay elsewhere. No table has their checksum."""
    of_columns = Sampling(False, None, sampling.max_features, sampling.bootstrap_features)
    draws = plan_draws(of_columns, seeds, n_columns, Target(np.zeros((1, 1))), None, None)
    return dataclasses.replace(draws, n_units=0, checksum=-1)


def _bag_size(
    max_samples: Any, n_units: int, probabilities: Floats | None, replace: bool
) -> int | None:
    n_usable = n_units if probabilities is None else int(np.count_nonzero(probabilities))
    whole = n_usable if probabilities is None or max_samples is None else float(probabilities.sum())
    size = _n_samples(max_samples, whole)
    if not replace and size > n_usable:
        raise ParameterError(
            f"max_samples={max_samples} asks for {size} of only {n_usable} rows or groups, "
            "without replacement. Lower it, or set bootstrap=True."
        )
    if whole < n_usable and size < 10 and not isinstance(max_samples, Integral):
        warnings.warn(
            f"max_samples={max_samples} is a fraction of the total sample_weight, {whole:.3g}, so "
            f"each member gets {size} row(s). Scale the weights up, or give an integer.",
            stacklevel=2,
        )
    return None if size == n_usable and not replace else size


def _class_size(max_samples: Any, target: Target, weight: Floats | None) -> int:
    """By default, each class gives as many rows as the smallest has."""
    sizes = np.bincount(target.values if weight is None else target.values[weight > 0])
    sizes = sizes[sizes > 0]
    return max(1, _n_samples(max_samples, int(sizes.min()) * len(sizes)) // len(sizes))


def _n_samples(max_samples: Any, whole: float) -> int:
    check_number("max_samples", max_samples, 0, closed="neither", optional=True)
    if isinstance(max_samples, Integral):
        size = int(max_samples)
    else:
        size = max(1, int(whole * (max_samples or 1)))
    if size > _MOST_DRAWS:
        raise ParameterError(
            f"max_samples={max_samples} asks for {size} rows a member, which is too many. "
            "A fraction is one of the total sample_weight; give an integer instead."
        )
    return size


def _n_drawn_columns(max_features: Any, n_columns: int) -> int:
    if isinstance(max_features, Integral):
        check_number("max_features", max_features, 1, n_columns, integer=True)
        return int(max_features)
    check_number("max_features", max_features, 0, 1, closed="right")
    return min(n_columns, max(1, int(max_features * n_columns)))
