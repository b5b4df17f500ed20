import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from committee.data.schema import Schema
from committee.data.table import Table

NAN = np.nan
DAY = 86400.0
TEXT = pd.Series(["a"]).dtype  # It is `object` in pandas 2, where "str" would turn None into text.
CONTAINERS = [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas]


def read(X, fitted_on=None):
    return Table(Schema.of(X if fitted_on is None else fitted_on), X)


def every_kind():
    """Three rows of each kind of column, and the numbers that they stand for."""
    days = pd.to_datetime(["1970-01-02", None, "1969-12-31"])
    columns = {
        "text": (["b", None, "a"], [1, NAN, 0]),
        "coded": (pd.Categorical(["y", "x", None]), [1, 0, NAN]),
        "float": ([0.1, np.inf, NAN], [0.1, np.inf, NAN]),
        "large": ([2**24 + 1, 0, -1], [2**24 + 1, 0, -1]),
        "nullable": (pd.array([1, None, 3], "Int64"), [1, NAN, 3]),
        "flag": (pd.array([True, None, False], "boolean"), [1, NAN, 0]),
        "naive": (days, [DAY, NAN, -DAY]),
        "zoned": (days.tz_localize("UTC").tz_convert("Asia/Tokyo"), [DAY, NAN, -DAY]),
        "date": ([datetime.date(1970, 1, 3), None, None], [2 * DAY, NAN, NAN]),
        "time": ([datetime.time(0, 1), None, datetime.time(1)], [60, NAN, 3600]),
        "span": (pd.to_timedelta([1500, None, -1], unit="ms"), [1.5, NAN, -1 + 0.999]),
        "decimal": ([Decimal("1.5"), None, Decimal("2.0")], [1.5, NAN, 2]),
    }
    frame = pd.DataFrame({name: values for name, (values, _) in columns.items()})
    return frame, np.array([numbers for _, numbers in columns.values()]).T


@pytest.mark.parametrize("contain", CONTAINERS)
@pytest.mark.parametrize("copies", [1, 20])
def test_every_kind_of_column_in_any_order(contain, copies):
    frame, expected = every_kind()
    later = pd.concat([frame] * copies, ignore_index=True).iloc[:, ::-1].assign(extra="x")
    numbers = read(contain(later), frame).numbers
    assert_array_equal(numbers, np.tile(expected, (copies, 1)))
    assert numbers.flags.f_contiguous


@pytest.mark.parametrize("contain", CONTAINERS[:2])
def test_one_value_reads_as_it_does_among_many(contain):
    frame, expected = every_kind()
    for position, name in enumerate(frame):
        whole = contain(frame[[name]])
        for row in range(3):
            assert_array_equal(read(whole[row : row + 1], whole).numbers, expected[row, position])


def test_arrow_backed_pandas_columns():
    frame, expected = every_kind()
    backed = pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype)
    assert_array_equal(read(backed).numbers, expected)


@pytest.mark.parametrize("n_rows", [1, 100, 40_000])
@pytest.mark.parametrize("contain", CONTAINERS[:2])
def test_categories_match_by_value(contain, n_rows):
    rng = np.random.default_rng(n_rows)
    fitted = pd.DataFrame(
        {"a": pd.Categorical(["x"], ["z", "x"]), "n": pd.Categorical([4], [9, 4])}
    )
    text, number = rng.choice(["x", "z", "new"], n_rows), rng.choice([4.0, 9, 5, NAN], n_rows)
    expected = [
        [{"z": 0, "x": 1}.get(a, NAN), {9: 0, 4: 1}.get(n, NAN)]
        for a, n in zip(text, number, strict=True)
    ]
    for column in (text, pd.Categorical(text, ["new", "x", "z"])):
        later = contain(pd.DataFrame({"a": column, "n": number}))
        assert_array_equal(read(later, fitted).numbers, expected)


@pytest.mark.parametrize("n_rows", [1, 100])
def test_an_empty_column_is_missing_whatever_its_type(n_rows):
    fitted = pd.DataFrame({"text": ["nan", "None"], "number": [1.0, 2.0]})
    empty = {"text": [None] * n_rows, "number": [None] * n_rows}
    types = (object, float, TEXT, "string", "category", "Int64", "datetime64[ns]")
    frames = [pd.DataFrame(empty).astype(dtype) for dtype in types]
    frames += [
        pl.DataFrame(empty).cast(t) for t in (pl.Null, pl.String, pl.Float64, pl.Categorical)
    ]
    for frame in frames:
        assert np.isnan(read(frame, fitted).numbers).all()


