"""Bounds and words among numbers keep what they say, and labels are not taken for dates."""

import numpy as np
import pandas as pd
import pytest

from committee import DecisionTreeRegressor, read_table
from committee.data.parsing.inference import infer_format
from committee.data.parsing.screening import PROBED_STRINGS
from committee.data.parsing.units import read_affix
from committee.data.schema import Schema
from committee.data.table import Table

pytestmark = pytest.mark.filterwarnings("error")
AMOUNTS = [f"{number}.5" for number in range(5, 25)]


def encoded(values, name="x"):
    X = pd.DataFrame({name: values})
    schema = Schema.of(X)
    return schema.kinds[0], Table(schema, X).numbers[:, 0]


def from_file(tmp_path, values):
    pd.DataFrame({"x": values, "y": 1}).to_csv(tmp_path / "t.csv", index=False)
    return read_table(tmp_path / "t.csv")[["x"]]


@pytest.mark.parametrize(
    ("unit", "bounds", "expected"),
    [
        ("", ["<5", "> 100", "90+"], [4.995, 100.1, 90]),
        ("", ["<0", "<-2", "<=1", "≥30", ">1,000.5"], [-0.001, -2.002, 1, 30, 1001.5005]),
        (" kg", ["<500 g", "30+ kg"], [0.4995, 30]),
        ("%", ["<1%", "50%+"], [0.00999, 0.5]),
    ],
)
def test_a_bound_is_a_number_in_a_frame_and_in_a_file(tmp_path, unit, bounds, expected):
    values = bounds * 5 + [amount + unit for amount in AMOUNTS]
    kind, numbers = encoded(values)
    assert kind == "number"
    np.testing.assert_allclose(numbers[: len(bounds)], expected)
    with pytest.warns(UserWarning, match="holds bounds"):
        np.testing.assert_array_equal(from_file(tmp_path, values)["x"], numbers)


def test_one_row_with_a_new_bound_is_predicted_from_its_side():
    X = pd.DataFrame({"x": ["<5", ">25", "?", *AMOUNTS]})
    tree = DecisionTreeRegressor().fit(X, [-1, 1, 7] + [0] * len(AMOUNTS))
    assert [tree.predict({"x": value})[0] for value in ("<2", "40+", "?")] == [-1, 1, 7]


def test_grades_with_signs_stay_categories():
    grades = [f"{number}{sign}" for number in range(1, 7) for sign in ("+", "", "-")]
    with pytest.warns(UserWarning, match="not read as numbers"):
        assert encoded(grades * 5)[0] == "category"


def test_frequent_words_among_recurring_numbers_are_told_apart(tmp_path):
    floors = ([str(number) for number in range(1, 21)] + ["Ground", "Basement"] * 4) * 6
    y = [{"Ground": 50, "Basement": -50}.get(floor) or int(floor) for floor in floors]
    with pytest.warns(UserWarning, match="not read as numbers"):
        read = from_file(tmp_path, floors)
    frame = pd.DataFrame({"x": floors})
    with pytest.warns(UserWarning, match="not read as numbers"):
        of_frame = DecisionTreeRegressor().fit(frame, y)
    for tree, X in (DecisionTreeRegressor().fit(read, y), read), (of_frame, frame):
        assert tree.schema_.feature_names == ("x", "x [number]")
        assert tree.predict(X).tolist() == y


def test_words_for_a_missing_value_leave_a_column_numeric():
    with pytest.warns(UserWarning, match="read as missing"):
        assert encoded((AMOUNTS + ["unknown", "not measured"] * 4) * 6)[0] == "number"


def test_a_few_numerals_beside_a_word_are_categories_with_no_warning():
    assert encoded(["1", "2", "3", "Studio"] * 5)[0] == "category"


@pytest.mark.parametrize("container", [lambda X: X, lambda X: X.astype(str).to_numpy()])
def test_rows_that_lack_the_stray_word_give_a_model_that_reads_it(container):
    X = pd.DataFrame({"x": [*np.arange(20.0), "n.d."]})
    tree = DecisionTreeRegressor().fit(container(X[:-1]), np.arange(20))
    with pytest.warns(UserWarning, match="read as missing.*n.d."):
        assert tree.predict(container(X))[:-1].tolist() == list(range(20))


@pytest.mark.parametrize("separator", "-/")
def test_seasons_are_not_months(separator):
    seasons = [f"{year}{separator}{(year + 1) % 100:02}" for year in range(2000, 2015)]
    kind, codes = encoded(seasons * 3)
    assert kind == "category"
    assert codes.tolist() == list(range(15)) * 3
    assert encoded([f"2009{separator}{month}" for month in (10, 11, 12)])[0] == "date"


@pytest.mark.parametrize("name", ["sales_to_date", "Spend To Date", "YearToDate", "km_since_date"])
def test_an_amount_to_date_is_a_number(name):
    assert encoded([42_023, 26_271], name)[0] == "number"
    assert encoded([42_023, 26_271], "to_date")[0] == "date"


def test_addresses_are_told_from_numbers_by_the_first_few():
    streets = ["".join(chr(ord("a") + int(digit)) for digit in str(n)) for n in range(2000)]
    read_affix.cache_clear()
    assert infer_format(pd.Series([f"12 {street} road" for street in streets]), "x") is None
    assert read_affix.cache_info().misses <= PROBED_STRINGS
