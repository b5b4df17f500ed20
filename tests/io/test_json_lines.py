import gzip
import io
import json
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from committee import DecisionTreeRegressor, read_table
from committee.io import json_lines

FRAME = pd.DataFrame(
    {
        "day": ["2024-01-15", "2024-02-03", None],
        "city": ["Köln", None, "Paris, TX"],
        "zip": ["02134", "10001", "00501"],
        "price": [1.125, None, 1000],
        "id": [2**60, 2**60 + 1, 7],
    }
)
TEXT = FRAME.to_json(orient="records", lines=True)


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.fixture(params=[1, 5, 1000], ids="{} values a block".format)
def read(read_noting, monkeypatch, request):
    monkeypatch.setattr(json_lines, "_VALUES_PER_BLOCK", request.param)
    return lambda content, *target, **options: read_noting(
        content, *target, name="t.jsonl", **options
    )[0]


def test_it_gives_what_the_same_table_gives_as_csv(read_noting, monkeypatch):
    expected, _ = read_noting(FRAME.to_csv(index=False))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("inner.jsonl", TEXT)
    files = {
        "t.jsonl": TEXT,
        "t.NDJSON": "\ufeff" + TEXT.replace("\n", "\r\n \n"),
        "t.jsonl.gz": gzip.compress(TEXT.encode()),
        "t.zip": packed.getvalue(),
    }
    for name, content in files.items():
        assert_frame_equal(read_noting(content, name=name)[0], expected)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert_frame_equal(read_table("-"), expected)


def test_keys_may_be_absent_and_come_in_any_order(read):
    table = read(lines({"a": 1}, {"a": 2}, {"y": 3, "a": None}, {"b": "x", "y": 4}), "y")
    assert list(table) == ["a", "y", "b"]
    assert_array_equal(table[["a", "y"]].T, [[1, 2, np.nan, np.nan], [np.nan, np.nan, 3, 4]])
    assert table["b"].isna().tolist() == [True, True, True, False]


def test_a_key_may_change_its_type(read):
    numbers = [1, 0, 1.125, "2,5", None, 4, "n/a"]
    labels = [1, 2.5, "a", True, "b", "c", "d"]
    records = ({"x": x, "label": label} for x, label in zip(numbers, labels, strict=True))
    table = read(lines(*records), decimal=",")
    assert_array_equal(table["x"], [1, 0, 1.125, 2.5, np.nan, 4, np.nan])
    assert table["label"].tolist() == ["1", "2.5", "a", "true", "b", "c", "d"]


def test_objects_are_flattened_and_lists_are_text(read_noting):
    records = [{"at": None, "tags": ["é", "b"]}, {"at": {"city": "Graz", "geo": {"lat": 47}}}]
    table, notes = read_noting(lines(*records), name="t.jsonl")
    assert list(table) == ["tags", "at.city", "at.geo.lat"]
    assert table["tags"][0] == '["é", "b"]'
    assert_array_equal(table["at.geo.lat"], [np.nan, 47])
    assert "'tags' holds lists" in notes


def test_a_model_takes_a_key_that_first_appears_late(read):
    X = pd.DataFrame({"a": [1.0, 2], "at.x": [3.0, 4]})
    model = DecisionTreeRegressor().fit(X, [0, 1])
    table = read(lines(*[{"a": 1}] * 6, {"at": {"x": 2}}, {"a": 3}), like=model)
    assert_array_equal(table["at.x"], [np.nan] * 6 + [2, np.nan])
    assert read(lines({"a": 1, "at": None}), like=model)["at.x"].isna().all()
    with pytest.raises(ValueError, match=r"The model needs 'at\.x'"):
        read(lines(*[{"a": 1}] * 6), like=model)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "it is empty"),
        ('{"a": 1}\n{"a": 2},\n', "line 2 is not JSON"),
        ('[{"a": 1}]', "line 1 is not an object"),
        ('{"a": ' + "[" * 100_000, "nested too deeply"),
        ('{"a": "\\ud83d"}', "half of"),
        (lines(*({f"key {number}": 1} for number in range(300))), "different keys"),
    ],
    ids=["empty", "comma", "array", "deep", "surrogate", "ids as keys"],
)
def test_refusals_name_the_cause(read_noting, monkeypatch, content, message):
    monkeypatch.setattr(json_lines, "_MAX_PADDED_VALUES", 1000)
    with pytest.raises(ValueError, match=message):
        read_noting(content, name="t.jsonl")
