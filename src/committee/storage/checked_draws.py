"""Make sure that the seeds of a loaded ensemble still give the bags that it was fitted on.

A file holds seeds, not bags, and NumPy does not promise to keep its random streams. With other
bags, "out-of-bag" rows would be ones that the members had seen. So a file also holds a checksum of
a few bags, which is compared when the bags are first needed. Predicting never needs them.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import overload

import numpy as np
from numpy.typing import NDArray

from committee.core.contracts import Draw
from committee.engine.runtime.arrays import Indices
from committee.engine.runtime.sampling import Counts
from committee.ensembles.bagging.draws import Draws

# The seeds are fixed, so that the checksum holds for any subset of the members.
_TRIAL_SEEDS = (1, 2, 3)
_NUMPY_CHECKSUM_IN_FORMAT_1 = 1305719822


@dataclass(frozen=True, eq=False)
class CheckedDraws(Draws):
    """Draws that came from a file."""

    bag_checksum: int | None  # Format 1 stored none.

    @overload
    def __getitem__(self, index: int) -> Draw: ...

    @overload
    def __getitem__(self, index: slice) -> list[Draw]: ...

    def __getitem__(self, index: int | slice) -> Draw | list[Draw]:
        self._check()
        return super().__getitem__(index)

    def bag(self, index: int) -> Counts | None:
        self._check()
        return super().bag(index)

    def columns(self, index: int) -> Indices | None:
        self._check()
        return super().columns(index)

    def _check(self) -> None:
        if not self._is_reproducible:
            raise RuntimeError(
                "The rows and columns that this model's members drew cannot be drawn again, "
                f"because NumPy {np.__version__} or this version of committee turns their seeds "
                "into other random numbers. Predictions are not affected. For out-of-bag results, "
                "fit the model again, or load it with the versions that saved it."
            )

    @cached_property
    def _is_reproducible(self) -> bool:
        if self.bag_checksum is not None:
            return _bag_checksum(self) == self.bag_checksum
        return not _may_use_numpy(self) or _numpy_checksum() == _NUMPY_CHECKSUM_IN_FORMAT_1


def stored_checksum(draws: Draws) -> int | None:
    """Loaded draws keep the checksum that they came with, since today's bags may be wrong."""
    return draws.bag_checksum if isinstance(draws, CheckedDraws) else _bag_checksum(draws)


def _bag_checksum(draws: Draws) -> int:
    plan = {field.name: getattr(draws, field.name) for field in fields(Draws)}
    plan["seeds"] = np.array(_TRIAL_SEEDS, np.int64)
    return _checksum(array for draw in Draws(**plan) for array in (draw.counts, draw.columns))


def _may_use_numpy(draws: Draws) -> bool:
    """An ordinary bootstrap uses only our own sampler, whose stream never changes."""
    draws_columns = draws.replace_columns or draws.n_drawn_columns != draws.n_columns
    is_subsample = draws.bag_size is not None and not draws.replace
    is_oversample = max(draws.bag_size or 0, draws.class_size or 0) > draws.n_units
    return draws_columns or is_subsample or is_oversample


def _numpy_checksum() -> int:
    """Of the methods that bags use, at sizes that reach each of their algorithms."""
    rng = np.random.default_rng([1, 1])
    samples = [
        rng.choice(100, 30),
        rng.choice(100, 30, replace=False),
        rng.choice(100, 30, replace=False, shuffle=False),
        rng.choice(20_000, 10_000, replace=False, shuffle=False),
        rng.multinomial(10_000, [0.001, 0.099, 0.3, 0.6], size=10),
    ]
    return _checksum(samples)


def _checksum(arrays: Iterable[NDArray[np.integer] | None]) -> int:
    checksum = 0
    for array in arrays:
        if array is not None:  # The fixed type gives the same bytes on every platform.
            checksum = zlib.crc32(array.astype("<i4").tobytes(), checksum)
    return checksum
