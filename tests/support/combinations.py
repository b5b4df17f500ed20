"""Tables whose target depends on combinations of their columns."""

import numpy as np
import pandas as pd


def firms(n_rows=2000, seed=0):
    """The values depend on a ratio, an integer id, and a cross of two categories."""
    effects = np.random.default_rng(0)
    by_client = effects.normal(size=150)
    by_cross = effects.normal(size=(12, 12))
    rng = np.random.default_rng([1, seed])
    client = rng.integers(150, size=n_rows)
    town, trade = rng.integers(12, size=(2, n_rows))
    assets = rng.lognormal(0, 2, n_rows)
    leverage = rng.uniform(0.5, 1.5, n_rows)
    X = pd.DataFrame(
        {
            "debt": assets * leverage,
            "assets": assets,
            "noise": rng.normal(size=n_rows),
            "client": client,
            "town": pd.Categorical([f"town {each}" for each in town]),
            "trade": [f"trade {each}" for each in trade],
        }
    )
    values = 4 * (leverage - 1) + by_client[client] + by_cross[town, trade]
    return X, values + rng.normal(0, 0.3, n_rows)


def awkward_firms():
    """New rows with missing values, new levels, a divisor of zero and huge values."""
    X, _ = firms(60, seed=2)
    X = X.astype({"client": float, "town": object, "trade": object})
    X.loc[0:3, "assets"] = [0.0, -0.0, np.nan, 1e-300]
    X.loc[[0, 4], "debt"] = [0.0, 1e30]
    X.loc[5:8, "client"] = [np.nan, 999, 0.5, -0.0]
    X.loc[9:10, "town"] = [None, "new town"]
    return X