def test_the_unit_of_time_changes_no_bit():
    times = pd.Series(np.random.default_rng(0).integers(0, 2e12, 500).astype("datetime64[ms]"))
    first, *others = (read(times.dt.as_unit(u).to_frame("t")).numbers for u in ("ms", "us", "ns"))
    assert_array_equal(others, [first, first])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_float_arrays_and_frames_are_not_copied(dtype, order):
    X = np.ones((50, 3), dtype, order)
    assert read(X).numbers is X
    assert np.shares_memory(read(pd.DataFrame(X, copy=False)).numbers, X)


def test_other_arrays_become_native_contiguous_floats():
    X = np.arange(24).reshape(6, 4)
    for given, dtype in [
        (X.astype(">f8"), "f8"),
        (X.astype("i1"), "f4"),
        (1.0 * X[::2, ::2], "f8"),
    ]:
        numbers = read(given[:, ::-1]).numbers
        assert_array_equal(numbers, given[:, ::-1])
        assert numbers.dtype == dtype
        assert numbers.flags.forc
    assert_array_equal(read(np.ma.masked_equal([[1, 2]], 2)).numbers, [[1, NAN]])


def test_sparse_input_is_made_canonical_without_touching_it():
    X = sparse.csr_array(([1.0, 2, 3], [2, 0, 2], [0, 3]), shape=(1, 3))
    numbers = read(X).numbers
    assert (numbers.indices.tolist(), numbers.data.tolist()) == ([0, 2], [2, 4])
    assert X.indices.tolist() == [2, 0, 2]


@pytest.mark.parametrize(
    "contain",
    [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_matrix, pd.DataFrame, pl.DataFrame],
)
@pytest.mark.parametrize(("rows", "columns"), [([3, 0, 3], None), (None, [2, 0]), ([1], [1, 2])])
def test_a_subset_keeps_its_container(contain, rows, columns):
    X = np.arange(15.0).reshape(5, 3)
    whole = read(contain(X))
    subset = whole.take(rows, columns)
    expected = X[rows or slice(None)][:, columns or slice(None)]
    assert type(subset.source) is type(whole.source)
    assert (subset.n_rows, subset.schema.n_columns) == expected.shape
    for held in (subset.source, subset.numbers):
        assert_array_equal(held.toarray() if sparse.issparse(held) else np.asarray(held), expected)


def test_errors_name_their_column():
    fitted = pd.DataFrame({"age": [1.0], "size": [2.0]})
    with pytest.raises(ValueError, match=r"lacks.*\['size'\]"):
        read(fitted[["age"]], fitted)
    with pytest.raises(ValueError, match=r"'size' is read as numbers.*'big'"):
        _ = read(fitted.assign(size="big"), fitted).numbers
    with pytest.warns(UserWarning, match="taken in order"):
        read(fitted.to_numpy(), fitted)


def test_periods_are_times_and_intervals_are_categories():
    months = pd.PeriodIndex(["1970-02", None, "1970-01"], freq="M")
    bands = pd.arrays.IntervalArray.from_tuples([(1, 2), (0, 1), None])
    frame = pd.DataFrame({"month": months, "band": bands})
    assert_array_equal(read(frame).numbers, [[31 * DAY, 1], [NAN, 0], [0, NAN]])


def mixed_frame(rng, n_rows):
    """Columns of random kinds, with missing values and with categories in a random order."""
    words = np.array([f"w{number}" for number in range(rng.choice([3, 400]))], object)
    is_missing = rng.random(n_rows) < 0.2
    makers = [
        lambda: pd.Series(rng.choice(words, n_rows), dtype=TEXT).mask(is_missing),
        lambda: pd.Series(pd.Categorical(rng.choice(words, n_rows), rng.permutation(words))).mask(
            is_missing
        ),
        lambda: pd.Series(rng.normal(size=n_rows)).mask(is_missing),
        lambda: rng.normal(size=n_rows).astype("f4"),
        lambda: rng.integers(0, 256, n_rows).astype("u1"),
        lambda: rng.integers(-(2**31), 2**31, n_rows).astype("i4"),
        lambda: pd.Series(rng.integers(0, 2**31, n_rows), dtype="Int32").mask(is_missing),
        lambda: is_missing,
    ]
    kinds = rng.choice(len(makers), 3)
    chosen = rng.choice(kinds, rng.choice([2, 30]), p=[0.8, 0.1, 0.1])
    return pd.DataFrame({f"x{index}": makers[kind]() for index, kind in enumerate(chosen)})


