"""A Dask DataFrame's columns are read as a local frame's are."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import r2_score
from support.orders import KINDS, orders

import committee

X, EFFECTS = orders(1200, seed=0)
NEW, NEW_EFFECTS = orders(200, seed=1)


@pytest.mark.parametrize("max_sampled_rows", [400, 10_000])
def test_a_forest_learns_from_every_kind(client, monkeypatch, max_sampled_rows):
    for name in "_MIN_SAMPLED_ROWS", "_MAX_SAMPLED_ROWS":
        monkeypatch.setattr(f"committee.data.partitioned_schema.{name}", max_sampled_rows)
    rare = [f"Isle{letter}" for letter in "abcdefgh"]
    frame = X.assign(y=sum(EFFECTS.values()))
    frame.loc[: len(rare) - 1, "region"] = rare
    table = dd.from_pandas(frame, 4)
    forest = committee.RandomForestRegressor(20, random_state=0).fit(table[list(X)], table["y"])
    assert forest.column_kinds_ == KINDS
    assert set(forest.schema_.levels[2]) == {"NORTH", "South", *rare}
    predicted = forest.predict(NEW)
    assert r2_score(sum(NEW_EFFECTS.values()), predicted) > 0.9
    assert_array_equal(forest.predict(dd.from_pandas(NEW, 2)).compute(), predicted)


def test_dates_that_dask_turns_into_text_are_still_dates():
    days = pd.DataFrame({"day": pd.date_range("2024", periods=40).date})
    tree = committee.DecisionTreeRegressor().fit(days, np.arange(40))
    assert_array_equal(tree.predict(dd.from_pandas(days, 2)).compute(), np.arange(40))


def test_probabilities_can_be_written_to_parquet(tmp_path):
    frame = pd.DataFrame({"size": np.arange(40.0)})
    tree = committee.DecisionTreeClassifier().fit(frame, np.arange(40) % 2)
    tree.predict_proba(dd.from_pandas(frame, 2)).to_parquet(tmp_path)
    assert_array_equal(pd.read_parquet(tmp_path)[["0", "1"]], tree.predict_proba(frame))
