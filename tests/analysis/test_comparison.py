import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor

from committee import VotingRegressor
from committee.analysis.calibration import calibrate
from committee.analysis.comparison import CrossValidation, cross_validate, is_too_close
from committee.analysis.diagnostics.target_leakage import leaking_columns
from committee.core.metrics import log_loss
from committee.core.splitters import make_folds
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 2)), columns=["a", "b"])
Y = X["a"].to_numpy() + RNG.normal(size=300)


def dataset(table=X, target=None, **arguments):
    return Dataset(Table.unshared(table), target or Target.of_numbers(Y), **arguments)


def test_losses_match_scikit_learns_even_where_a_vote_reuses_its_members():
    members = {"line": Ridge(), "near": KNeighborsRegressor()}
    estimators = members | {"vote": VotingRegressor(list(members.items()))}
    data = dataset()
    folds = make_folds(4, data, seed=0)
    trials = cross_validate(estimators, data, folds, inspect="vote")
    for name, estimator in estimators.items():
        losses = -cross_val_score(estimator, X, Y, cv=folds, scoring="neg_root_mean_squared_error")
        np.testing.assert_allclose(trials[name].losses, losses)
    np.testing.assert_allclose(trials["member near"].losses, trials["near"].losses)


def test_folds_are_shuffled_and_keep_groups_and_moments_apart():
    groups, times = np.arange(300) // 7, np.arange(300) // 4
    assert all(np.ptp(test) > 200 for _, test in make_folds(5, dataset(), 0))
    for data in (dataset(groups=groups), dataset(groups=groups, times=times)):
        assert all(not {*groups[train]} & {*groups[test]} for train, test in make_folds(5, data, 0))
    folds = make_folds(5, dataset(times=times), 0)
    assert all(times[train].max() < times[test].min() for train, test in folds)


def test_too_close_to_call_is_the_corrected_paired_test():
    def trial(losses):
        return CrossValidation("", [{"rmse": loss} for loss in losses])

    folds, base = make_folds(5, dataset(), 0), np.array([1.0, 5, 9, 2, 7])
    noise = np.array([-1.0, -1, 0, 1, 1])  # of variance 1: the margin is 2.776 * 0.45 ** 0.5
    assert is_too_close(trial(base + noise + 1.85), trial(base), folds)
    assert not is_too_close(trial(base + noise + 1.87), trial(base), folds)


def test_only_columns_that_give_the_target_away_are_named():
    table = X.assign(copy=np.exp(3 * Y), serial=pd.Categorical(range(300)))
    assert list(leaking_columns(dataset(table))) == ["copy"]
    table = X.assign(boat=np.where(Y > 0, RNG.random(300), np.nan))
    assert list(leaking_columns(dataset(table, Target.of_labels(Y > 0)))) == ["boat"]


def test_calibration_undoes_overconfidence():
    truth = np.random.default_rng(1).dirichlet([1, 1, 1], 6000)
    y = (np.random.default_rng(2).random((6000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    bold = truth**2 / (truth**2).sum(axis=1, keepdims=True)
    data = dataset(pd.DataFrame(truth), Target.of_labels(y))
    folds = make_folds(3, data, 0)
    scaling, after = calibrate(
        CrossValidation("", predicted=[bold[t] for _, t in folds]), data, folds
    )
    assert scaling.power == pytest.approx(0.5, abs=0.05)
    assert after.losses.mean() == pytest.approx(log_loss(data.target, truth), abs=0.005)
