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
