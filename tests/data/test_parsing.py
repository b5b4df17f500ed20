"""Numbers, dates and durations that are written as text."""

import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from committee import read_table
from committee.data.parsing.inference import infer_format
from committee.data.parsing.value_format import ValueFormat

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


def parsed(values, name="x"):
    column = pd.Series(values)
    return infer_format(column, f"Column {name!r}").parse(column, f"Column {name!r}")


def from_file(tmp_path, values, name="x"):
    pd.DataFrame({name: values, "y": 1}).to_csv(tmp_path / "t.csv", index=False)
    return read_table(tmp_path / "t.csv")[name].to_numpy()


NUMBERS = {
    "58.2 bhp|74 bhp|?": [58.2, 74, NAN],
    "1.37kg|2Kg|0.9 KG": [1.37, 2, 0.9],
    "698.6K|1.2M|950|1.1k": [698_600, 1_200_000, 950, 1100],
    "€110.5M|€77K|€0": [110_500_000, 77_000, 0],
    "£1.2m|£3bn|£500": [1.2e6, 3e9, 500],
    "1.234,50 EUR|12,00 €|-3,10 EUR": [1234.5, 12, -3.1],
    "R$ 1.234,50|-R$ 2,00|R$ -3,00": [1234.5, -2, -3],
    "1 234,50 kr|kr. 12,00": [1234.5, 12],
    "Rs.500|Rs. 1,20,000.50": [500, 120_000.5],
    "1,103.02 CR|12.50 DR": [1103.02, -12.5],
    "100*|415|7†": [100, 415, 7],
    " $550.00 | $-   | $(12.00)|($3.00)|4.00-": [550, 0, -12, -3, -4],
    "$1,200|$15,000|$900": [1200, 15_000, 900],
    "12,50 €|-   €": [12.5, 0],
    "50%|7.5 %|(2%)": [0.5, 0.075, -0.02],
    "500 g|1.5 kg|2 kg": [0.5, 1.5, 2],
    "256GB|1TB|512GB": [256, 1000, 512],
    "1 year|2 years|6 months|3 years": [1, 2, 0.5, 3],
    "45 Lac|1.2 Cr|80 Lac": [45, 120, 80],
    "23.4 km/l|19 km/l": [23.4, 19],
    "1.75m|1.8m|190cm": [1.75, 1.8, 1.9],
    "12k km|900 km": [12_000, 900],
    "-3.5°C|21 °C": [-3.5, 21],
    "1|2.5": [1, 2.5],
}


@pytest.mark.parametrize("text", NUMBERS)
def test_numbers_are_the_same_from_a_frame_and_a_file(text, tmp_path):
    np.testing.assert_array_equal(parsed(text.split("|")), NUMBERS[text])
    np.testing.assert_array_equal(from_file(tmp_path, text.split("|")), NUMBERS[text])


DATES = {
    "20210305T000000": "2021-03-05",
    "20210305T101500Z": "2021-03-05T10:15",
    "Mar-21": "2021-03-01",
    "March 2021": "2021-03-01",
    "03/2021": "2021-03-01",
    "2021 Q2": "2021-04-01",
    "Q4-2021": "2021-10-01",
    "5th March 2021": "2021-03-05",
    "Wednesday, October 05, 2022": "2022-10-05",
    "Tue Feb 24 11:35:52 -0800 2015": "2015-02-24T19:35:52",
    "05OCT2022:10:00:00": "2022-10-05T10:00",
    "2024-01-31T09:00:00+09:00": "2024-01-31",
    "0001-01-01": "0001-01-01",
    "9999-12-31": "9999-12-31",
    "31.01.2024 1:30 PM": "2024-01-31T13:30",
}


@pytest.mark.parametrize("text", DATES)
def test_dates_are_the_same_from_a_frame_and_a_file(text, tmp_path):
    expected = np.array([DATES[text], "NaT"], "datetime64[us]")
    np.testing.assert_array_equal(parsed([text, "?"]), expected)
    np.testing.assert_array_equal(from_file(tmp_path, [text, "?"]), expected)


@pytest.mark.parametrize("pattern", ["%B %Y", "%b-%y", "%Y %b"])
def test_every_month_is_known_by_its_name(pattern):
    months = pd.date_range("2021-01", periods=12, freq="MS")
    np.testing.assert_array_equal(parsed(months.strftime(pattern)), months)


def test_eight_digits_are_dates_only_under_a_dates_name(tmp_path):
    values = ["20210305", "20211231", "?"]
    expected = np.array(["2021-03-05", "2021-12-31", "NaT"], "datetime64[us]")
    np.testing.assert_array_equal(parsed(values, "order_date"), expected)
    np.testing.assert_array_equal(from_file(tmp_path, values, "order_date"), expected)
    assert parsed(values, "amount")[0] == from_file(tmp_path, values, "amount")[0] == 20210305


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("x", -76, -20), ("x", -95, 0), ("x", -70, -60), ("x", -3, 8), ("birth_date", -99, -92)],
)
def test_two_digit_years_keep_their_century(name, first, last):
    years = datetime.date.today().year + np.arange(first, last + 1)
    dates = parsed([f"19/05/{year % 100:02}" for year in years], name)
    np.testing.assert_array_equal(pd.DatetimeIndex(dates).year, years)


def test_the_stored_century_holds_for_any_later_row():
    dates = ValueFormat("date", day_first=True, first_year=1930).parse(
        np.array(["01/02/30", "01/02/29"]), "x"
    )
    assert dates.astype("datetime64[D]").astype(str).tolist() == ["1930-02-01", "2029-02-01"]


