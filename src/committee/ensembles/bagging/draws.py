"""The rows and columns that each member of a bagged ensemble learns from."""

import dataclasses
import warnings
import zlib
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from committee.core.contracts import Draw
from committee.core.parameters import ParameterError, check_number
from committee.data.records import FieldsOnly
from committee.data.targets import Target
from committee.data.weights import balancing_factors
from committee.engine.runtime.arrays import Floats, Indices, Mask
from committee.engine.runtime.sampling import BootstrapSampler, Counts

Seeds = NDArray[np.int64]

_SEED_BITS = 31  # A member's seed is below 2 ** 31.
_MAX_BAG_SIZE = 2**31 - 1
# Beyond this many draws for each unit, one multinomial draw of the counts is quicker.
_MAX_SINGLE_DRAWS_PER_UNIT = 64
# A smaller bag gets a warning if it is so small because the weights are.
_MIN_PLAUSIBLE_BAG_SIZE = 10
_NO_CHECKSUM = -1  # No table has this one.


class Sampling(NamedTuple):
    """What the user asked for, under the names of the parameters of bagging."""

    bootstrap: bool | str  # The only text is "balanced".
    max_samples: float | None
    max_features: float = 1.0
    bootstrap_features: bool = False
    balanced_subsample: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Draws(FieldsOnly, Sequence[Draw]):
    """One draw for each seed. A draw is made when it is asked for, and so is never stored.

    First a bag of units is drawn. A unit is a row or, where there are groups, a whole group.
    A balanced bootstrap then takes equally many rows of each class from the bag.
    """

    seeds: Seeds
    n_units: int  # It is 0 where the rows are not known.
    bag_size: int | None  # None takes every unit once.
    replace: bool
    # Each unit's relative probability. Without replacement, it only matters whether that is zero.
    probabilities: Floats | None
    groups: Indices | None
    weight: Floats | None  # These are the rows' weights, unless `probabilities` stand for them.
    labels: NDArray[np.int32] | None  # The rows' class codes are kept where classes are balanced.
    class_size: int | None  # With None, any `labels` balance each bag through its weights.
    n_columns: int
    n_drawn_columns: int
    replace_columns: bool
    checksum: int  # It covers the targets and groups, so that the rows can be recognised later.

    def __post_init__(self) -> None:
        sizes = (self.bag_size or 1, self.class_size or 1)
        if not all(0 < size <= _MAX_BAG_SIZE for size in sizes):
            raise ValueError("The draws are damaged: a bag has an impossible size.")

    def __len__(self) -> int:
        return len(self.seeds)

    @overload
    def __getitem__(self, index: int) -> Draw: ...

    @overload
    def __getitem__(self, index: slice) -> list[Draw]: ...

    def __getitem__(self, index: int | slice) -> Draw | list[Draw]:
        if isinstance(index, slice):
            # The bags are drawn in one call, because a small bag takes less time than a call does.
            positions = range(len(self))[index]
            return list(map(self._draw, positions, self._bags(self.seeds[index])))
        return self._draw(index, self.bag(index))

    @property
    def has_rows(self) -> bool:
        """False for members that drew their rows on a cluster."""
        return self.n_units != 0

    @property
    def n_rows(self) -> int:
        return self.n_units if self.groups is None else len(self.groups)

    @property
    def row_weight(self) -> Floats | None:
        """The rows' weights in the fit, whether they were drawn by them or passed on."""
        return self.probabilities if self.weight is None else self.weight

    def is_out(self, index: int, units: Indices | None) -> Mask:
        """Whether each row is out of a bag, with its group and the rest of its unit in `units`."""
        # A row that balancing left out is not out of bag if its group is in the bag.
        counts = self[index].counts if self.groups is None else self.bag(index)
        if counts is None:
            return np.zeros(self.n_rows, bool)
        return (counts if units is None else np.bincount(units, counts)[units]) == 0

    @property
    def leaves_rows_out(self) -> bool:
        return self.bag_size is not None or self.class_size is not None

    def bag(self, index: int) -> Counts | None:
        """How often each row's unit is drawn, or None for all rows once."""
        return self._bags(self.seeds[[index]])[0]

    def rows(self, index: int) -> NDArray[np.int32]:
        """The positions of a draw's rows in rising order, each as often as it is drawn."""
        counts = self[index].counts
        return np.arange(self.n_rows, dtype=np.int32).repeat(1 if counts is None else counts)

    def columns(self, index: int) -> Indices | None:
        """The positions of a draw's columns in rising order, or None for all."""
        if self.n_drawn_columns == self.n_columns and not self.replace_columns:
            return None
        # The second number makes this stream independent of the one that draws the rows.
        rng = np.random.default_rng([self.seeds[index], 1])
        return np.sort(rng.choice(self.n_columns, self.n_drawn_columns, self.replace_columns))

    def _draw(self, index: int, bag: Counts | None) -> Draw:
        seed = self.seeds.item(index)
        columns = self.columns(index)
        if self.class_size is not None:
            return Draw(seed, self._balanced_counts(seed, bag, self.class_size), None, columns)
        weight = self.weight
        if self.labels is not None:
            factors = balancing_factors(self.labels, _weight_in_bag(bag, weight))[self.labels]
            weight = factors if weight is None else factors * weight
        return Draw(seed, bag, weight, columns)

    def _bags(self, seeds: Seeds) -> Counts | list[None]:
        """Seeds by rows: how often each row's unit is drawn."""
        if self.bag_size is None:
            return [None] * len(seeds)
        if self.replace:
            counts = self._counts_with_replacement(seeds, self.bag_size)
        else:
            counts = self._counts_without_replacement(seeds, self.bag_size)
        return counts if self.groups is None else counts.take(self.groups, axis=1)

    def _counts_with_replacement(self, seeds: Seeds, size: int) -> Counts:
        if size <= _MAX_SINGLE_DRAWS_PER_UNIT * self.n_units:
            return self._sampler.draw_many(size, seeds)
        bags = [_multinomial_counts(self.n_units, self.probabilities, size, seed) for seed in seeds]
        return np.array(bags, np.int32).reshape(-1, self.n_units)

    def _counts_without_replacement(self, seeds: Seeds, size: int) -> Counts:
        units = self.n_units if self.probabilities is None else np.flatnonzero(self.probabilities)
        counts = np.zeros((len(seeds), self.n_units), np.int32)
        for bag, seed in zip(counts, seeds, strict=True):
            drawn = np.random.default_rng(seed).choice(units, size, replace=False, shuffle=False)
            bag[drawn] = 1
        return counts

    def _balanced_counts(self, seed: int, bag: Counts | None, class_size: int) -> Counts:
        """A bootstrap of `class_size` rows from each class that the bag has."""
        counts = np.zeros(self.n_rows, np.int32)
        weight = _weight_in_bag(bag, self.weight)
        for class_number, rows in enumerate(self._rows_by_class, start=1):
            probabilities = None if weight is None else weight[rows]
            if probabilities is not None and not probabilities.any():
                continue
            class_seed = seed + (class_number << _SEED_BITS)
            if class_size > _MAX_SINGLE_DRAWS_PER_UNIT * self.n_rows:
                counts[rows] = _multinomial_counts(len(rows), probabilities, class_size, class_seed)
            else:
                sampler = BootstrapSampler(len(rows), probabilities)
                counts[rows] = sampler.draw(class_size, class_seed)
        return counts

    @cached_property
    def _sampler(self) -> BootstrapSampler:
        return BootstrapSampler(self.n_units, self.probabilities)

    @cached_property
    def _rows_by_class(self) -> list[Indices]:
        labels = np.asarray(self.labels)
        return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def _multinomial_counts(n_units: int, probabilities: Floats | None, size: int, seed: int) -> Counts:
    """As `BootstrapSampler.draw`, in a time that does not grow with `size`."""
    if probabilities is None:
        units = np.arange(n_units)
        shares = np.ones(n_units)
    else:
        units = np.flatnonzero(probabilities)
        shares = probabilities[units] / probabilities.max()
    counts = np.zeros(n_units, np.int32)
    counts[units] = np.random.default_rng(seed).multinomial(size, shares / shares.sum())
    return counts


