import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error
from support.estimators import with_raw_probabilities
from support.samples import EACH_TASK, fitted, unfitted
from support.tables import sample_table

from committee.analysis import error_curve, margins, staged_margins


@pytest.mark.parametrize("sample", EACH_TASK, ids=str)
def test_curves_end_at_the_model_itself(sample):
    model, (X, y) = sample.model, sample.table(seed=1)
    weight = np.arange(len(y)) % 3
    last = error_curve(model, X, y, sample_weight=weight).iloc[-1]
    if sample.task == "regression":
        expected = root_mean_squared_error(y, model.predict(X), sample_weight=weight)
        assert last["rmse"] == pytest.approx(expected)
        with pytest.raises(ValueError, match="compare classes"):
            margins(model, X, y)
        return
    assert last["error"] == pytest.approx(1 - model.score(X, y, weight))
    result, is_right = margins(model, X, y), model.predict(X) == y
    assert is_right[result > 1e-9].all()
    assert not is_right[result < -1e-9].any()
    assert np.abs(result).max() <= 1
    np.testing.assert_allclose(list(staged_margins(model, X, y))[-1], result, atol=1e-12)


@pytest.mark.parametrize("name", ["forest", "adaboost", "boosting", "logitboost"])
def test_a_point_of_the_curve_is_a_smaller_ensemble(name):
    X, y = sample_table("multiclass", seed=1)
    # A smaller ensemble would have a calibration of its own.
    large = with_raw_probabilities(unfitted("multiclass", name)).fit(*sample_table("multiclass"))
    small = clone(large).set_params(n_estimators=5).fit(*sample_table("multiclass"))
    point = error_curve(large, X, y).loc[5]
    assert point["error"] == pytest.approx(1 - small.score(X, y))
    if name != "forest":  # scikit-learn clips a forest's zero probabilities at another floor.
        assert point["log_loss"] == pytest.approx(log_loss(y, small.predict_proba(X)))


def test_adaboost_margins_are_shares_of_the_vote():
    model, (X, y) = fitted("multiclass", "adaboost"), sample_table("multiclass", 30, seed=1)
    predicted = np.array([each.predict(X) for each in model])
    weights = model.estimator_weights_
    for row, result in enumerate(margins(model, X, y)):
        votes = {label: weights[predicted[:, row] == label].sum() for label in model.classes_}
        assert result == pytest.approx((votes.pop(y[row]) - max(votes.values())) / weights.sum())


def test_a_new_label_is_an_error_and_a_wrong_y_is_refused():
    model, (X, y) = fitted("binary", "forest"), sample_table("binary", seed=1)
    y[:100] = "yew"
    assert error_curve(model, X, y)["error"].iloc[-1] == pytest.approx(1 - model.score(X, y))
    assert margins(model, X, y)[:100].max() <= -0.5
    with pytest.raises(ValueError, match="labels such as"):
        error_curve(model, X, np.arange(len(y)) % 2)
    with pytest.raises(ValueError, match="200 rows and y has 199"):
        error_curve(model, X, y[1:])
    with pytest.raises(ValueError, match="2 column"):
        error_curve(fitted("regression", "forest"), X, np.ones((len(y), 2)))
