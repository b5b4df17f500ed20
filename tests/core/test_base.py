import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from storage.snapshot import OURS, recorded

from committee import RandomForestRegressor, StackingClassifier
from committee.core.base import Classifier, Ensemble, Model, fitted_attribute_names
from committee.core.rules.weighted_sum import mean_rule
from committee.data import table as table_module
from committee.data.encoding import encode
from committee.learners.external.members import EstimatorMembers

X = pd.DataFrame({"soil": ["clay", "sand", "sand"] * 4, "area": np.arange(12)})
Y = np.array(["ash", "oak", "oak"] * 4)


class Prior(Classifier, Ensemble):
    """A minimal estimator of ours, which reads the numbers and learns a prior."""

    __module__ = "committee.tests"

    def __init__(self, class_weight=None, warm_start=False, fails=False):
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.fails = fails

    def fit(self, X, y, sample_weight=None):
        data = self._start_fit(X, y, sample_weight)
        table, target, weight = data.table, data.target, data.weight
        if self.fails:
            raise RuntimeError("failed")
        member = DummyClassifier().fit(table.numbers, target.as_y(), weight)
        self.members_ = EstimatorMembers.of([member], table, target)
        self.rule_ = mean_rule(np.ones(1), target)
        return self


def test_fit_records_columns_and_classes_and_weighs_classes():
    model = Prior(class_weight={"ash": 6}).fit(X, Y)
    assert model.feature_names_in_.tolist() == ["soil", "area"]
    assert_allclose(model.predict_proba(X[:1]), [[0.75, 0.25]])
    assert model.predict(X[:1]).tolist() == ["ash"]
    assert not hasattr(model.fit(X.to_numpy(), Y), "feature_names_in_")


def test_old_members_do_not_outlive_a_failed_fit():
    model = Prior().fit(X, Y).set_params(fails=True)
    with pytest.raises(RuntimeError, match="failed"):
        model.fit(X[["area"]], Y)
    with pytest.raises(NotFittedError):
        model.predict(X[["area"]])


def test_a_warm_start_keeps_its_category_codes_and_classes():
    model = Prior(warm_start=True).fit(X, Y)
    assert model.fit(X.assign(soil="sand"), Y).schema_.levels[0] == ("clay", "sand")
    with pytest.raises(ValueError, match="warm_start needs the classes"):
        model.fit(X, np.where(Y == "oak", "elm", Y))


def test_nested_members_share_one_encoding(monkeypatch):
    encoded = []
    monkeypatch.setattr(
        table_module, "encode", lambda schema, X: encoded.append(X) or encode(schema, X)
    )
    inner = StackingClassifier([("a", Prior())])
    StackingClassifier([("a", Prior()), ("inner", inner)]).fit(X, Y)
    assert sum(isinstance(each, pd.DataFrame) for each in encoded) == 1


def test_a_fit_keeps_the_attributes_of_a_subclass():
    class Centred(RandomForestRegressor):
        mean_: float

        def fit(self, X, y):
            self.mean_ = y.mean()
            return super().fit(X, y - self.mean_)

    y = np.arange(30.0)
    model = Centred(30, oob_score=True, random_state=0).fit(pd.DataFrame({"x": y}), y)
    assert model.mean_ == 14.5

    model.set_params(oob_score=False).fit(y[:, None], 2 * y)

    assert model.mean_ == 29
    assert not hasattr(model, "oob_score_")
    assert not hasattr(model, "feature_names_in_")


def test_every_stored_attribute_is_declared_so_that_a_new_fit_forgets_it():
    for tag, stored in recorded().items():
        if issubclass(cls := OURS[tag].resolve(), Model):
            assert stored.fitted <= fitted_attribute_names(cls), tag
