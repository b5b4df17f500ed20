import bz2
import gzip
import io
import json
import lzma
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from committee import read_table
from committee.io import delimited

CLEAN = """\
day,city,income,count,bought
2024-01-15,Zürich,1234.5,3,yes
2024-02-03,"Paris, TX",-980.25,,no
2024-03-28,New York,52000,7,no
"""
EXPECTED = pd.DataFrame(
    {
        "day": np.array(["2024-01-15", "2024-02-03", "2024-03-28"], "datetime64[us]"),
        "city": pd.Categorical(["Zürich", "Paris, TX", "New York"]),
        "income": [1234.5, -980.25, 52000],
        "count": [3, np.nan, 7],
        "bought": pd.Categorical(["yes", "no", "no"]),
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace("Paris;", "Paris,")
SAVED_AGAIN = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ",").replace("52000", "52.000"),
    "thousands": CLEAN.replace("1234.5", '"$1,234.50"').replace("-980.25", "(980.25)"),
    "spaces": SEMICOLONS.replace(";", ", ").replace("Zürich", "Zürich\xa0"),
    "look-alikes": CLEAN.replace("ü", "u\u0308").replace("New York", "New\xa0York"),
    "padded with NUL": CLEAN.replace("York", "York\0"),
    "empty rows": CLEAN.replace("yes\n", "yes\n\n   \n,,,,\n") + ",,,,\n",
    "empty column": CLEAN.replace("\n", ",\n"),
    "marker": CLEAN.replace(",,", ",NA,"),
    "title": "Sales, by day\n\n" + CLEAN,
    "totals": CLEAN + "Total,,52254.25,10,\n",
    "footnotes": CLEAN + "\nSource: a survey\n* provisional figures\n",
    "single quotes": CLEAN.replace('"', "'").replace("New York", "'New York'"),
    "UTF-16": CLEAN.encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "repeated header": CLEAN.replace("yes\n", "yes\nday,city,income,count,bought\n"),
    "day first": CLEAN.replace("2024-01-15", "15/01/2024").replace("2024-02-03", "3.2.24"),
    "month first": CLEAN.replace("2024-01-15", "1/15/2024").replace("2024-02-03", "2/3/2024"),
    "month names": CLEAN.replace("2024-01-15", "15-Jan-24").replace("2024-02-03", "Feb 3 2024"),
    "zone": CLEAN.replace("2024-01-15", "2024-01-15T01:30:00+01:30"),
}
SHARED = Path(__file__).parents[4] / "shared" / "data"
REAL_FILES = [
    pytest.param(index.parent / entry["file"], entry, id=entry["file"])
    for index in SHARED.glob("*/expected.json")
    for entry in json.loads(index.read_text("utf-8"))
]

pytestmark = pytest.mark.filterwarnings("ignore:Skipped", "ignore:Read sheet")


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, *arguments, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, *arguments, **options)

    return write_and_read


@pytest.mark.parametrize("target", ["bought", None])
@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_every_ordinary_form_gives_the_same_table(read, form, target):
    assert_frame_equal(read(SAVED_AGAIN[form], target), EXPECTED)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed(read, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert_frame_equal(read(packed, name=f"t.csv.{suffix}"), EXPECTED)
    with pytest.raises(ValueError, match="damaged"):
        read(packed[:-20], name=f"t.csv.{suffix}")


def test_zip_parquet_and_standard_input(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    EXPECTED.set_axis([5, 1, 9]).to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    for path in (tmp_path / "t.zip", tmp_path / "t.parquet", "-"):
        assert_frame_equal(read_table(path), EXPECTED)


def test_excel_table_is_found_on_a_later_sheet_below_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["Sales"]}).to_excel(book, sheet_name="Notes", index=False)
        EXPECTED.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=2)
        book.sheets["Data"]["A1"] = "Sales"
    assert_frame_equal(read_table(tmp_path / "t.xlsx", "bought"), EXPECTED)
    assert list(read_table(tmp_path / "t.xlsx", sheet="Notes")) == ["About"]


@pytest.mark.parametrize("size", [1, 17, 200])
def test_blocks_may_end_anywhere(read, monkeypatch, size):
    monkeypatch.setattr(delimited, "_HEAD_CHARACTERS", 10)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", size)
    rng = np.random.default_rng(size)
    strings = ["plain", "two\nlines", 'say "hi"', "a,b\nc,d,e\nf"]
    frame = pd.DataFrame(
        {"a": rng.choice(strings, 60), "n": range(60), "b": rng.choice(strings, 60)}
    )
    assert read(frame.to_csv(index=False), "n").to_dict() == frame.to_dict()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("a,y\n", "no rows"),
        ("a,y\n1,2\n3,4,5\n", "line 3 has 3 cells"),
        ('a,y\n1,"x\n2,z\n', "line 2 is never closed"),
        ("a,y\nü,1\n".encode("latin-1"), "encoding="),
        ("a,y\nb,1\n".encode("utf-16-le"), "encoding="),
        ("a,y\n01/02/2024,1\n03/04/2024,2\n", "day_first=True"),
        ('a,y\n"1,234",1\n5,2\n', "decimal="),
        ("a,b\n1,2\n", "no column 'y'. It starts 'a, b' then '1, 2'.$"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, "y")


