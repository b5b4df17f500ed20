from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from committee.data.targets import Target
from committee.ensembles.bagging.draws import Sampling, plan_draws

LABELS = np.repeat([0, 1, 2], [80, 30, 10])
WEIGHT = np.arange(120) % 4.0


def draws_of(sampling, weight=None, groups=None, n_draws=20):
    return plan_draws(sampling, np.arange(n_draws), 10, Target.of_labels(LABELS), weight, groups)


@pytest.mark.parametrize(
    ("max_samples", "weight", "size"),
    [(None, None, 120), (7, None, 7), (0.5, None, 60), (2.0, None, 240), (0.5, WEIGHT, 90)],
)
def test_the_size_of_a_bootstrap(max_samples, weight, size):
    assert {draw.counts.sum() for draw in draws_of(Sampling(True, max_samples), weight)} == {size}


def test_a_bootstrap_draws_by_weight_and_does_not_weigh_again():
    draws = draws_of(Sampling(True, None), WEIGHT, n_draws=500)
    means = np.mean([draw.counts for draw in draws], axis=0).reshape(-1, 4).mean(axis=0)
    assert_allclose(means, [0, 0.5, 1, 1.5], rtol=0.03)
    assert draws[0].weight is None


def test_pasting_draws_usable_rows_once_and_passes_the_weights_on():
    for draw in draws_of(Sampling(False, 0.5), WEIGHT):
        assert (draw.counts.max(), draw.counts.sum(), draw.counts[::4].sum()) == (1, 45, 0)
        assert_array_equal(draw.weight, WEIGHT)


@pytest.mark.parametrize(("max_samples", "each"), [(None, 10), (2.0, 20), (150, 50)])
def test_a_balanced_bootstrap_has_equal_classes(max_samples, each):
    draws = draws_of(Sampling("balanced", max_samples), n_draws=100)
    assert {tuple(np.bincount(LABELS, draw.counts)) for draw in draws} == {(each,) * 3}
    assert np.sum([draw.counts for draw in draws], axis=0).all()


@pytest.mark.parametrize("bootstrap", [True, False])
def test_balanced_subsample_evens_the_classes_of_each_draw(bootstrap):
    for draw in draws_of(Sampling(bootstrap, 0.9, balanced_subsample=True), WEIGHT):
        totals = np.bincount(LABELS, draw.counts * draw.weight)
        assert_allclose(totals, totals.mean())


@pytest.mark.parametrize("bootstrap", [True, False])
def test_groups_are_drawn_whole(bootstrap):
    for draw in draws_of(Sampling(bootstrap, 0.5), groups=np.arange(120) % 30):
        by_group = draw.counts.reshape(4, 30)
        assert (by_group == by_group[0]).all()
        assert by_group[0].sum() == 15


@pytest.mark.parametrize("replace", [True, False])
def test_columns(replace):
    drawn = [draw.columns for draw in draws_of(Sampling(False, None, 0.6, replace))]
    assert np.shape(drawn) == (20, 6)
    assert set(np.ravel(drawn)) == set(range(10))
    assert any(len(set(columns)) < 6 for columns in drawn) == replace


def test_a_fraction_of_odd_weights_does_not_pass_silently():
    with pytest.warns(UserWarning, match="gets 1 row"):
        draws_of(Sampling(True, 0.5), WEIGHT / WEIGHT.sum())
    with pytest.raises(ValueError, match="too many"):
        draws_of(Sampling(True, 0.5), WEIGHT * 1e9)


@pytest.mark.parametrize("bootstrap", [True, "balanced"])
def test_the_largest_bags_keep_their_size_and_probabilities(bootstrap):
    size = 3 * 7 * 10**8
    counts = draws_of(Sampling(bootstrap, size), WEIGHT)[0].counts
    probabilities = WEIGHT if bootstrap is True else WEIGHT / np.bincount(LABELS, WEIGHT)[LABELS]
    assert counts.sum() == size
    assert_allclose(counts / size, probabilities / probabilities.sum(), rtol=0.01)


def test_a_bag_of_an_impossible_size_is_refused():
    with pytest.raises(ValueError, match="damaged"):
        replace(draws_of(Sampling(True, None)), bag_size=2**40)
