"""Small files that would take gigabytes or minutes to read."""

import gzip

import pytest
from openpyxl import Workbook
from openpyxl.styles import Font

from committee import read_table
from committee.io import delimited, lines


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.csv.gz", ""),
        ("a.csv.gz", "x,y\n1,"),
        ("a.csv.gz", "x,y\n" + "1,2\n" * 20_000),
        ("a.arff.gz", "@attribute y numeric\n@data\n"),
    ],
    ids=["header", "first row", "later row", "arff"],
)
def test_a_huge_line_is_refused(tmp_path, monkeypatch, name, start):
    monkeypatch.setattr(lines, "MAX_LINE_CHARACTERS", 1000)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1000)
    (path := tmp_path / name).write_bytes(gzip.compress(start.encode() + b"a" * 100_000))
    with pytest.raises(ValueError, match="a line of over 1,000 characters"):
        read_table(path, "y")


def test_a_row_of_too_many_values_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\n" + "1," * 200_000)
    with pytest.raises(ValueError, match="200,001 columns"):
        read_table(path, "y")


def test_short_rows_are_not_padded_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_MAX_PADDED_VALUES", 1000)
    (path := tmp_path / "a.csv").write_text("y" + ",x" * 100 + "\n1" * 100)
    with pytest.raises(ValueError, match="far fewer"):
        read_table(path, "y")


def test_a_long_value_is_read_whole(tmp_path):
    address = "www" + ".a" * 5000
    (path := tmp_path / "a.csv").write_text(f"x;y\n{address};1\nb;2\n")
    assert read_table(path).to_numpy().tolist() == [[address, 1], ["b", 2]]


def test_a_far_value_in_a_workbook_is_named_and_a_far_format_is_harmless(tmp_path):
    book = Workbook()
    for row in ["x", "y"], [1, 2]:
        book.active.append(row)
    book.active["XFD1048576"].font = Font(bold=True)
    book.save(path := tmp_path / "a.xlsx")
    assert read_table(path).shape == (1, 2)
    book.active["Z1048576"] = " "
    book.save(path)
    with pytest.raises(ValueError, match="column Z and row 1,048,576"):
        read_table(path)