LABELS = {
    "words": ["oak", "ash", "May"],
    "lettered": [f"A{number}" for number in range(30)],
    "seats": [f"{row}{seat}" for row in range(1, 30) for seat in "ABCDEF"],
    "classes": ["3B", "4B", "5B"],
    "quarters": ["Q1", "Q2", "Q3"],
    "rooms": [f"Room {number}" for number in range(30)],
    "ordinals": [f"{number}th" for number in range(4, 20)],
    "like months": ["Market-22", "Junior 2021", "2020 Marathon"],
    "ranges": ["10-19", "20-29", "30-39"],
    "padded": ["02134", "10001", "?"],
    "long": ["12345678901234567891", "12345678901234567892"],
    "few": ["1", "2", "3"] * 5,
    "postcodes": [str(90_001 + 7 * number) for number in range(40)] * 4,
    "diagnoses": [f"{250 + number}.01" for number in range(40)] * 5 + ["V57", "V57", "?"],
    "streets": [f"{number} {name} St" for number in range(9) for name in ("Oak", "Elm")],
}


@pytest.mark.parametrize("name", LABELS)
def test_labels_and_codes_are_no_numbers(name):
    assert infer_format(pd.Series(LABELS[name]), "x") is None


def test_a_part_of_a_column_without_its_marker_is_still_numbers():
    values = np.random.default_rng(0).integers(46, 230, 400)
    np.testing.assert_array_equal(parsed(values.astype(str)), values)


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [("{} kmpl", "{} km/kg", "'kmpl' and 'km/kg'"), ("${}", "{} €", r"'\$' and 'EUR'")],
)
def test_mixed_units_are_named_and_never_taken_as_one(first, second, names, tmp_path):
    values = [first.format(number) for number in range(40)]
    mixed = values + [second.format(number) for number in range(20)]
    with pytest.warns(UserWarning, match=names):
        assert infer_format(pd.Series(mixed), "x") is None
    with pytest.warns(UserWarning, match=names):
        assert from_file(tmp_path, mixed).dtype == object
    with pytest.warns(UserWarning, match="1 value, .* in row 41"):
        numbers = parsed([*values, second.format(5)])
    np.testing.assert_array_equal(numbers, [*range(40), NAN])


def test_a_known_unit_is_named_in_its_usual_case():
    assert infer_format(np.array(["73.5 KW", "41.5 kw", "900 W"]), "x").unit == "kW"


def test_a_few_units_among_bare_numbers_are_missing():
    with pytest.warns(UserWarning, match="34 Perch"):
        assert np.isnan(parsed([*map(str, range(40)), "34 Perch"])[-1])


def test_another_unit_is_converted_or_refused_by_name():
    kilograms = ValueFormat("number", ".", "kg")
    assert kilograms.parse(np.array(["500 g", "2", "1 lb"]), "x").tolist() == [0.5, 2, 0.45359237]
    with pytest.raises(ValueError, match=r"x held numbers in 'kg'.* now holds numbers in 'bhp'"):
        kilograms.parse(np.array(["5 bhp"]), "x")
    with pytest.raises(ValueError, match="now holds dates"):
        kilograms.parse(np.array(["2024-01-31"]), "x")
    with pytest.raises(ValueError, match="now holds numbers with no unit"):
        infer_format(np.array(["500 g", "2 kg"]), "x").parse(np.array(["750"]), "x")
    with pytest.raises(ValueError, match="now holds numbers in 'EUR'"):
        ValueFormat("number", ".", "$").parse(np.array(["5 €"]), "x")


def test_ambiguous_dates_warn_with_the_way_out():
    with pytest.warns(UserWarning, match="dayfirst="):
        assert infer_format(pd.Series(["01/02/2024", "03/04/2024"]), "Column 'x'") is None


def test_an_ambiguous_comma_marks_thousands_with_a_warning():
    with pytest.warns(UserWarning, match="decimal=.*marks thousands"):
        assert parsed(["56,600 km", "950 km", "4,628 km"]).tolist() == [56_600, 950, 4628]


def test_a_given_kind_is_read_or_refused():
    assert infer_format(np.array(["1", "2", "x", "y"] * 3), "x", "number").kind == "number"
    assert infer_format(np.array([20210305, 20210306]), "x", "date").kind == "date"
    with pytest.raises(ValueError, match="x is to be read as dates, but holds none"):
        infer_format(np.array(["oak"]), "x", "date")


CONTAINERS = {
    "array": lambda values: np.array(values, object),
    "pandas": pd.Series,
    "categorical": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "polars categorical": lambda values: pl.Series(values, dtype=pl.Categorical),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "values",
    [
        ["1.5 kg", "2", None, "-", "NA", "3.25 kg"],
        ["2024-01-31", "2024-02-01 10:00:00.5", None, "1 Feb 2024"],
        ["13:30", "2 days 01:30:00", None, "?"],
    ],
)
def test_a_value_is_the_same_alone_cached_and_in_a_long_column(container, values):
    make = CONTAINERS[container]
    value_format = infer_format(make(values), "x")
    together = value_format.parse(make(values * 100), "x")[: len(values)]
    for _ in range(2):
        alone = [value_format.parse(make([value]), "x") for value in values]
        np.testing.assert_array_equal(np.concatenate(alone), together, strict=True)
    assert pickle.dumps(value_format) == pickle.dumps(infer_format(make(values), "x"))


def test_real_numbers_among_text_are_not_read_again():
    values = np.array([1.125, "1.125", "2,5", None, 3], object)
    np.testing.assert_array_equal(parsed(values), [1.125, 1125, 2.5, NAN, 3])


def test_words_are_rejected_without_pyarrow():
    code = (
        "import sys; sys.modules['pyarrow'] = None; import numpy as np;"
        "from committee.data.parsing.inference import infer_format;"
        "assert infer_format(np.array(['oak', 'Room twelve']), 'x') is None"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
