import numpy as np
import pytest
from scipy import stats

from committee.engine.runtime.sampling import BootstrapSampler


@pytest.mark.parametrize("seed", range(6))
def test_counts_follow_the_weights(seed):
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(size=50) * (rng.random(50) < 0.7) * 10.0 ** rng.integers(-300, 300)
    weights[[0, -1]] = 0
    counts = BootstrapSampler(50, weights).draw(200_000, seed)
    assert not counts[weights == 0].any()
    expected = 200_000 * (weights / weights.sum())
    assert stats.chisquare(counts[weights > 0], expected[weights > 0]).pvalue > 1e-3


def test_neighbouring_seeds_give_unrelated_bootstraps():
    counts = np.array([BootstrapSampler(5000).draw(5000, seed) for seed in range(20)])
    assert (counts == 0).mean() == pytest.approx(np.exp(-1), abs=0.005)
    assert np.abs(np.corrcoef(counts) - np.eye(20)).max() < 0.06


@pytest.mark.parametrize("weights", [[1.0], [1.0, -1.0], [0.0, 0.0], [np.nan, 1.0], [np.inf, 1.0]])
def test_bad_weights_never_reach_the_kernel(weights):
    with pytest.raises(ValueError, match="finite, non-negative"):
        BootstrapSampler(2, np.array(weights))


def test_items_of_weight_zero_change_no_draw():
    weights = np.tile([2.5, 0.0, 2.5], 100)
    counts = BootstrapSampler(300, weights).draw(200, seed=3)
    assert counts[weights > 0].tolist() == BootstrapSampler(200).draw(200, seed=3).tolist()
