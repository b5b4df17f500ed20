"""Members that need care: subclasses of our trees, and XGBoost."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import GridSearchCV

import committee
from committee import (
    AdaBoostClassifier,
    BaggingClassifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    LogitBoostClassifier,
    RandomForestRegressor,
    StackingClassifier,
    VotingClassifier,
    VotingRegressor,
)
from committee.analysis import error_curve


class MarkedClassifier(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        self.is_marked_ = True
        return self


class MarkedRegressor(DecisionTreeRegressor):
    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        self.is_marked_ = True
        return self


@pytest.mark.parametrize(
    "model",
    [
        BaggingClassifier(MarkedClassifier(), 3),
        AdaBoostClassifier(MarkedClassifier(max_depth=1), 3),
        LogitBoostClassifier(MarkedRegressor(max_depth=1), 3),
        VotingClassifier([("tree", MarkedClassifier())]),
        StackingClassifier([("tree", MarkedClassifier())]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_subclass_of_our_tree_is_fitted_by_its_own_fit(model):
    X, y = load_wine(return_X_y=True)
    assert model.fit(X, y).score(X, y) > 0.85
    assert all(member.is_marked_ for member in model.estimators_)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("family", ["bagging", "adaboost", "stacking"])
def test_xgboost_learns_from_rows_that_lack_a_class(family, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    X, codes = load_wine(return_X_y=True)
    y = np.array(["ash", "elm", "oak"])[codes]
    y[0] = "box"  # It sorts into the middle, so the codes of the others have a hole without it.
    member = xgboost.XGBClassifier(n_estimators=3, n_jobs=1)
    model = {
        "bagging": BaggingClassifier(member, 6, random_state=0),
        "adaboost": AdaBoostClassifier(member, 3, resample=True, random_state=0),
        "stacking": StackingClassifier([("xgboost", member)], random_state=0),
    }[family].fit(X, y)
    assert model.score(X, y) > 0.95
    committee.save(model, tmp_path / "model")
    trusted = ["xgboost.sklearn.XGBClassifier", "xgboost.core.Booster"]
    loaded = committee.load(tmp_path / "model", trusted=trusted)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_xgboost_in_a_search_takes_any_labels():
    xgboost = pytest.importorskip("xgboost")
    X, codes = load_wine(return_X_y=True)
    y = np.array(["ash", "elm", "oak"])[codes]
    search = GridSearchCV(xgboost.XGBClassifier(n_jobs=1), {"n_estimators": [3]}, cv=2)
    assert VotingClassifier([("search", search)]).fit(X, y).score(X, y) > 0.95


class LogTargetForest(RandomForestRegressor):
    def fit(self, X, y):
        return super().fit(X, np.log(y))

    def predict(self, X):
        return np.exp(super().predict(X))


def test_analysis_never_looks_past_the_predict_of_a_subclass():
    X, y = load_diabetes(return_X_y=True)
    with pytest.raises(TypeError, match="LogTargetForest has its own predict"):
        error_curve(LogTargetForest(5).fit(X, y), X, y)
    vote = VotingRegressor([("forest", LogTargetForest(5))]).fit(X, y)
    expected = np.abs(vote.estimators_[0].predict(X) - y).mean()
    assert error_curve(vote, X, y)["mae"].iloc[-1] == pytest.approx(expected)
