"""A warm start's new members learn new categories, and its old members do not change."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from committee import (
    BaggingRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
    load,
    save,
)

OLD = {f"shop {number}": float(number % 7) for number in range(40)}
NEW = {"a new shop": 50.0, "the newest shop": -50.0}
N_FIRST = 10


def sales(values, seed):
    rng = np.random.default_rng(seed)
    shop = pd.Series(rng.choice(list(values), 400))
    X = pd.DataFrame({"shop": shop.mask(rng.random(400) < 0.05), "size": rng.random(400)})
    return X, shop.map(values) + rng.normal(size=400)


@pytest.mark.parametrize(
    "kind",
    [GradientBoostingRegressor, RandomForestRegressor, ExtraTreesRegressor, BaggingRegressor],
)
def test_only_the_new_members_learn_new_categories(kind, tmp_path):
    model = kind(n_estimators=N_FIRST, warm_start=True, random_state=0).fit(*sales(OLD, 0))
    probe, _ = sales(OLD | NEW, 1)
    before = [member.predict(probe) for member in model.estimators_]

    model.set_params(n_estimators=50).fit(*sales(NEW | {"shop 1": 1.0}, 2))

    assert_array_equal([member.predict(probe) for member in model.estimators_[:N_FIRST]], before)
    high, low = model.predict(pd.DataFrame({"shop": list(NEW), "size": 0.5}))
    assert high - low > 70
    save(model, tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict(probe), model.predict(probe))
