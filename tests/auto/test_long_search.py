"""What a search does with the budget that its portfolio leaves: repeated folds, and variants."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support.tables import sample_table

import committee
from committee import CommitteeClassifier, CommitteeRegressor
from committee.auto import estimators, schedule
from committee.auto.candidate import TableShape
from committee.auto.portfolio import make_candidates, portfolio
from committee.auto.recipe import Recipe
from committee.auto.variants import VariantFactory

SHAPE = TableShape(n_rows=5000, n_columns=10, values_per_row=10, n_levels=0, n_classes=2)


def test_more_budget_buys_shuffles_and_variants_and_the_recipe_replays(monkeypatch, tmp_path):
    def two_candidates(make):
        return [each for each in make_candidates(make) if each.name in ("boosting", "neighbours")]

    def fit_within(seconds):
        monkeypatch.setattr(estimators, "default_seconds", lambda shape, first: seconds)
        return CommitteeRegressor().fit(X, y)

    monkeypatch.setattr(estimators, "make_candidates", two_candidates)
    monkeypatch.setattr(schedule, "_VARIANT_ROWS", (0, 1))
    X, y = sample_table("regression", 320)
    short = fit_within(0.15).recipe_
    model = fit_within(1)
    recipe = json.loads(json.dumps(model.recipe_, sort_keys=True))
    assert sum(recipe["stages"].values()) > sum(short["stages"].values())
    assert recipe["shuffles"]
    assert any("#" in name for name in recipe["stages"])
    replayed = CommitteeRegressor(recipe=recipe, random_state=5, n_jobs=1).fit(X, y)
    committee.save(model, tmp_path / "model")
    for other in (replayed, committee.load(tmp_path / "model")):
        assert_array_equal(other.predict(X), model.predict(X))


def test_a_repeated_member_is_the_mean_of_its_shuffles():
    X, y = sample_table("regression", 100, numeric=True)
    recipe = {"stages": {"neighbours": 1}, "n_folds": 3}
    singles = [CommitteeRegressor(recipe=recipe | {"seed": seed}).fit(X, y) for seed in (7, 8, 9)]
    model = CommitteeRegressor(recipe=recipe | {"seed": 7, "shuffles": {"neighbours": 3}}).fit(X, y)
    for read in (lambda m: m.out_of_fold_.answers[0], lambda m: m.estimators_[0].predict(X)):
        assert_allclose(read(model), np.mean([read(each) for each in singles], axis=0), atol=1e-5)


def test_every_shuffle_keeps_groups_whole():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    X, y = rng.normal(size=(60, 4))[groups], rng.normal(size=60)[groups]
    X += rng.normal(scale=1e-4, size=X.shape)
    recipe = {"stages": {"extra trees": 1}, "shuffles": {"extra trees": 3}, "n_folds": 3}
    model = CommitteeRegressor(recipe=recipe).fit(X, y, groups=groups)
    assert model.leaderboard_["rmse"].min() > 0.85 * y.std()


def test_a_variant_follows_from_its_seed_and_numbers():
    def settings(seed, *numbers):
        candidates = make_candidates(VariantFactory(SHAPE, False, seed, numbers))
        return [repr(each.estimator) for each in candidates]

    assert settings(0, 1) == settings(0, 1)
    assert len({settings(0, 1)[0], settings(0, 2)[0], settings(1, 1)[0], settings(0, 1, 2)[0]}) == 4


def test_a_variant_keeps_the_loss_and_the_constraints():
    X, y = sample_table("regression", 60)
    recipe = {"stages": {"boosting #3.12": 1}}
    model = CommitteeRegressor(metric="quantile", monotonic_cst={"a": 1}, recipe=recipe, cv=2)
    template = clone(model.fit(X, y).stack_.named_estimators["boosting #3.12"])
    assert (template.loss, template.monotonic_cst) == ("quantile", {"a": 1})


def test_a_shorter_budget_has_fewer_folds():
    first = portfolio(SHAPE)[0]
    n_folds = [Recipe.within(seconds, SHAPE, first, 0).n_folds for seconds in (0.1, 2, 100)]
    assert n_folds == [1, 4, 8]


@pytest.mark.parametrize(
    ("recipe", "cv", "message"),
    [
        ({"stages": {"magic #1": 1}}, None, "names 'magic #1'"),
        ({"stages": {"boosting #0": 1}}, None, "names 'boosting #0'"),
        ({"stages": {"boosting": 1}, "shuffles": {"linear": 2}}, None, "members that have stages"),
        ({"stages": {"boosting": 1}, "shuffles": {"boosting": 0}}, None, "shuffles of 'boosting'"),
        ({"stages": {"boosting": 1}, "shuffles": {"boosting": 2}}, 3, "cannot be shuffled"),
    ],
)
def test_a_bad_recipe_is_named(recipe, cv, message):
    with pytest.raises(ValueError, match=message):
        CommitteeClassifier(recipe=recipe, cv=cv).fit(*sample_table("binary", 40))
