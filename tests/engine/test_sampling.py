import numpy as np
import pytest
from scipy import stats

from committee.engine.runtime.sampling import BootstrapSampler


@pytest.mark.parametrize("seed", range(6))
def test_counts_follow_the_chances(seed):
    rng = np.random.default_rng(seed)
    chances = rng.lognormal(size=50) * (rng.random(50) < 0.7) * 10.0 ** rng.integers(-300, 300)
    chances[[0, -1]] = 0
    counts = BootstrapSampler(50, chances).draw(200_000, seed)
    assert not counts[chances == 0].any()
    expected = 200_000 * (chances / chances.sum())
    assert stats.chisquare(counts[chances > 0], expected[chances > 0]).pvalue > 1e-3


def test_neighbouring_seeds_give_unrelated_bootstraps():
    counts = np.array([BootstrapSampler(5000).draw(5000, seed) for seed in range(20)])
    assert (counts == 0).mean() == pytest.approx(np.exp(-1), abs=0.005)
    assert np.abs(np.corrcoef(counts) - np.eye(20)).max() < 0.06


@pytest.mark.parametrize("chances", [[1.0], [1.0, -1.0], [0.0, 0.0], [np.nan, 1.0], [np.inf, 1.0]])
def test_bad_chances_never_reach_the_kernel(chances):
    with pytest.raises(ValueError, match="finite, non-negative"):
        BootstrapSampler(2, np.array(chances))


def test_items_without_a_chance_might_as_well_be_absent():
    chances = np.tile([2.5, 0.0, 2.5], 100)
    counts = BootstrapSampler(300, chances).draw(200, seed=3)
    assert counts[chances > 0].tolist() == BootstrapSampler(200).draw(200, seed=3).tolist()
