import numpy as np
import pytest
from every_model import MODELS, fitted, output_on, table
from shapley_references import brute_force
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC, SVR

import committee
from committee.analysis import member_contributions, member_disagreement


@pytest.mark.parametrize("name", MODELS)
def test_shares_add_up_to_the_output(name):
    model, X, _ = fitted(name)
    found = member_contributions(model, X[:9])
    assert found.is_exact
    assert found.values.shape[:2] == found.data.shape[:2] == (9, len(model.estimators_))
    assert found.to_frame(3).index.tolist() == found.names
    np.testing.assert_allclose(found.outputs, output_on(found.scale, model, X[:9]), atol=1e-11)


def test_a_share_of_a_sum_is_the_members_own_term():
    forest, X, _ = fitted("forest")
    said = np.stack([tree.predict_proba(X) for tree in forest.estimators_], axis=1)
    np.testing.assert_allclose(member_contributions(forest, X).values, said / 5)
    boosted, X, _ = fitted("adaboost")
    signs = np.column_stack([np.where(m.predict(X) == "elm", 1, -1) for m in boosted.estimators_])
    found = member_contributions(boosted, X)
    np.testing.assert_allclose(found.values, signs * found.weights)
    assert found.output_names == ["elm"]


def test_shares_of_a_stack_equal_brute_force():
    stack, X, _ = fitted("passthrough")
    usual, found = (
        np.hstack(stack.out_of_fold_.answers).mean(axis=0),
        member_contributions(stack, X[:1]),
    )

    def worth(present):
        features = stack.transform(X[:1])
        for absent in {0, 1, 2} - present:
            features.iloc[0, absent] = usual[absent]
        return stack.final_estimator_.predict_proba(features)[0]

    np.testing.assert_allclose(found.values[0], brute_force(worth, 3), atol=1e-12)


def test_an_absent_member_that_gives_labels_gives_its_commonest():
    X, y = table(200, 3, messy=False)
    members = [("svm", SVC())]
    stack = committee.StackingClassifier(members, LogisticRegression(), stack_method="predict")
    found = member_contributions(stack.fit(X, y), X)
    commonest = np.bincount(stack.out_of_fold_.answers[0][:, 0].astype(int)).argmax()
    is_usual = stack.transform(X)[:, 0] == commonest
    np.testing.assert_array_equal(~found.values.any(axis=(1, 2)), is_usual)


@pytest.mark.parametrize("kind", ["median", "stack"])
def test_estimates_for_many_members_are_near_the_exact_values(kind, monkeypatch):
    X, y = table(200, 0, messy=False)
    members = [(f"near{k}", KNeighborsRegressor(k)) for k in range(1, 7)]
    model = {
        "median": committee.AdaBoostRegressor(n_estimators=8, random_state=0),
        "stack": committee.StackingRegressor([*members, ("line", LinearRegression())], SVR(), cv=2),
    }[kind].fit(X, y)
    exact = member_contributions(model, X[:8])
    monkeypatch.setattr(f"{type(model.rule_).__module__}._MAX_MEMBERS_FOR_EXACT_EFFECTS", 0)
    found = member_contributions(model, X[:8])
    assert (exact.is_exact, found.is_exact) == (True, False)
    np.testing.assert_allclose(found.outputs, model.predict(X[:8]), atol=1e-11)
    assert np.linalg.norm(found.values - exact.values) < 0.15 * np.linalg.norm(exact.values)
    np.testing.assert_array_equal(member_contributions(model, X[:8]).values, found.values)


@pytest.mark.parametrize("name", MODELS)
def test_only_several_members_disagree(name):
    model, (X, _) = fitted(name)[0], table(50, *MODELS[name][1:], seed=1)
    found = member_disagreement(model, X)
    assert found.shape == (len(X),)
    assert found.min() >= 0
    assert found.any() == (len(model.estimators_) > 1)


def test_disagreement_by_its_definition():
    X, y = table(200, 0)
    trees = committee.ExtraTreesRegressor(5, max_depth=3, random_state=0).fit(X, y + 1e9)
    spread = np.std([tree.predict(X) for tree in trees.estimators_], axis=0)
    np.testing.assert_allclose(member_disagreement(trees, X), spread, atol=1e-6)
    bag, X, _ = fitted("hard bag")
    dissent = np.mean([tree.predict(X) != bag.predict(X) for tree in bag.estimators_], axis=0)
    np.testing.assert_allclose(member_disagreement(bag, X), dissent)
    booster, X, _ = fitted("gradient")
    later = list(booster.staged_predict(X))[2:]
    np.testing.assert_allclose(member_disagreement(booster, X), np.std(later, axis=0), atol=1e-9)
