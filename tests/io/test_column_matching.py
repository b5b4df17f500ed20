"""Names match in any style, and an absent one gets the advice that fits."""

import pandas as pd
import pytest

from committee import DecisionTreeRegressor

OPTIONS = ("sep=", "skip_rows=", "header=", "encoding=", "sheet=", "--")


def model_of(*names):
    return DecisionTreeRegressor().fit(pd.DataFrame([range(len(names))] * 2, columns=names), [0, 1])


@pytest.mark.parametrize("name", ["Order Date", "orderDate", "ORDER-DATE", "order.date"])
def test_a_name_matches_in_another_style(read_noting, name):
    table, _ = read_noting(f"Title\n{name};x\n7;8\n", like=model_of("order_date"))
    assert table.to_dict("list") == {"order_date": [7]}


def test_the_closer_spelling_wins(read_noting):
    table, _ = read_noting("ab,A_B,A B\n1,2,3\n", like=model_of("a_b", "a b"))
    assert table.to_numpy().tolist() == [[2, 3]]


@pytest.mark.parametrize(("name", "other"), [("t-1", "t_1"), ("x11", "x1_1"), ("a", "_a")])
def test_signs_and_digits_tell_names_apart(read_noting, name, other):
    with pytest.raises(ValueError, match="no column"):
        read_noting(f"{other},z\n1,2\n", like=model_of(name))


def test_two_equally_good_columns_are_refused(read_noting):
    with pytest.raises(ValueError, match="both 'A B' and 'a-b' could be 'a_b'"):
        read_noting("A B,a-b\n1,2\n", like=model_of("a_b"))


@pytest.mark.parametrize(
    ("content", "options", "advice"),
    [
        ("size price\n1 2\n", {}, "sep=' '"),
        ("size;price\n1;2\n", {"sep": ","}, "sep=';'"),
        ("1.5,2,a\n3,4,b\n", {}, "header=False"),
        ("size,price\n1,2\n", {"header": False}, "header=True"),
        ("size,price\n1,2\n3,4\n", {"skip_rows": 1}, "skip_rows="),
        ("A title\n" * 150 + "size,price\n1,2\n", {}, "skip_rows="),
        ("size,prize\n1,2\n", {}, "Did you mean 'prize'"),
        ("size,weight\n1,2\n", {}, "It starts 'size, weight'"),
    ],
    ids=range(8),
)
def test_only_the_option_that_helps_is_named(read_noting, content, options, advice):
    with pytest.raises(ValueError, match=advice) as caught:
        read_noting(content, "price", **options)
    message = str(caught.value).partition(".csv")[2]
    assert [name for name in OPTIONS if name in message] == [n for n in OPTIONS if n in advice]


def test_a_column_that_the_model_needs(read_noting):
    with pytest.raises(ValueError, match=r"needs 'rain'. Add it, or fit again without it.$"):
        read_noting("hour,rains\n1,2\n", like=model_of("hour", "rains", "rain"))
