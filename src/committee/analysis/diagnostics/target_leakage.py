"""Find columns that alone all but give the target away."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from committee.data.dataset import Dataset

_SAMPLED_ROWS = 4000
_MAX_BINS = 32
_SUSPECT_FOR_CLASSES, _SUSPECT_FOR_VALUES = 0.8, 0.97


def leaking_columns(data: Dataset, seed: int = 0) -> dict[str, float]:
    """Suspect columns, each with the share of the target's variance that it explains alone.

    Half of the rows give the target's mean in each bin or category; the other half test it.
    """
    rows = np.random.default_rng(seed).permutation(data.n_rows)[:_SAMPLED_ROWS]
    if len(rows) < 40:
        return {}
    sample = data.take(rows)
    if data.task.is_regression:  # ranks, so that neither skew nor outliers hide a copy
        target, limit = (
            pd.Series(sample.target.as_y()).rank().to_numpy()[:, None],
            _SUSPECT_FOR_VALUES,
        )
        cuts = np.empty(0)
    else:
        commonest = np.argsort(-np.bincount(sample.target.values))[:_MAX_BINS]
        target, limit = 1.0 * (sample.target.values[:, None] == commonest), _SUSPECT_FOR_CLASSES
        cuts = np.bincount(sample.target.values).cumsum() / len(
            rows
        )  # a rare class would not fill a bin
    target = target - target.mean(axis=0)
    n_bins = min(_MAX_BINS, len(rows) // 8)
    edges = np.unique(np.r_[np.arange(1, n_bins) / n_bins, cuts, 1 - cuts]) + 1e-9
    shares = {
        str(name): _explained(_bins(x, edges), target) for name, x in sample.table.source.items()
    }
    return {name: share for name, share in shares.items() if share >= limit}


def _bins(values: pd.Series, edges: NDArray[Any]) -> NDArray[np.intp]:
    """`edges` are shares of the rows."""
    if values.dtype.kind in "iuf" and values.nunique() > len(edges) + 1:
        values = np.where(values.isna(), -1, np.searchsorted(edges, values.rank(pct=True)))
    return pd.factorize(values, use_na_sentinel=False)[0]


def _explained(bins: NDArray[np.intp], target: NDArray[Any]) -> float:
    half, size = len(bins) // 2, bins.max() + 1
    sums = np.column_stack([np.bincount(bins[:half], each, size) for each in target[:half].T])
    means = sums / np.maximum(1, np.bincount(bins[:half], minlength=size))[:, None]
    total = (target[half:] ** 2).sum()
    return float(1 - ((target[half:] - means[bins[half:]]) ** 2).sum() / total) if total else 0.0