@pytest.mark.parametrize("seed", range(40))
def test_every_size_and_mix_of_types_reads_as_value_by_value(seed):
    frame = mixed_frame(np.random.default_rng(seed), 600)
    words = [name for name in frame if frame[name].dtype.kind == "O"]
    schema = Schema.of(frame[:100], column_kinds=dict.fromkeys(words, "category"))

    def number(value, levels):
        if levels is None:
            return NAN if pd.isna(value) else float(value)
        return levels.index(value) if value in levels else NAN

    columns = zip(frame, schema.levels, strict=True)
    expected = np.array(
        [[number(value, levels) for value in frame[name]] for name, levels in columns]
    ).T
    for X in frame, pl.from_pandas(frame):
        for n_rows in 1, 2, 20, 150, 600:
            assert_array_equal(Table(schema, X[-n_rows:]).numbers, expected[-n_rows:])


@pytest.mark.filterwarnings("error")
def test_a_column_of_text_objects_is_read_without_a_warning():
    frame = pd.DataFrame({"soil": ["sand", None, "clay"]}, dtype=object)
    assert_array_equal(read(frame).numbers, [[1], [NAN], [0]])


def test_nothing_is_remembered_of_a_frame_that_has_changed():
    frame = pd.DataFrame({"a": pd.Categorical(["x", "y"]), "b": pd.Categorical(["y", "y"])})
    schema = Schema.of(frame)
    assert_array_equal(Table(schema, frame).numbers, [[0, 0], [1, 0]])
    frame["a"] = frame["a"].cat.rename_categories(["y", "x"])
    assert_array_equal(Table(schema, frame).numbers, [[1, 0], [0, 0]])
    frame.columns = ["b", "a"]
    assert_array_equal(Table(schema, frame).numbers, [[1, 0], [1, NAN]])


def test_one_row_keeps_a_large_category_beside_a_float():
    frame = pd.DataFrame({"id": [2**53, 2**53 + 1], "size": [0.5, 1.5]})
    assert_array_equal(Table(Schema.of(frame, ["id"]), frame[1:]).numbers, [[1, 1.5]])


_LONG = [2**60, 2**60 + 1, None]
_NOONS = [datetime.datetime(2024, 1, 1, 12), datetime.datetime(2024, 1, 2, 12), None]
_HOURS = [np.timedelta64(1, "h"), np.timedelta64(2, "h"), None]


@pytest.mark.parametrize("n_rows", [1, 3, 100, 300])
@pytest.mark.parametrize(
    "column",
    [
        pl.Series(_LONG * 100),
        pl.Series([2**63 + 1, 2**63 + 2, None] * 100, dtype=pl.UInt64),
        pl.Series([1, 2, None] * 100, dtype=pl.Int128),
        pl.Series(_NOONS * 100).dt.date(),
        pl.Series(_NOONS * 100).dt.replace_time_zone("Asia/Tokyo"),
        pl.Series([1, 2, None] * 100).cast(pl.Duration("ms")),
        pd.Series(_LONG * 100, dtype="int64[pyarrow]"),
        pd.Series(_HOURS * 100, dtype=object),
    ],
    ids=lambda column: str(column.dtype),
)
def test_long_integers_and_times_stay_apart_as_categories(column, n_rows):
    frame = pd.DataFrame if isinstance(column, pd.Series) else pl.DataFrame
    X = frame({"key": column, "size": np.ones(300)})
    numbers = Table(Schema.of(X, ["key"]), X[:n_rows]).numbers
    assert_array_equal(numbers[:, 0], ([0, 1, NAN] * 100)[:n_rows])


@pytest.mark.parametrize("other", [1.5, "word"])
@pytest.mark.parametrize("value", [np.datetime64("1970-01-02"), np.timedelta64(24, "h")])
def test_numpy_times_among_objects_are_seconds_in_a_short_frame(value, other):
    X = pd.DataFrame({"when": pd.Series([value], dtype=object), "other": other})
    assert read(X).numbers[0, 0] == DAY


@pytest.mark.parametrize("value", ["new.csv", 3.5, None])
def test_a_single_value_is_refused_as_no_table(value):
    with pytest.raises(ValueError, match="Expected a 2D table"):
        Table(Schema.of(np.eye(2)), value)
