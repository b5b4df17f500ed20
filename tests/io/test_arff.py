import random

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from committee import read_table
from committee.io.arff import read_arff

SAMPLE = r"""% A comment
@RELATION 'odd one'
@attribute 'the size' INTEGER [0,9]
@attribute mark { no, '?', "it's", NA}
@attribute when date 'dd/MM/yyyy HH:mm'
@attribute note string
@data
3, '?', '02/01/2024 10:30', 'two\nlines' % and a remark
?,?,?,?,{0.5}
{1 NA, 2 '03/01/2024 00:00', 3 50}, {2}
{0 7, 2 ?, 3 x}
"""


def test_dates_weights_sparse_rows_and_a_quoted_question_mark(tmp_path):
    (tmp_path / "t.arff").write_text(SAMPLE)
    frame = read_table(tmp_path / "t.arff")
    assert frame.attrs["sample_weight"] == (1, 0.5, 2, 1)
    assert list(frame["mark"].cat.categories) == ["no", "?", "it's", "NA"]
    assert frame.astype(object).where(frame.notna(), None).to_dict("list") == {
        "the size": [3, None, 0, 7],
        "mark": ["?", None, "NA", "no"],
        "when": [pd.Timestamp(2024, 1, 2, 10, 30), None, pd.Timestamp(2024, 1, 3), None],
        "note": ["two\nlines", None, "50", "x"],
    }


def spell(value):
    if not isinstance(value, str):
        return "?" if value is None else repr(value)
    escapes = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
    return "'" + "".join(escapes.get(letter, letter) for letter in value) + "'"


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.data())
def test_what_is_written_is_read_back(data):
    strings = st.text("ab ?,'\"\\{}%\n\té", max_size=6)
    levels = data.draw(st.lists(strings, min_size=1, max_size=4, unique=True))
    values = (st.floats(allow_nan=False), st.sampled_from(levels), strings)
    rows = data.draw(st.lists(st.tuples(*(st.none() | each for each in values)), max_size=6))
    weights = [data.draw(st.floats(0, 1e6)) for _ in rows]
    lines = ["@attribute x real", f"@attribute c {{{','.join(map(spell, levels))}}}"]
    lines += ["@attribute s string", "@data"]
    for row, weight in zip(rows, weights, strict=True):
        given = zip(range(3), row, (0, levels[0], None), strict=True)
        pairs = [
            f"{index} {spell(value)}" for index, value, zero in given if index == 2 or value != zero
        ]
        forms = ["{" + ",".join(pairs) + "}", ", ".join(map(spell, row))]
        lines.append(f"{data.draw(st.sampled_from(forms))},{{{weight!r}}}")

    (block,) = read_arff(lines)

    assert [tuple(row.values()) for row in block.table.to_pylist()] == rows
    assert block.weights.tolist() == weights


@pytest.mark.filterwarnings("ignore:Parsing dates involving")
def test_damaged_text_is_read_or_refused_with_a_reason():
    rng, messages = random.Random(0), []
    for _ in range(2000):
        letters = list(SAMPLE)
        for _ in range(rng.randint(1, 3)):
            letters[rng.randrange(len(letters))] = rng.choice(["", *"{}',%?\n\\ @-9dy"])
        try:
            pa.concat_tables(b.table for b in read_arff("".join(letters).splitlines())).validate()
        except ValueError as error:
            messages.append(str(error))
    assert 0 < len(messages) < 2000
    assert all(message.startswith(("line ", "it has no @data")) for message in messages)


def test_an_undeclared_value_is_named():
    with pytest.raises(ValueError, match="line 4: 'c' is no value of 'x'"):
        list(read_arff(["@attribute x {a,b}", "@data", "a", "c"]))


def value_of(kind, written):
    (block,) = read_arff([f"@attribute x {kind}", "@data", written])
    return block.table["x"][0].as_py()


# The expected values here and below are those of Java's StreamTokenizer and SimpleDateFormat.
@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("山田\u3000太郎", "山田\u3000太郎"),
        ("New\xa0York", "New\xa0York"),
        (r"'caf\351'", "café"),
        (r"'\a\b\f\v\477\8\%'", "\a\b\f\v'78%"),
    ],
)
def test_spaces_and_escapes_are_javas(written, expected):
    assert value_of("string", written) == expected


@pytest.mark.parametrize(
    ("pattern", "written", "expected"),
    [
        ("yyyy-MM-dd HH:mm:ss.SSS", "2024-01-01 10:00:00.5", "2024-01-01 10:00:00.005"),
        ("dd/MM/yy", "01/02/2055", "2055-02-01"),
        ("yyyyMMddHHmm", "202401021030", "2024-01-02 10:30"),
        ("yyyy-MM-dd kk:mm", "2024-01-01 24:30", "2024-01-01 00:30"),
        ("yyyy-MM-dd KK:mm a", "2024-01-01 00:30 PM", "2024-01-01 12:30"),
        ("yyyy-MM-dd hh:mm", "2024-1-1  12:30", "2024-01-01 00:30"),
        ("yyyy-DDD", "2024-060", "2024-02-29"),
        ("EEE, d MMMM yyyy", "Sunday, 3 mar 2024", "2024-03-03"),
        ("HH:mm", "10:30", "1970-01-01 10:30"),
        ("yyyy-MM-dd h 'o''clock' a", "2024-01-01 3 o'clock PM", "2024-01-01 15:00"),
        ("MMM ''yy", "Mar '24", "2024-03-01"),
        ("yyyy-MM-dd'T'HH:mm:ssX", "2024-01-01T10:00:00Z", "2024-01-01 10:00"),
        ("yyyy-MM-dd HH:mmX", "2024-01-01 10:00+02", "2024-01-01 08:00"),
        ("yyyy-MM-dd HH:mm z", "2024-01-01 10:00 GMT-02:30", "2024-01-01 12:30"),
        ("yyyy-MM-dd HH:mm z", "2024-01-01 10:00 PST", "2024-01-01 18:00"),
    ],
)
def test_date_patterns_are_javas(pattern, written, expected):
    assert value_of(f'date "{pattern}"', f'"{written}"') == pd.Timestamp(expected)


@pytest.mark.parametrize("years_ahead", [-79, 0, 18])
def test_a_year_of_two_digits_lies_in_javas_century(years_ahead):
    year = pd.Timestamp.now().year + years_ahead
    assert value_of("date dd/MM/yy", f"01/02/{year % 100:02}").year == year
