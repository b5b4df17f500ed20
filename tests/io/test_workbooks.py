"""Merged cells, declared types and far values in workbooks, and old timestamps in Parquet."""

import io
import struct
import zipfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from openpyxl import Workbook

from committee import DecisionTreeRegressor
from committee.io.sheet_extent import check_loaded_sheet


def xlsx(rows, *merges):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def zipped(members):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return saved.getvalue()


def ods(*rows):
    prefixes = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {prefixes}><office:body><office:spreadsheet>"
        f'<table:table table:name="S">{"".join(rows)}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<a/>", "content.xml": content})


def ods_row(*cells, repeats=1):
    start = f'<table:table-row table:number-rows-repeated="{repeats}">'
    return f"{start}{''.join(cells)}</table:table-row>"


def ods_cell(text, height=1):
    return (
        f'<table:table-cell office:value-type="string" table:number-rows-spanned="{height}">'
        f"<text:p>{text}</text:p></table:table-cell>"
    )


def xlsb(cells):
    def record(kind, content=b""):
        start = [kind] if kind < 128 else [kind % 128 + 128, kind // 128]
        return bytes([*start, len(content)]) + content

    def string(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    book = record(156, bytes(8) + string("rId1") + string("S")) + record(144) + record(132)
    sheet = record(129) + record(148, bytes(16)) + record(145)
    for (row, column), text in cells.items():
        sheet += record(0, struct.pack("<I", row) + bytes(13))
        sheet += record(6, struct.pack("<II", column, 0) + string(text))
    links = '<Relationships><Relationship Id="rId1" Target="{}" Type="{}"/></Relationships>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    return zipped(
        {
            "_rels/.rels": links.format("xl/workbook.bin", f"{kinds}/officeDocument"),
            "xl/workbook.bin": book,
            "xl/_rels/workbook.bin.rels": links.format("worksheets/s.bin", f"{kinds}/worksheet"),
            "xl/worksheets/s.bin": sheet + record(146) + record(130),
        }
    )


def test_a_merged_cell_holds_for_all_its_rows(read_noting):
    rows = [["Sales"], ["shop", "rent", "y"], ["a", 1.5, 1], [None, None, 2], [None, 3, 3]]
    rows += [["b", None, 4], [None, None, 5]]
    saved = xlsx(rows, "A1:C1", "A3:A5", "B3:B4", "A6:A7")
    for options in {}, {"skip_rows": 1}:
        table, _ = read_noting(saved, name="t.xlsx", **options)
        assert table["shop"].tolist() == list("aaabb")
        assert_array_equal(table["rent"], [1.5, 1.5, 3, np.nan, np.nan])


@pytest.mark.parametrize("target", [None, "y", "Q1"])
def test_a_header_may_be_merged_over_two_rows(read_noting, target):
    rows = [["shop", "visits", None, "y"], [None, "Q1", "Q2", None], ["a", 1, 2, 3]]
    table, _ = read_noting(xlsx(rows, "A1:A2", "B1:C1", "D1:D2"), target, name="t.xlsx")
    assert table.to_dict("records") == [{"shop": "a", "Q1": 1, "Q2": 2, "y": 3}]


def test_merged_cells_and_a_far_value_in_open_document(read_noting):
    rows = [
        ods_row(ods_cell("shop"), ods_cell("y")),
        ods_row(ods_cell("a", height=2), ods_cell("1")),
        ods_row("<table:covered-table-cell/>", ods_cell("2")),
        ods_row('<table:table-cell table:number-columns-repeated="1024"/>', repeats=1_000_000),
    ]
    assert read_noting(ods(*rows), name="t.ods")[0]["shop"].tolist() == ["a", "a"]
    far = ods_row('<table:table-cell table:number-columns-repeated="25"/>', ods_cell("x"))
    with pytest.raises(ValueError, match="column Z and row 1,000,004"):
        read_noting(ods(*rows, far), name="t.ods")


def test_a_far_value_in_a_binary_workbook(read_noting, tmp_path):
    cells = {(0, 0): "x", (0, 1): "y", (1, 0): "a", (1, 1): "b"}
    assert read_noting(xlsb(cells), name="t.xlsb")[0].to_numpy().tolist() == [["a", "b"]]
    with pytest.raises(ValueError, match="column AA and row 1,048,576"):
        read_noting(xlsb(cells | {(1_048_575, 26): " "}), name="t.xlsb")
    (path := tmp_path / "t.xls").write_bytes(bytes(6000))
    check_loaded_sheet(path, "S", (1000, 5))
    with pytest.raises(ValueError, match="column IV and row 65,536"):
        check_loaded_sheet(path, "S", (65_535, 255))


def test_a_table_is_preferred_to_a_sheet_of_remarks_and_a_hidden_one(read_noting):
    book = Workbook()
    book.active.append(["Read me"])
    for title in "Hidden", "Data":
        sheet = book.create_sheet(title)
        sheet.append([title, "y"])
        sheet.append([1, 2])
    book["Hidden"].sheet_state = "hidden"
    book.save(saved := io.BytesIO())
    assert list(read_noting(saved.getvalue(), name="t.xlsx")[0]) == ["Data", "y"]


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_declared_number_keeps_its_value_beside_text(read_noting, decimal):
    numbers = [1.125 + step / 4 for step in range(12)]
    rows = [[value, "0,5"] for value in [*numbers, "n.v.", "2,5", "1.125"]]
    saved = xlsx([["x", "other"], *rows])
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": [0.5, 1]}), [0, 1])
    for options in {}, {"like": model}:
        table, _ = read_noting(saved, name="t.xlsx", decimal=decimal, **options)
        assert_array_equal(table["x"], [*numbers, np.nan, 2.5, 1125])


def test_a_declared_date_keeps_its_value_beside_text(read_noting):
    days = [date(2024, 1, 2), datetime(1959, 3, 4, 5, 6), "05/06/2024", "13/06/2024", "soon"]
    rows = [["mixed", "plain"], *zip(days, days[:2] * 3, strict=False)]
    table, _ = read_noting(xlsx(rows), name="t.xlsx")
    expected = ["2024-01-02", "1959-03-04T05:06", "2024-06-05", "2024-06-13", "NaT"]
    assert_array_equal(table["mixed"], np.array(expected, "datetime64[us]"))
    assert table["plain"][:2].tolist() == table["mixed"][:2].tolist()


def test_numbers_among_categories_are_spelled_plainly(read_noting):
    table, _ = read_noting(xlsx([["size"], [1.5], [2], ["S"], ["M"], ["2"]]), name="t.xlsx")
    assert table["size"].tolist() == ["1.5", "2", "S", "M", "2"]


def test_int96_timestamps_reach_beyond_nanoseconds(read_noting):
    # Arrow 17 writes a time of day before 1970 wrongly, so the early date is at midnight.
    moments = [datetime(9999, 12, 31, 12), datetime(1600, 1, 1)]
    pq.write_table(
        pa.table({"at": moments}),
        saved := io.BytesIO(),
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    assert read_noting(saved.getvalue(), name="t.parquet")[0]["at"].tolist() == moments
