import pickle
from dataclasses import fields

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from committee.data.schema import Schema

FRAME = pd.DataFrame(
    {
        "text": ["b", None, "a"],
        "declared": pd.Categorical([3, 3, 1], categories=[3, 2, 1], ordered=True),
        "count": [7, 5, 7],
        "flag": [True, None, False],
    }
)


def test_text_is_sorted_and_declared_levels_keep_their_order():
    schema = Schema.of(FRAME)
    assert schema.levels == (("a", "b"), (3, 2, 1), None, None)
    assert schema.n_levels.tolist() == [2, 3, 0, 0]
    assert schema.select([2, 0]) == Schema.of(FRAME[["count", "text"]])


def test_polars_enums_declare_levels_and_categoricals_do_not():
    X = pl.DataFrame(
        {"enum": ["y", "x"], "coded": ["q", "p"], "text": ["n", None], "flag": [True, None]},
        schema_overrides={"enum": pl.Enum(["z", "y", "x"]), "coded": pl.Categorical},
    )
    assert Schema.of(X).levels == (("z", "y", "x"), ("p", "q"), ("n",), None)


@pytest.mark.parametrize("chosen", [[2], ["count"], [False, False, True, False]])
def test_chosen_columns_and_text_are_the_categories(chosen):
    assert Schema.of(FRAME, chosen).levels == (("a", "b"), None, (5, 7), None)


@pytest.mark.parametrize("chosen", [[4], [-1], ["size"], [True], "count", [0.5]])
def test_a_wrong_choice_is_refused(chosen):
    with pytest.raises(ValueError, match="categorical_features"):
        Schema.of(FRAME, chosen)


@pytest.mark.parametrize("contain", [list, np.array, lambda rows: np.array(rows, object)])
def test_numbers_beside_text_stay_numbers(contain):
    assert Schema.of(contain([[1.5, "b"], [2.5, "a"]])).levels == (None, ("a", "b"))


def test_digits_in_a_frame_of_text_are_categories():
    for dtype in ("str", object):
        assert Schema.of(pd.DataFrame({"zip": ["02", "01"]}, dtype=dtype)).levels == (("01", "02"),)


def test_levels_are_plain_values_and_caches_are_not_pickled():
    schema = Schema.of(pd.DataFrame({"band": pd.cut([1, 9], [0, 5, 10])}))
    assert schema.codes == {0: {"(0, 5]": 0, "(5, 10]": 1}}
    assert set(vars(pickle.loads(pickle.dumps(schema)))) == {each.name for each in fields(Schema)}


@pytest.mark.parametrize(
    ("X", "chosen", "cause"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), None, "repeats"),
        (np.zeros(3), None, "Reshape"),
        ([[1, 2], [3]], None, "same number of values"),
        (np.zeros((0, 2)), None, "0 sample"),
        (sparse.eye_array(2), [0], "Sparse"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(X, chosen, cause):
    with pytest.raises(ValueError, match=cause):
        Schema.of(X, chosen)
