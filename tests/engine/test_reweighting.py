from threading import active_count

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from committee.engine.grow.reweighting import AdaptiveWeights, WorkingResponses
from committee.engine.runtime.team import Team


@pytest.mark.parametrize("n_rows", [1, 7, 8, 9, 100])
def test_adaptive_weights(n_rows):
    rng = np.random.default_rng(n_rows)
    start, loss = rng.random(n_rows), rng.random(n_rows)
    rows = AdaptiveWeights(n_rows, start)
    rows.loss[:] = loss
    assert rows.error() == pytest.approx(np.average(loss, weights=start), rel=1e-13)
    rows.update(3)
    assert_allclose(rows.weight, softmax(np.log(start) + 3 * loss), rtol=1e-12)


def test_a_row_neither_vanishes_nor_rises_from_zero():
    rows = AdaptiveWeights(3, np.array([1.0, 1.0, 0.0]))
    for loss in [[1, 0, 1]] * 50 + [[0, 1, 1]] * 2:
        rows.loss[:] = loss
        rows.update(1e4)
    assert_allclose(rows.weight, [0, 1, 0], atol=1e-100)
    assert rows.weight[0] > rows.weight[2] == 0


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1, 2), (1300, 2), (8, 3), (101, 5)])
def test_working_responses(n_rows, n_classes):
    rng = np.random.default_rng(n_rows)
    labels, weight = rng.integers(n_classes, size=n_rows, dtype=np.int32), rng.random(n_rows)
    state = WorkingResponses(labels, n_classes, weight)
    state.scores[:] = rng.normal(size=state.scores.shape)
    loss = state.update()

    kept = slice(-len(state.scores), None)
    scores = np.zeros((n_classes, n_rows))
    scores[kept] = state.scores
    p, y = softmax(scores, axis=0), np.eye(n_classes)[labels].T
    z = np.where(y == 1, np.minimum(1 / p, 3), np.maximum(-1 / (1 - p), -3))
    assert_allclose(state.response, z[kept], rtol=1e-12)
    expected = (weight * (y - p) / z)[kept]
    assert_allclose(state.weight, expected * weight.sum() / expected.sum(1)[:, None], rtol=1e-11)
    assert loss == pytest.approx(np.average(-np.log((p * y).sum(axis=0)), weights=weight))


def test_a_confident_row_keeps_its_tiny_weight():
    state = WorkingResponses(np.array([1, 1], np.int32), 2, None)
    state.scores[0, 0] = 100.0
    state.update()
    assert_allclose(state.weight[0, 0] / state.weight[0, 1], 4 * np.exp(-100), rtol=1e-12)


def test_a_team_changes_no_bit_and_leaves_no_thread():
    rng = np.random.default_rng(0)
    labels, predicted = rng.integers(3, size=(2, 2600), dtype=np.int32)
    before, results = active_count(), []
    for size in (1, 2, 7):
        rows = AdaptiveWeights(2600, None, labels)
        with Team() as team:
            team.resize(size)
            assert active_count() == before + size - 1
            error = rows.error(predicted)
            rows.update(0.7)
        results.append([error, *rows.weight])
    assert results[0] == results[1] == results[2]
    assert error == pytest.approx(np.mean(labels != predicted))
    assert active_count() == before


@pytest.mark.parametrize("shape", [(0,), (9,), (500,), (10, 2)])
def test_predictions_of_the_wrong_shape_are_refused(shape):
    labels = np.arange(10, dtype=np.int32) % 2
    with pytest.raises(ValueError, match="one value a row"):
        AdaptiveWeights(10, None, labels).error(np.zeros(shape))
    with pytest.raises(ValueError, match="one value a row"):
        WorkingResponses(labels, 2, None).advance(0, 1.0, np.zeros(shape))
