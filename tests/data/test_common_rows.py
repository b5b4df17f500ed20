"""A row that fills much of a table will recur in new data, so splits may divide it."""

import numpy as np

from committee.data.copies import copy_codes
from committee.data.table import Table
from committee.data.targets import Target


def test_an_empty_row_is_no_copy_while_the_real_copies_beside_it_are():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 5))
    y = rng.integers(2, size=400)
    X[:80], y[:80] = np.nan, 0
    X[300:], y[300:] = X[200:300], y[200:300]
    codes = copy_codes(Table.unshared(X), Target.of_labels(y))
    assert len(np.unique(codes[:300])) == 300
    np.testing.assert_array_equal(codes[300:], codes[200:300])
