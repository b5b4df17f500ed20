import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from support.samples import EACH_TASK

from committee import VotingClassifier, VotingRegressor
from committee.analysis import majority_vote_curve, majority_vote_error


class Copier(BaseEstimator):
    def __init__(self, column):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return X[:, self.column]


class LabelCopier(ClassifierMixin, Copier):
    pass


class ValueCopier(RegressorMixin, Copier):
    pass


@pytest.mark.parametrize(
    ("n_members", "error", "expected"), [(5, 0.1, 0.00856), (1, 0.3, 0.3), (2, 0.1, 0.19)]
)
def test_textbook_values(n_members, error, expected):
    assert majority_vote_error(n_members, error) == pytest.approx(expected)


@pytest.mark.parametrize("arguments", [(0, 0.1), (2.5, 0.1), (5, 10)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match="must be"):
        majority_vote_error(*arguments)


@pytest.mark.parametrize("columns", [range(6), [0] * 6])
@pytest.mark.parametrize("is_classification", [True, False])
def test_independent_members_reach_the_bound_and_copies_gain_nothing(columns, is_classification):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(40_000, 1))
    X = (
        y ^ (rng.random((len(y), 6)) < 0.3)
        if is_classification
        else y + rng.normal(size=(len(y), 6))
    )
    vote, member = (
        (VotingClassifier, LabelCopier) if is_classification else (VotingRegressor, ValueCopier)
    )
    model = vote([(str(n), member(column)) for n, column in enumerate(columns)]).fit(X, y[:, 0])
    curve = majority_vote_curve(model, X, y[:, 0])
    expected = curve["independent" if any(columns) else "member"]
    np.testing.assert_allclose(curve["actual"], expected, atol=0.01)
    np.testing.assert_allclose(curve["member"], 0.3 if is_classification else 1, atol=0.01)


@pytest.mark.parametrize("sample", EACH_TASK, ids=str)
def test_one_member_is_its_own_majority(sample):
    curve = majority_vote_curve(sample.model, *sample.table(seed=1))
    np.testing.assert_allclose(curve.iloc[0], curve["member"].iloc[0])
    assert curve.notna().all(axis=None)