@pytest.mark.parametrize(
    ("marker", "value"), [("-99,9", "-99,9"), ("-99.9", "-99,9"), ("-200", "-200,0")]
)
def test_a_numeric_marker_is_missing_among_decimal_commas(read, marker, value):
    frame = read(f"a;b\n1,5;x\n{value};y\n2,25;z\n", missing=marker)
    assert frame["a"].fillna(0).tolist() == [1.5, 0, 2.25]


def test_options_settle_what_is_ambiguous(read):
    content = "junk\n01/02/2024 1,234 -200 ü\n03/04/2024 5 8 u\n".encode("latin-1")
    options = {"sep": " ", "skip_rows": 1, "header": False, "missing": "-200", "decimal": ","}
    frame = read(content, encoding="latin-1", day_first=True, **options)
    assert frame["column0"].dt.month.tolist() == [2, 4]
    assert frame["column1"].tolist() == [1.234, 5]
    assert frame["column2"].isna().tolist() == [True, False]


def test_stray_text_is_named_and_the_column_stays_numeric(read):
    with pytest.warns(UserWarning, match="'x' holds numbers.*'twelve' in row 3"):
        frame = read("x,y\n1,a\n2.5,b\ntwelve,a\n4,b\n")
    np.testing.assert_array_equal(frame["x"], [1, 2.5, np.nan, 4])


def test_points_that_may_mark_thousands_are_named(read):
    with pytest.warns(UserWarning, match="'pay' are read as decimal points.*decimal="):
        assert read("pay;n\n950;1\n1.200;2\n")["pay"].tolist() == [950, 1.2]
    assert read("pay;n\n950;1\n1.200;2\n", decimal=",")["pay"].tolist() == [950, 1200]


def test_a_byte_order_mark_does_not_hide_a_quote(read):
    assert list(read('\ufeff"a, b",c\n1,2\n', encoding="utf-8")) == ["a, b", "c"]


def test_recurring_text_among_few_numbers_is_a_category(read):
    with pytest.warns(UserWarning, match="not read as numbers.*5more"):
        frame = read("doors,y\n" + "2,a\n4,b\n5more,a\n" * 5)
    assert list(frame["doors"].cat.categories) == ["2", "4", "5more"]


def test_codes_long_ids_times_and_short_rows_lose_nothing(read):
    frame = read("zip,id,at,x,x\n02134,9007199254740993,1:30 PM,50%\n10001,7,00:15,8%,b\n")
    assert frame["zip"].tolist() == ["02134", "10001"]
    assert frame["id"].tolist() == [9007199254740993, 7]
    assert frame["at"].dt.total_seconds().tolist() == [13.5 * 3600, 900]
    assert frame["x"].tolist() == [0.5, 0.08]
    assert frame["x (2)"].isna().tolist() == [True, False]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("path", "entry"), REAL_FILES)
def test_real_files(path, entry):
    frame = read_table(path, entry["target"], **entry["options"])
    assert frame.shape == (entry["rows"], entry["columns"])
    assert frame.isna().sum().sum() == entry["missing_cells"]
    numeric = frame.select_dtypes("number").columns.drop("Cocoa Percent", errors="ignore")
    assert len(numeric) == entry["numeric_columns"]


def test_a_usual_marker_can_be_a_category_but_not_a_number(tmp_path):
    (path := tmp_path / "regions.csv").write_text("region,size\nNA,1\nEU,NA\nN/A,3\n")
    assert read_table(path)["region"].isna().tolist() == [True, False, True]
    with pytest.warns(UserWarning, match="'size' holds numbers"):
        frame = read_table(path, not_missing="NA")
    assert frame["region"].dropna().tolist() == ["NA", "EU"]
    np.testing.assert_array_equal(frame["size"], [1, np.nan, 3])
    with pytest.raises(ValueError, match="both"):
        read_table(path, missing="NA", not_missing="NA")


def test_late_markers_and_thousands_do_not_pass_for_plain_numbers(tmp_path):
    lines = ["amount;size;zip", *["0,5;2,5;NA"] * 300, "1.234;?;02134"]
    (path := tmp_path / "late.csv").write_text("\n".join(lines))
    frame = read_table(path, "amount")
    assert frame["amount"].tolist()[-2:] == [0.5, 1234]
    np.testing.assert_array_equal(frame["size"][-2:], [2.5, np.nan])
    assert frame["zip"].iloc[-1] == "02134"
