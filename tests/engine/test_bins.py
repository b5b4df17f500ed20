import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.random_columns import COLUMNS, make_table

from committee.engine.binning.bins import bin_table


def binned(numbers, n_levels=0, n_threads=1, **options):
    """Each column's edges and codes."""
    n_levels = np.full(numbers.shape[1], n_levels, np.int32)
    bins = bin_table(numbers, n_levels, n_threads, **options)
    found = []
    for column in bins.columns:
        edges = bins.edges[column["first_edge"] :][: column["n_codes"] - 1]
        if column["width"]:
            store = {1: bins.codes8, 2: bins.codes16, 4: bins.codes32}[column["width"]]
            codes = store[column["start"] :][: bins.n_rows].astype(int)
        else:
            codes = np.full(bins.n_rows, column["zero_code"])
            stored = slice(column["start"], column["stop"])
            codes[bins.sparse_rows[stored]] = bins.codes32[stored]
        found.append((edges, codes))
    return found


def assert_same_bins(first, second):
    for one, other in zip(first, second, strict=True):
        assert_array_equal(one[0], other[0])
        assert_array_equal(one[1], other[1])


@pytest.mark.parametrize("between", [True, False])
@pytest.mark.parametrize("max_bins", [None, 2, 3, 16, 255, 1000])
@pytest.mark.parametrize("n_rows", [1, 7, 3000])
def test_a_code_is_the_count_of_edges_below_the_value(n_rows, max_bins, between):
    X = make_table(np.random.default_rng(n_rows), n_rows, [*COLUMNS, "flag", *COLUMNS], gaps=0.1)
    found = binned(X, max_bins=max_bins, between=between)
    for values, (edges, codes) in zip(X.T, found, strict=True):
        present = ~np.isnan(values)
        assert_array_equal(codes, (1 + np.searchsorted(edges, values)) * present)
        assert len(edges) <= (max_bins or n_rows)
        assert len(np.unique(codes[present])) == len(edges) * present.any()
        if len(np.unique(values[present])) <= (max_bins or n_rows):
            assert_array_equal(codes[present], 1 + np.unique_inverse(values[present])[1])


@pytest.mark.parametrize("n_values", [255, 256, 65_535, 65_536])
def test_codes_widen_before_they_wrap(n_values):
    values = np.random.default_rng(0).permutation(n_values)
    [(_, codes)] = binned(values[:, None].astype(float))
    assert_array_equal(codes, values + 1)


def test_edges_lie_midway_between_neighbours():
    [(edges, _)] = binned(1.7e9 + np.array([[4.0], [0], [1], [1]]))
    assert_array_equal(edges - 1.7e9, [0.5, 2.5, np.inf])


@pytest.mark.parametrize("n_rows", [20_000, 250_000])
def test_bins_hold_nearly_equal_weights(n_rows):
    values = np.random.default_rng(0).lognormal(size=n_rows)
    weight = np.where(values > 2, 5.0, 1.0)
    [(_, codes)] = binned(values[:, None], weight=weight, max_bins=50)
    assert np.bincount(codes, weight)[1:] == pytest.approx(np.full(50, weight.sum() / 50), rel=0.1)


@pytest.mark.parametrize("frequent", [[0.0], [-9.0], [-1.0, 0.0, 0.5, 9.0]])
def test_frequent_values_have_bins_of_their_own_and_leave_the_rest(frequent):
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(size=2000), rng.choice(frequent, 50_000)])
    [(edges, codes)] = binned(values[:, None], max_bins=64)
    assert len(edges) >= 60
    assert not np.isin(codes[:2000], codes[2000:]).any()
    assert np.bincount(codes[:2000]).max() <= 2000 / 50


@pytest.mark.parametrize("seed", range(3))
def test_weights_count_as_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    X, counts = make_table(rng, 2000, gaps=0.1), rng.integers(1, 6, 2000)
    repeated = binned(X.repeat(counts, axis=0), max_bins=32)
    weighted = binned(X, weight=counts.astype(float), max_bins=32)
    assert_same_bins([(edges, codes.repeat(counts)) for edges, codes in weighted], repeated)


@pytest.mark.parametrize("max_bins", [None, 32])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "arrange", [np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_array]
)
def test_the_container_changes_nothing(arrange, weighted, max_bins):
    rng = np.random.default_rng(0)
    kinds = ["normal", "zero_heavy", "infinite", "flag", "empty", "constant", "digits"]
    X = make_table(rng, 1500, kinds, gaps=0.1).astype(np.float32).astype(float)
    X = np.column_stack([X, np.zeros(1500), -np.abs(X[:, 1])])
    options = {"max_bins": max_bins, "weight": rng.integers(1, 4, 1500) * 1.0 if weighted else None}
    assert_same_bins(binned(arrange(X), **options), binned(X, **options))


@pytest.mark.parametrize("n_threads", [2, 3, 5])
def test_threads_change_nothing(n_threads):
    X = make_table(np.random.default_rng(0), 60_000, gaps=0.1)
    assert_same_bins(binned(X, n_threads=n_threads, max_bins=255), binned(X, max_bins=255))


def test_rare_categories_among_very_many_count_as_missing():
    levels = np.random.default_rng(0).zipf(1.3, 5000) % 1000
    values = np.append(levels, np.nan)[:, None]
    [(_, codes)] = binned(values, n_levels=1000)
    assert_array_equal(codes, np.append(levels + 1, 0))
    [(edges, codes)] = binned(values, n_levels=1000, min_category_rows=5)
    is_common = np.bincount(levels)[levels] >= 5
    assert_array_equal(codes > 0, np.append(is_common, False))
    assert_array_equal(edges[codes[codes > 0] - 1], levels[is_common])


def test_categories_that_are_all_equally_rare_do_not_each_get_a_bin():
    values = np.arange(2000.0)[:, None] % 1000
    [(edges, _)] = binned(values, n_levels=1000, min_category_rows=5)
    assert len(edges) == 1


def test_a_rare_value_of_a_long_column_keeps_its_bin():
    X = np.zeros((1_000_000, 4))
    X[[5, 77_777, 500_001, 999_999], range(4)] = 1
    for values, (_, codes) in zip(X.T, binned(X, max_bins=255), strict=True):
        assert_array_equal(codes, values + 1)
