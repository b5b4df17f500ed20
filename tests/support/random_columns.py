"""Random columns of awkward kinds, and targets for them, to test the engine on."""

import numpy as np

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "digits": lambda rng, n: rng.integers(10, size=n),
    "flag": lambda rng, n: rng.random(n) < 0.1,
    "constant": lambda rng, n: np.full(n, 3.0),
    "empty": lambda rng, n: np.full(n, np.nan),
    "zero_heavy": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.1),
    "skewed": lambda rng, n: rng.lognormal(sigma=8, size=n),
    "timestamps": lambda rng, n: 1.7e9 + rng.integers(n, size=n),
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
    "tiny": lambda rng, n: rng.integers(-50, 50, n) * 5e-324,
    "neighbours": lambda rng, n: 1 + rng.integers(40, size=n) * 2.0**-52,
    "infinite": lambda rng, n: rng.choice([-np.inf, -1, 0, 2, np.inf], n),
}


def make_table(rng, n_rows, kinds=tuple(COLUMNS), gaps=0.0):
    """A column of each kind. In every other column, the share `gaps` of the values is missing."""
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds]).astype(float)
    X[:, ::2][rng.random(X[:, ::2].shape) < gaps] = np.nan
    return X


def make_signal(rng, X):
    """A noisy target that bends with the ranks of every column, whatever their scale."""
    ranks = np.column_stack([np.unique_inverse(column)[1] for column in X.T])
    waves = np.sin(5 * ranks / (1 + ranks.max(axis=0)) + rng.uniform(0, 6, X.shape[1]))
    signal = waves.sum(axis=1) + 0.5 * rng.normal(size=len(X))
    return (signal - signal.mean()) / signal.std()


def make_labels(signal, n_classes):
    return np.argsort(np.argsort(signal)) * n_classes // len(signal)
