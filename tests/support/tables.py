"""The sample table, with a target for each task."""

import numpy as np
import pandas as pd

N_CLASSES = {"binary": 2, "multiclass": 3, "regression": 0}
TASKS = tuple(N_CLASSES)

_LABELS = np.array(["ash", "elm", "oak"])
_CLASS_THRESHOLDS = {"binary": [0.0], "multiclass": [0.0, 1.0]}


def sample_table(task, n_rows=200, *, seed=0, numeric=False):
    """Return X and y. The target depends most on `a`, also on `b` and `kind`, and not on `noise`.

    `kind` holds five strings and a tenth of `b` is missing, unless the table is to be `numeric`.
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["a", "b", "kind", "noise"])
    kind = rng.integers(5, size=n_rows)
    y = (X["a"] + X["a"] * X["b"] + kind % 2 + 0.5 * rng.normal(size=n_rows)).to_numpy()
    if numeric:
        X["kind"] = kind.astype(float)
    else:
        X["kind"] = np.array(list("vwxyz"))[kind]
        X.loc[rng.random(n_rows) < 0.1, "b"] = np.nan
    if task == "regression":
        return X, y
    return X, _LABELS[np.digitize(y, _CLASS_THRESHOLDS[task])]
