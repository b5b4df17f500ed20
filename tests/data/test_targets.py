import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from committee.data.targets import Target

LABELS = ["oak", "ash", "oak", "elm"]


@pytest.mark.parametrize(
    "y",
    [
        LABELS,
        np.array(LABELS, object),
        pd.Series(LABELS),
        pd.Series(pd.Categorical(LABELS, ["yew", "oak", "elm", "ash"])),
        pl.Series(LABELS),
        pl.Series(LABELS, dtype=pl.Enum(["oak", "elm", "ash"])),
        pd.Series([3, -1, 3], dtype="Int64"),
        np.array([3, -1, 3], object),
        [True, False],
        [2.0, 1.0],
    ],
)
def test_labels_are_coded_as_by_sorting(y):
    classes, codes = np.unique(list(y), return_inverse=True)
    target = Target.of_labels(y)
    assert target.task.classes.tolist() == classes.tolist()
    assert target.values.dtype == np.int32
    assert_array_equal(target.values, codes)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (["a", np.nan], "missing"),
        (pd.Series(["a", None]), "missing"),
        ([0.5, 1], "continuous"),
        (np.array(["a", 1], object), "mixes"),
        (np.eye(2), "1d array"),
    ],
)
def test_bad_labels(y, cause):
    with pytest.raises(ValueError, match=cause):
        Target.of_labels(y)


@pytest.mark.parametrize("y", [[1, None], pd.Series([1, None], dtype="Float64"), [np.inf], ["a"]])
def test_bad_numbers(y):
    with pytest.raises(ValueError, match=r"NaN|infinity|classifier"):
        Target.of_numbers(y)


def test_a_subset_keeps_or_drops_absent_classes():
    subset = Target.of_labels(LABELS).take([0, 3])
    assert subset.n_outputs == 3
    assert subset.without_absent_classes().values.tolist() == [1, 0]
    assert subset.without_absent_classes().as_y().tolist() == ["oak", "elm"]