def _weight_in_bag(bag: Counts | None, weight: Floats | None) -> Floats | None:
    """Each row's weight times the number of its copies in the bag."""
    return weight if bag is None else np.multiply(bag, 1.0 if weight is None else weight)


def take_draws(by_fit: Sequence[Draws], positions: Indices) -> tuple[Draws, ...]:
    """The draws of some members. `positions` count through the members of all the fits."""
    seeds = np.concatenate([draws.seeds for draws in by_fit])[positions]
    fit_of_member = np.repeat(np.arange(len(by_fit)), [len(draws) for draws in by_fit])[positions]
    return tuple(
        dataclasses.replace(draws, seeds=seeds[fit_of_member == fit])
        for fit, draws in enumerate(by_fit)
    )


def checksum_of(target: Target, groups: Indices | None) -> int:
    of_groups = 0 if groups is None else zlib.crc32(groups.tobytes())
    return zlib.crc32(target.values.tobytes(), of_groups)


def plan_draws(
    sampling: Sampling,
    seeds: Seeds,
    n_columns: int,
    target: Target,
    weight: Floats | None,
    groups: Indices | None,
) -> Draws:
    """A bootstrap of rows draws them in proportion to `weight`; otherwise members are given it."""
    is_balanced = sampling.bootstrap == "balanced"
    replace = bool(sampling.bootstrap)
    n_units = len(target.values) if groups is None else int(groups.max()) + 1
    class_size = _class_size(sampling.max_samples, target, weight) if is_balanced else None
    draws_by_weight = replace and not is_balanced and groups is None
    if weight is None or draws_by_weight:
        probabilities = weight
    else:
        # All units that have any weight are equally likely.
        probabilities = np.sign(weight if groups is None else np.bincount(groups, weight))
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
        weight=None if draws_by_weight else weight,
        labels=target.values if is_balanced or sampling.balanced_subsample else None,
        class_size=class_size,
        n_columns=n_columns,
        n_drawn_columns=_n_drawn_columns(sampling.max_features, n_columns),
        replace_columns=bool(sampling.bootstrap_features),
        checksum=checksum_of(target, groups),
    )


