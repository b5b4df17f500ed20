import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.random_columns import COLUMNS

from committee.engine.grow.leafwise.quantiles import quantiles


@pytest.mark.parametrize(
    "kind", ["normal", "digits", "constant", "zero_heavy", "skewed", "neighbours"]
)
@pytest.mark.parametrize(
    ("n_rows", "n_groups"), [(1, 1), (10, 1), (5000, 1), (5000, 7), (900, 300)]
)
@pytest.mark.parametrize("level", [0.001, 0.25, 0.5, 0.9375])
def test_quantiles_are_those_of_each_groups_repeated_rows(kind, n_rows, n_groups, level):
    rng = np.random.default_rng(n_groups)
    values, counts = COLUMNS[kind](rng, n_rows).astype(float), rng.integers(1, 4, n_rows)
    groups = rng.permutation(n_rows) % n_groups
    expected = [
        np.quantile(values[own].repeat(counts[own]), level, method="averaged_inverted_cdf")
        for own in groups == np.arange(n_groups)[:, None]
    ]
    # A light group must not be lost in the rounding of a heavy one.
    weighted = quantiles(values, level, counts * 1e12 ** (groups % 3 - 1.0), groups)
    assert weighted == pytest.approx(expected, rel=1e-15, abs=1e-16)
    assert_array_equal(
        quantiles(values.repeat(counts), level, None, groups.repeat(counts)), weighted
    )
