"""A value that changes its type between fit and predict matches, or is refused by name."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from committee.data import limits
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task

DAYS = pd.to_datetime(["2024-01-30", "2024-01-31"])
SPANS = pd.to_timedelta([90, 90_000], unit="s")
# Each list holds the same two values in several types.
SAME_VALUES = {
    "whole": [["1", "2"], ["1.0", "2.0"], [1, 2], [1.0, 2.0], [Decimal("1.00"), Decimal("2.00")]],
    "fraction": [
        ["0.1", "0.7"],
        [0.1, 0.7],
        np.float32([0.1, 0.7]),
        [Decimal("0.1"), Decimal("0.7")],
    ],
    "boolean": [[False, True], ["False", "True"], ["false", "true"], ["FALSE", "TRUE"]],
    "flag": [[False, True], [0, 1], [0.0, 1.0], ["0", "1"]],
    "date": [
        DAYS,
        DAYS.as_unit("ns"),
        DAYS.date,
        ["2024-01-30", "2024-01-31"],
        DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    ],
    "duration": [SPANS, SPANS.as_unit("ms"), SPANS.astype(str), ["0:01:30", "1 day, 1:00:00"]],
}


def frame(values):
    return pd.DataFrame({"key": values})


def encoded(schema, X):
    return Table(schema, X).numbers[:, 0]


@pytest.mark.parametrize("kind", SAME_VALUES)
@pytest.mark.parametrize("contain", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_category_matches_in_any_type_alone_and_in_a_batch(kind, contain):
    for fitted in SAME_VALUES[kind]:
        schema = Schema.of(frame(fitted), ["key"])
        for later in map(frame, SAME_VALUES[kind]):
            assert_array_equal(encoded(schema, contain(later[1:])), [1])
            with_missing = later.reindex([0, 1, 2] * 70).reset_index(drop=True)
            assert_array_equal(encoded(schema, contain(with_missing)), [0, 1, np.nan] * 70)


def test_codes_that_differ_as_text_stay_apart():
    schema = Schema.of(frame(["007", "1.1", "X"]))
    assert_array_equal(encoded(schema, frame(["7", "1.10", "007"])), [np.nan, np.nan, 0])
    assert_array_equal(encoded(schema, frame([7, 1.1, 8])), [0, 1, np.nan])


@pytest.mark.parametrize("n_rows", [1, 50])
@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        (["1.1", "1.10"], 1.1),
        ([str(2**60 + 1), str(2**60 + 2)], float(2**60 + 1)),
        (SPANS, 90),
        (SPANS, DAYS[0]),
        (DAYS, "12.5"),
        (DAYS, "01/02/2024"),
        (DAYS, 1.7e9),
        ([1.5, 2.5], SPANS[0]),
        ([1.5, 2.5], DAYS[0]),
    ],
)
def test_a_value_that_cannot_be_matched_is_refused_by_name(fitted, later, n_rows):
    for contain in pd.DataFrame, pl.from_pandas:
        with pytest.raises(ValueError, match="'key'"):
            encoded(Schema.of(contain(frame(fitted))), contain(frame([later] * n_rows)))


def test_a_column_of_times_may_be_empty_and_keeps_its_kind_in_a_subset():
    schema = Schema.of(pd.DataFrame({"size": [1, 2], "key": DAYS})).select([1])
    assert schema == Schema.of(frame(DAYS))
    for empty in (np.nan, None, pd.NaT):
        assert np.isnan(encoded(schema, frame([empty]))).all()


def test_a_schema_that_recorded_no_times_reads_them_as_seconds():
    assert_array_equal(encoded(Schema(("key",), 1, (None,)), frame(SPANS)), [90, 90_000])


@pytest.mark.parametrize("marker", ["?", " ?", "NA", ""])
@pytest.mark.parametrize("contain", [pd.DataFrame, pl.from_pandas, pd.DataFrame.to_numpy])
def test_numbers_with_a_marker_are_numbers(marker, contain):
    X = contain(frame(["1.5", marker, "-2", "1e3"]))
    schema = Schema.of(X)
    expected = [1.5, np.nan, -2, 1000]
    assert_array_equal(encoded(schema, X), expected)
    assert_array_equal([encoded(schema, X[row : row + 1])[0] for row in range(4)], expected)


def test_codes_that_look_like_decimals_stay_categories():
    codes = [f"3.{number}" for number in range(1, 14)]  # "3.1" and "3.10" are two of them.
    assert Schema.of(frame(codes)).n_levels[0] == 13


@pytest.mark.parametrize(
    "values",
    [["02134", "?"], ["NA", "?"], ["EU", "NA", "1"], [str(2**60), "?"], pd.Categorical(["1", "?"])],
)
def test_other_text_with_a_marker_stays_categorical(values):
    assert Schema.of(frame(values)).kinds == ("category",)


def test_an_arrow_dictionary_is_categorical():
    table = pa.table({"key": pa.array([5, 3, None]).dictionary_encode()})
    X = table.to_pandas(types_mapper=pd.ArrowDtype)
    assert_array_equal(encoded(Schema.of(X), X), [1, 0, np.nan])


def test_a_column_of_lists_is_refused_by_name():
    X = frame([[1, 2], [3]])
    with pytest.raises(ValueError, match="'key'"):
        encoded(Schema.of(X), X)


def test_new_levels_come_last_and_known_ones_are_not_repeated():
    schema = Schema.of(frame(["2", "b"]))
    assert schema.with_levels_of(frame([2.0, np.nan])) is schema
    assert schema.with_levels_of(frame(["b", "a", None])).levels == (("2", "b", "a"),)


def test_the_limits_hold_in_python(monkeypatch):
    labels = np.arange(limits.MAX_CLASSES + 1)
    assert Target.of_labels(labels[1:]).n_outputs == limits.MAX_CLASSES
    with pytest.raises(ValueError, match="1,001 classes"):
        Target.of_labels(labels)
    assert_array_equal(Target.of_task(labels, Task.classification(labels)).values, labels)
    wide = np.zeros((1, limits.MAX_COLUMNS + 1))
    with pytest.raises(ValueError, match="100,001 columns"):
        Schema.of(wide)
    assert Schema.of(sparse.csr_array(wide)).n_columns == wide.size
    monkeypatch.setattr("committee.data.encoders.choice.MAX_CATEGORIES", 2)
    with pytest.raises(ValueError, match="'key' has 3 categories"):
        Schema.of(frame(["a", "b", "c"]))


def test_the_columns_of_a_record_batch_are_matched_by_name():
    schema = Schema.of(pd.DataFrame({"low": [0.0], "high": [9.0]}))
    batch = pa.record_batch({"high": [9.0], "low": [0.0]})
    assert_array_equal(Table(schema, batch).numbers, [[0, 9]])
