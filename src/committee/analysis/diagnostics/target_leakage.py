"""Find target leakage: columns that alone predict the target almost perfectly."""

import numpy as np
import pandas as pd

from committee.data.dataset import Dataset
from committee.engine.runtime.arrays import Floats, Indices

_MIN_ROWS = 40
_MAX_ROWS = 4000
_MAX_CLASSES = 32
_MAX_BINS = 32
_MIN_ROWS_PER_BIN = 8
_EDGE_TOLERANCE = 1e-9  # It keeps a rank that lies on an edge in the lower bin.
# A column is suspect if it explains at least this share of the target's variance.
_CLASSIFICATION_THRESHOLD = 0.8
_REGRESSION_THRESHOLD = 0.97


def leaking_columns(data: Dataset, seed: int = 0) -> dict[str, float]:
    """Suspect columns, each with the share of the target's variance that it explains alone.

    Half of the rows give the target's mean in each bin or category; the other half test it.
    """
    rows = np.random.default_rng(seed).permutation(data.n_rows)[:_MAX_ROWS]
    if len(rows) < _MIN_ROWS:
        return {}
    sample = data.take(rows)
    if data.task.is_regression:
        # Ranks are used so that neither skew nor outliers hide a copy of the target.
        y = pd.Series(sample.target.as_y()).rank().to_numpy()[:, None]
        threshold = _REGRESSION_THRESHOLD
        class_edges = np.empty(0)
    else:
        class_counts = np.bincount(sample.target.values)
        commonest = np.argsort(-class_counts)[:_MAX_CLASSES]
        y = (sample.target.values[:, None] == commonest).astype(np.float64)
        threshold = _CLASSIFICATION_THRESHOLD
        # A rare class would not fill a bin, so the classes' shares are edges too.
        class_edges = class_counts.cumsum() / len(rows)
    y = y - y.mean(axis=0)
    n_bins = min(_MAX_BINS, len(rows) // _MIN_ROWS_PER_BIN)
    even_edges = np.arange(1, n_bins) / n_bins
    edges = np.unique(np.concatenate([even_edges, class_edges, 1 - class_edges])) + _EDGE_TOLERANCE
    shares = {
        str(name): _explained_variance(_bin_codes(column, edges), y)
        for name, column in pd.DataFrame(sample.table.source).items()
    }
    return {name: share for name, share in shares.items() if share >= threshold}


def _bin_codes(column: pd.Series, edges: Floats) -> Indices:
    """Each row's bin or category. `edges` are quantiles, and missing values share one bin."""
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"):
        return pd.factorize(column, use_na_sentinel=False)[0]
    # NumPy has a small part of the fixed cost of pandas, which a wide table multiplies.
    values = column.to_numpy()
    is_present = ~np.isnan(values)
    _, codes, counts = np.unique(values[is_present], return_inverse=True, return_counts=True)
    if len(counts) > len(edges) + 1:
        mean_ranks = counts.cumsum() - (counts - 1) / 2
        codes = np.searchsorted(edges, mean_ranks / len(codes))[codes]
    bins = np.zeros(len(values), np.intp)
    bins[is_present] = 1 + codes
    return bins


def _explained_variance(bins: Indices, y: Floats) -> float:
    """The R2, on the second half of the rows, of the bins' means in the first. `y` is centred."""
    train_bins, test_bins = np.split(bins, [len(bins) // 2])
    y_train, y_test = np.split(y, [len(bins) // 2])
    n_bins = bins.max() + 1
    sums = np.column_stack([np.bincount(train_bins, each, minlength=n_bins) for each in y_train.T])
    means = sums / np.maximum(1, np.bincount(train_bins, minlength=n_bins))[:, None]
    total = (y_test**2).sum()
    return float(1 - ((y_test - means[test_bins]) ** 2).sum() / total) if total else 0.0
