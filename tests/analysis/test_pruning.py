import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from support.samples import EACH_TASK, fitted, unfitted
from support.tables import sample_table

from committee import RandomForestRegressor, VotingRegressor, load, save
from committee.analysis import error_curve, member_importance, prune
from committee.analysis.arguments import read_arguments
from committee.core.metrics import LOSSES, choose_loss
from committee.core.view import EnsembleView


def loss_of(model, X, y):
    view, data = read_arguments(model, X, y)
    loss = LOSSES[choose_loss(None, view.task, view.has_probabilities)]
    return loss(data.target, view.predict(data.table))


@pytest.mark.parametrize("sample", [each for each in EACH_TASK if each.name != "tree"], ids=str)
def test_importance_is_the_loss_of_the_model_without_the_member(sample):
    model, (X, y) = sample.model, sample.table(seed=1)
    result = member_importance(model, X, y)
    everyone = range(len(result))
    others = ([each for each in everyone if each != index] for index in everyone)
    expected = [loss_of(EnsembleView.of(model).with_rounds(rest), X, y) for rest in others]
    np.testing.assert_allclose(result["without"], expected)
    np.testing.assert_allclose(result["without"] - result["importance"], loss_of(model, X, y))


@pytest.mark.parametrize("name", ["vote", "stack"])
@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_leaving_out_equals_fitting_without(task, name):
    model, (X, y) = fitted(task, name), sample_table(task, seed=1)
    refitted = clone(model).set_params(forest="drop").fit(*sample_table(task))
    result = member_importance(model, X, y).loc["forest"]
    assert result["without"] == pytest.approx(loss_of(refitted, X, y))
    assert result["alone"] == pytest.approx(loss_of(model.named_estimators_["forest"], X, y))


def test_an_only_member_cannot_be_left_out():
    assert (
        member_importance(fitted("binary", "tree"), *sample_table("binary", seed=1))["without"]
        .isna()
        .all()
    )


@pytest.mark.parametrize("sample", EACH_TASK, ids=str)
def test_pruning_keeps_its_tolerance_and_the_original(sample):
    model, (X, y) = sample.model, sample.table(seed=1)
    before = loss_of(model, X, y)
    pruned = pickle.loads(pickle.dumps(prune(model, X, y, 0.05)))
    assert loss_of(pruned, X, y) <= 1.05 * before + 1e-12
    assert loss_of(model, X, y) == before
    smallest = prune(model, X, y, 1e6)
    assert len(error_curve(smallest, X, y)) == 1
    assert len(smallest.predict(X)) == len(y)


def test_a_pruned_forest_is_whole_and_good_on_new_rows(tmp_path):
    forest = RandomForestRegressor(60, oob_score=True, keep_targets=True, warm_start=True)
    forest.set_params(random_state=0).fit(*sample_table("regression"))
    forest.set_params(n_estimators=120).fit(*sample_table("regression"))
    save(prune(forest, *sample_table("regression", 1000, seed=1)), tmp_path / "model")
    pruned, (X, y) = load(tmp_path / "model"), sample_table("regression", 3000, seed=2)
    assert len(pruned) == pruned.n_estimators <= 60
    assert loss_of(pruned, X, y) < 1.03 * loss_of(forest, X, y)
    assert not hasattr(pruned, "oob_score_")
    drawn = dict(zip(forest.members_.seeds, forest.estimators_samples_, strict=True))
    for seed, sample in zip(pruned.members_.seeds, pruned.estimators_samples_, strict=True):
        np.testing.assert_array_equal(sample, drawn[seed])
    before, after = (
        np.corrcoef(each.predict_quantiles(X, [0.5])[:, 0], y)[0, 1] for each in (forest, pruned)
    )
    assert before > 0.8
    assert after > before - 0.03


def test_pruning_drops_harmful_and_weightless_members_by_name():
    line = unfitted("regression", "vote").named_estimators["linear"]
    members = [("weightless", DummyRegressor()), ("mean", DummyRegressor()), ("linear", line)]
    vote = VotingRegressor(members, weights=[0, 1, 1]).fit(*sample_table("regression"))
    pruned = prune(vote, *sample_table("regression", seed=1))
    assert [pruned.named_estimators_[name] for name in ("weightless", "mean")] == ["drop", "drop"]
    assert pruned.weights_.tolist() == [1]


def test_a_stack_that_reads_the_columns_asks_for_its_training_table():
    (X_train, y_train), (X, y) = sample_table("binary"), sample_table("binary", seed=1)
    stack = unfitted("binary", "stack").set_params(passthrough=True).fit(X_train, y_train)
    with pytest.raises(ValueError, match="X_train"):
        prune(stack, X, y)
    pruned = prune(stack, X, y, 0.1, X_train=X_train)
    assert len(pruned.estimators_) < 3
    assert loss_of(pruned, X, y) <= 1.1 * loss_of(stack, X, y)


@pytest.mark.parametrize("name", ["forest", "stack"])
def test_pruning_on_the_training_rows_warns(name):
    with pytest.warns(UserWarning, match="held-out"):
        prune(fitted("binary", name), *sample_table("binary"))