def column_draws(sampling: Sampling, seeds: Seeds, n_columns: int) -> Draws:
    """The draws of members whose rows lay on a cluster, so that only their columns are known."""
    return Draws(
        seeds=seeds,
        n_units=0,
        bag_size=None,
        replace=False,
        probabilities=None,
        groups=None,
        weight=None,
        labels=None,
        class_size=None,
        n_columns=n_columns,
        n_drawn_columns=_n_drawn_columns(sampling.max_features, n_columns),
        replace_columns=bool(sampling.bootstrap_features),
        checksum=_NO_CHECKSUM,
    )


def _bag_size(
    max_samples: float | None, n_units: int, probabilities: Floats | None, replace: bool
) -> int | None:
    """The number of units in a bag, or None where it has each usable unit once."""
    n_usable = n_units if probabilities is None else int(np.count_nonzero(probabilities))
    total = n_usable if probabilities is None or max_samples is None else float(probabilities.sum())
    size = _n_samples(max_samples, total)
    if not replace and size > n_usable:
        raise ParameterError(
            f"max_samples={max_samples} asks for {size} of only {n_usable} rows or groups, "
            "without replacement. Lower it, or set bootstrap=True."
        )
    is_fraction = not isinstance(max_samples, Integral)
    if is_fraction and total < n_usable and size < _MIN_PLAUSIBLE_BAG_SIZE:
        warnings.warn(
            f"max_samples={max_samples} is a fraction of the total sample_weight, {total:.3g}, so "
            f"each member gets {size} row(s). Scale the weights up, or give an integer.",
            stacklevel=2,
        )
    return None if size == n_usable and not replace else size


def _class_size(max_samples: float | None, target: Target, weight: Floats | None) -> int:
    """By default, each class gives as many rows as the smallest has."""
    sizes = np.bincount(target.values if weight is None else target.values[weight > 0])
    sizes = sizes[sizes > 0]
    return max(1, _n_samples(max_samples, int(sizes.min()) * len(sizes)) // len(sizes))


def _n_samples(max_samples: float | None, total: float) -> int:
    """`max_samples` as a count, where a fraction is one of `total`."""
    check_number("max_samples", max_samples, 0, closed="neither", optional=True)
    if isinstance(max_samples, Integral):
        size = int(max_samples)
    else:
        size = max(1, int(total * (max_samples or 1)))
    if size > _MAX_BAG_SIZE:
        raise ParameterError(
            f"max_samples={max_samples} asks for {size} rows a member, which is too many. "
            "A fraction is one of the total sample_weight; give an integer instead."
        )
    return size


def _n_drawn_columns(max_features: float, n_columns: int) -> int:
    if isinstance(max_features, Integral):
        check_number("max_features", max_features, 1, n_columns, integer=True)
        return int(max_features)
    check_number("max_features", max_features, 0, 1, closed="right")
    return min(n_columns, max(1, int(max_features * n_columns)))
