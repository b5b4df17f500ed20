import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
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
    results = cross_validate(estimators, data, folds, inspect="vote")
    for name, estimator in estimators.items():
        losses = -cross_val_score(estimator, X, Y, cv=folds, scoring="neg_root_mean_squared_error")
        np.testing.assert_allclose(results[name].losses, losses)
    np.testing.assert_allclose(results["member near"].losses, results["near"].losses)


def test_folds_are_shuffled_and_keep_groups_and_times_apart():
    groups, times = np.arange(300) // 7, np.arange(300) // 4
    assert all(np.ptp(test) > 200 for _, test in make_folds(5, dataset(), 0))
    for data in (dataset(groups=groups), dataset(groups=groups, times=times)):
        assert all(not {*groups[train]} & {*groups[test]} for train, test in make_folds(5, data, 0))
    folds = make_folds(5, dataset(times=times), 0)
    assert all(times[train].max() < times[test].min() for train, test in folds)


def test_too_close_to_call_is_the_corrected_paired_test():
    def with_losses(losses):
        return CrossValidation("", [{"rmse": loss} for loss in losses])

    folds, base = make_folds(5, dataset(), 0), np.array([1.0, 5, 9, 2, 7])
    # The noise has a variance of 1, so the critical difference is 2.776 * 0.45 ** 0.5.
    noise = np.array([-1.0, -1, 0, 1, 1])
    assert is_too_close(with_losses(base + noise + 1.85), with_losses(base), folds)
    assert not is_too_close(with_losses(base + noise + 1.87), with_losses(base), folds)


def test_only_columns_that_leak_the_target_are_named():
    table = X.assign(copy=np.exp(3 * Y), serial=pd.Categorical(range(300)))
    assert list(leaking_columns(dataset(table))) == ["copy"]
    table = X.assign(boat=np.where(Y > 0, RNG.random(300), np.nan))
    assert list(leaking_columns(dataset(table, Target.of_labels(Y > 0)))) == ["boat"]


def test_calibration_undoes_overconfidence():
    probabilities = np.random.default_rng(1).dirichlet([1, 1, 1], 6000)
    y = (np.random.default_rng(2).random((6000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    overconfident = probabilities**2 / (probabilities**2).sum(axis=1, keepdims=True)
    data = dataset(pd.DataFrame(probabilities), Target.of_labels(y))
    folds = make_folds(3, data, 0)
    scaling, after = calibrate(
        CrossValidation("", predicted=[overconfident[t] for _, t in folds]), data, folds
    )
    assert scaling.power == pytest.approx(0.5, abs=0.05)
    assert after.losses.mean() == pytest.approx(log_loss(data.target, probabilities), abs=0.005)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_scores_are_those_of_all_held_out_rows_together(n_classes):
    weight = np.random.default_rng(1).exponential(size=300)
    y = pd.qcut(Y, n_classes, labels=False) if n_classes else Y
    data = dataset(target=Target.of_labels(y) if n_classes else None, weight=weight)
    folds = make_folds(6, data, seed=0)
    estimator = LogisticRegression() if n_classes else Ridge()
    result = cross_validate({"line": estimator}, data, folds, inspect="line")["line"]
    rows = np.concatenate([fold.test for fold in folds])
    predicted = np.vstack(result.predicted)
    if n_classes == 0:
        references = {"r2": metrics.r2_score, "rmse": metrics.root_mean_squared_error}
    elif n_classes == 2:
        references = {"auc": metrics.roc_auc_score, "log_loss": metrics.log_loss}
        predicted = predicted[:, 1]
    else:
        references = {"log_loss": metrics.log_loss}
    for name, reference in references.items():
        expected = reference(y[rows], predicted, sample_weight=weight[rows])
        assert result.pooled_scores()[name] == pytest.approx(expected)
