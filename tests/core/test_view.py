import numpy as np
import pytest
from every_model import MODELS, fitted
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from committee import RandomForestRegressor
from committee.analysis.parts import EnsembleView
from committee.core.rules import LINKS, WeightedSum
from committee.ensembles.stacking.combiner import FittedCombiner


@pytest.mark.parametrize("name", MODELS)
def test_parts_rebuild_the_prediction(name):
    model, X, _ = fitted(name)
    parts = EnsembleView.of(model)
    table = parts.table(X)
    predicted, outputs = parts.predict(table), list(parts.outputs(table))
    assert len(outputs) == len(set(parts.names)) == len(parts.weights) == len(parts)
    if parts.members_predict:
        assert {output.shape for output in outputs} == {predicted.shape}
    if isinstance(parts.rule, WeightedSum):
        raw = parts.rule.base + sum(parts.terms(table))
        np.testing.assert_allclose(LINKS[parts.rule.link](raw), predicted, atol=1e-12)
    if not isinstance(parts.rule, FittedCombiner):
        stages = list(parts.staged(table))
        assert len(stages) == parts.n_rounds
        np.testing.assert_allclose(stages[-1], predicted, atol=1e-12)
        if parts.is_mean:
            np.testing.assert_allclose(stages[0], outputs[0], atol=1e-12)


def test_only_fitted_models_of_ours_are_opened():
    with pytest.raises(TypeError, match="LinearRegression"):
        EnsembleView.of(LinearRegression())
    with pytest.raises(NotFittedError):
        EnsembleView.of(RandomForestRegressor())
