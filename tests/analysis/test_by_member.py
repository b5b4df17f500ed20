import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC, SVR
from support.estimators import output_on
from support.samples import EACH_STRUCTURE, fitted
from support.shapley_references import brute_force
from support.tables import sample_table

import committee
from committee.analysis import member_contributions, member_disagreement


@pytest.mark.parametrize("sample", EACH_STRUCTURE, ids=str)
def test_contributions_add_up_to_the_output(sample):
    model, (X, _) = sample.model, sample.table()
    result = member_contributions(model, X[:9])
    assert result.is_exact
    assert result.values.shape[:2] == result.data.shape[:2] == (9, len(model.estimators_))
    assert result.to_frame(3).index.tolist() == result.names
    np.testing.assert_allclose(result.outputs, output_on(result.scale, model, X[:9]), atol=1e-11)


def test_a_contribution_to_a_sum_is_the_members_own_term():
    forest = fitted("multiclass", "forest")
    X, _ = sample_table("multiclass")
    predicted = np.stack([tree.predict_proba(X) for tree in forest.estimators_], axis=1)
    np.testing.assert_allclose(member_contributions(forest, X).values, predicted / len(forest))
    boosted = fitted("binary", "adaboost")
    X, _ = sample_table("binary")
    signs = np.column_stack([np.where(m.predict(X) == "elm", 1, -1) for m in boosted.estimators_])
    result = member_contributions(boosted, X)
    np.testing.assert_allclose(result.values, signs * result.weights)
    assert result.output_names == ["elm"]


def test_contributions_of_a_stack_equal_brute_force():
    stack = fitted("binary", "passthrough")
    X, _ = sample_table("binary", numeric=True)
    usual = np.hstack(stack.out_of_fold_.answers).mean(axis=0)
    result = member_contributions(stack, X[:1])

    def coalition_value(present):
        features = stack.transform(X[:1])
        for absent in {0, 1, 2} - present:
            features.iloc[0, absent] = usual[absent]
        return stack.final_estimator_.predict_proba(features)[0]

    np.testing.assert_allclose(result.values[0], brute_force(coalition_value, 3), atol=1e-12)


def test_an_absent_member_that_gives_labels_gives_its_commonest():
    X, y = sample_table("multiclass", numeric=True)
    members = [("svm", SVC())]
    stack = committee.StackingClassifier(members, LogisticRegression(), stack_method="predict")
    result = member_contributions(stack.fit(X, y), X)
    commonest = np.bincount(stack.out_of_fold_.answers[0][:, 0].astype(int)).argmax()
    is_usual = stack.transform(X)[:, 0] == commonest
    np.testing.assert_array_equal(~result.values.any(axis=(1, 2)), is_usual)


@pytest.mark.parametrize("kind", ["median", "stack"])
def test_estimates_for_many_members_are_near_the_exact_values(kind, monkeypatch):
    X, y = sample_table("regression", numeric=True)
    members = [(f"near{k}", KNeighborsRegressor(k)) for k in range(1, 7)]
    model = {
        "median": committee.AdaBoostRegressor(n_estimators=8, random_state=0),
        "stack": committee.StackingRegressor([*members, ("line", LinearRegression())], SVR(), cv=2),
    }[kind].fit(X, y)
    exact = member_contributions(model, X[:8])
    monkeypatch.setattr(f"{type(model.rule_).__module__}._MAX_MEMBERS_FOR_EXACT_EFFECTS", 0)
    result = member_contributions(model, X[:8])
    assert (exact.is_exact, result.is_exact) == (True, False)
    np.testing.assert_allclose(result.outputs, model.predict(X[:8]), atol=1e-11)
    assert np.linalg.norm(result.values - exact.values) < 0.15 * np.linalg.norm(exact.values)
    np.testing.assert_array_equal(member_contributions(model, X[:8]).values, result.values)


@pytest.mark.parametrize("sample", EACH_STRUCTURE, ids=str)
def test_only_several_members_disagree(sample):
    model, (X, _) = sample.model, sample.table(50, seed=1)
    result = member_disagreement(model, X)
    assert result.shape == (len(X),)
    assert result.min() >= 0
    assert result.any() == (len(model.estimators_) > 1)


def test_disagreement_by_its_definition():
    X, y = sample_table("regression")
    trees = committee.ExtraTreesRegressor(5, max_depth=3, random_state=0).fit(X, y + 1e9)
    spread = np.std([tree.predict(X) for tree in trees.estimators_], axis=0)
    np.testing.assert_allclose(member_disagreement(trees, X), spread, atol=1e-6)
    bag = fitted("binary", "hard bagging")
    X, _ = sample_table("binary")
    dissent = np.mean([tree.predict(X) != bag.predict(X) for tree in bag.estimators_], axis=0)
    np.testing.assert_allclose(member_disagreement(bag, X), dissent)
    booster = fitted("regression", "boosting")
    X, _ = sample_table("regression")
    later = list(booster.staged_predict(X))[5:]  # These are the rounds from 6 to 12.
    np.testing.assert_allclose(member_disagreement(booster, X), np.std(later, axis=0), atol=1e-9)
