import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from support.samples import EACH_STRUCTURE

from committee import RandomForestRegressor
from committee.core.view import EnsembleView


@pytest.mark.parametrize("sample", EACH_STRUCTURE, ids=str)
def test_members_and_rule_rebuild_the_prediction(sample):
    model, (X, _) = sample.model, sample.table()
    view = EnsembleView.of(model)
    table, rule = view.read(X), view.rule
    predicted, outputs = view.predict(table), list(view.outputs(table))
    assert len(outputs) == len(set(view.member_names())) == len(rule.member_weights())
    if rule.members_predict:
        assert {output.shape for output in outputs} == {predicted.shape}
    if (linear := rule.as_weighted_sum()) is not None:
        raw = np.tile(linear.base, (table.n_rows, 1))
        for output, weight, start in zip(outputs, linear.weights, linear.starts, strict=True):
            raw[:, start : start + output.shape[1]] += weight * output
        np.testing.assert_allclose(linear.apply_link(raw), predicted, atol=1e-12)
    if not rule.needs_training_table:
        stages = list(view.staged(table))
        assert len(stages) == view.n_rounds
        np.testing.assert_allclose(stages[-1], predicted, atol=1e-12)
        if rule.is_mean:
            np.testing.assert_allclose(stages[0], outputs[0], atol=1e-12)


def test_only_fitted_models_of_ours_can_be_viewed():
    with pytest.raises(TypeError, match="LinearRegression"):
        EnsembleView.of(LinearRegression())
    with pytest.raises(NotFittedError):
        EnsembleView.of(RandomForestRegressor())
