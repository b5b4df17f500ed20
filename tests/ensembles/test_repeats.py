import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.tree import DecisionTreeRegressor

import committee
from committee import CommitteeClassifier, StackingRegressor, VotingRegressor
from committee.learners.dense.kernel_ridge import KernelRidgeRegressor

N_SOURCE_ROWS = 400
TWICE = np.tile(np.arange(N_SOURCE_ROWS), 2)
UNSEEN = slice(N_SOURCE_ROWS, None)
MEMBERS = [("tree", DecisionTreeRegressor()), ("line", LinearRegression())]
RECIPE = {"n_folds": 4, "stages": {"linear": 1, "extra trees": 1}}


def noisy_rows(seed):
    """X, y, and two samples with replacement of the first rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 4))
    return X, X[:, 0] + rng.normal(size=3000), *rng.integers(0, N_SOURCE_ROWS, (2, 500))


def error(model, X, y):
    return mean_squared_error(y, model.predict(X))


@pytest.mark.parametrize("seed", range(2))
def test_the_committee_states_its_loss_on_unseen_rows(seed):
    X, y, resampled, _ = noisy_rows(seed)
    for rows in (TWICE, resampled):
        model = CommitteeClassifier(recipe=RECIPE).fit(X[rows], y[rows] > 0)
        real = log_loss(y[UNSEEN] > 0, model.predict_proba(X[UNSEEN]))
        assert model.leaderboard_.iloc[0, 0] == pytest.approx(real, rel=0.2)


@pytest.mark.parametrize("cv", [None, 0.3])
def test_the_committee_profits_from_rows_that_recur(cv):
    model = CommitteeClassifier(recipe=RECIPE, cv=cv)
    ratios = []
    for seed in range(3):  # A blend that is learned on one small holdout is noisy.
        X, y, rows, later = noisy_rows(seed)
        with_repeats = model.fit(X[rows], y[rows] > 0).predict_proba(X[later])
        # Copies within one group say nothing of the rows of a new group.
        without = model.fit(X[rows], y[rows] > 0, groups=rows).predict_proba(X[later])
        ratios.append(log_loss(y[later] > 0, with_repeats) / log_loss(y[later] > 0, without))
    assert np.mean(ratios) < 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "model", [StackingRegressor(MEMBERS), VotingRegressor(MEMBERS, weights="learn")]
)
def test_a_blend_gains_on_repeats_and_loses_little_on_unseen_rows(model, seed):
    X, y, rows, later = noisy_rows(seed)
    line = LinearRegression().fit(X[rows], y[rows])
    model.fit(X[rows], y[rows])
    assert error(model, X[later], y[later]) < 0.9 * error(line, X[later], y[later])
    assert error(model, X[UNSEEN], y[UNSEEN]) < 1.12 * error(line, X[UNSEEN], y[UNSEEN])


def test_a_table_that_is_written_twice_promises_no_repeats():
    X, y, *_ = noisy_rows(0)
    stack = StackingRegressor(MEMBERS).fit(X[TWICE], y[TWICE])
    assert stack.out_of_fold_.repeats is None
    assert stack.final_estimator_.weights_[0] < 0.15


def test_a_saved_stack_refits_its_blend_with_the_same_repeats(tmp_path):
    X, y, rows, _ = noisy_rows(0)
    members = [("tree", committee.DecisionTreeRegressor()), MEMBERS[1]]
    weight = np.random.default_rng(0).integers(0, 3, len(rows))
    stack = StackingRegressor(members).fit(X[rows], y[rows], weight)
    assert stack.out_of_fold_.repeats is not None
    committee.save(stack, tmp_path / "stack")
    again = committee.load(tmp_path / "stack").with_final_estimator(None)
    np.testing.assert_array_equal(again.predict(X), stack.predict(X))


def test_copies_do_not_make_a_kernel_interpolate():
    X, y, *_ = noisy_rows(0)
    once, twice = (
        KernelRidgeRegressor(random_state=0).fit(X[rows], y[rows])
        for rows in (np.arange(N_SOURCE_ROWS), TWICE)
    )
    assert error(twice, X[UNSEEN], y[UNSEEN]) < 1.05 * error(once, X[UNSEEN], y[UNSEEN])
