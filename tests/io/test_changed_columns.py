"""A file's column that changes its type after training matches, or is refused by name."""

from dataclasses import replace
from decimal import Decimal

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from committee import DecisionTreeRegressor, read_table
from committee.io.file_schema import make_file_schema
from committee.io.reader import Reader
from committee.io.records import FileColumn, ReadOptions

SPANS = pd.to_timedelta([90, 90_000], unit="s")
DAYS = pd.to_datetime(["2024-01-30", "2024-01-31"])


def frame(values):
    return pd.DataFrame({"key": values, "y": [0.5, 1.5]})


def written(folder, values, suffix):
    path = folder / f"table.{suffix}"
    writer = {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}[suffix]
    getattr(frame(values), writer)(path, index=False)
    return path


def trained_on(path):
    reader = Reader(path, ReadOptions())
    roles = {"key": "feature", "y": "target"}
    reader.read(["y"])
    return make_file_schema(reader.columns, roles, reader.options)


def read_by(schema, path):
    return next(Reader(path, ReadOptions()).stream(schema))["key"]


@pytest.mark.parametrize("first", ["csv", "parquet"])
@pytest.mark.parametrize(("unit", "suffix"), [("s", "parquet"), ("ms", "parquet"), ("s", "csv")])
def test_durations_are_the_same_in_any_unit_and_format(tmp_path, first, unit, suffix):
    schema = trained_on(written(tmp_path, SPANS.as_unit("ns"), first))
    later = written(tmp_path, SPANS.as_unit(unit), suffix)
    assert_array_equal(read_by(schema, later), SPANS)


def test_a_model_of_the_first_release_still_counts_durations(tmp_path):
    path = written(tmp_path, SPANS.as_unit("ms"), "parquet")
    schema = trained_on(path)
    schema = replace(schema, columns=(FileColumn("key", "number", durations="counted"),))
    assert_array_equal(read_by(schema, path), [90_000, 90_000_000])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("fitted", "later"), [(SPANS, [90, 5]), ([90, 5], SPANS), (DAYS, [1.7e9, 5]), ([90, 5], DAYS)]
)
def test_another_kind_is_refused_by_name(tmp_path, fitted, later, suffix):
    schema = trained_on(written(tmp_path, fitted, suffix))
    with pytest.raises(ValueError, match=r"'key' held \w+ in training"):
        read_by(schema, written(tmp_path, later, suffix))


@pytest.mark.parametrize(
    ("fitted", "later", "suffixes"),
    [
        (SPANS, SPANS.as_unit("ms"), "csv parquet"),
        (pd.Categorical(SPANS), SPANS.as_unit("ms"), "csv parquet"),
        (DAYS, DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"), "csv parquet"),
        (["2024-01-30", "2024-01-31"], DAYS, "csv parquet xlsx"),
        (["0.5", "40000000001"], [0.5, 40000000001], "csv parquet xlsx"),
        (pd.Categorical([0.5, 2.5]), [Decimal("0.50"), Decimal("2.50")], "csv parquet"),
        ([0, 1], [False, True], "csv parquet xlsx"),
        (["false", "true"], [0, 1], "csv parquet xlsx"),
        (pd.cut([0.1, 0.9], [0, 0.3, 1]), ["(0.0, 0.3]", "(0.3, 1.0]"], "csv parquet xlsx"),
    ],
)
def test_a_model_fitted_in_python_reads_the_same_values(tmp_path, fitted, later, suffixes):
    table = frame(fitted)
    model = DecisionTreeRegressor().fit(table[["key"]], table["y"])
    for suffix in suffixes.split():
        X = read_table(written(tmp_path, later, suffix), like=model)
        assert X["key"].notna().all()
        assert_array_equal(model.predict(X), table["y"])
