import numpy as np
import pytest
from sklearn.model_selection import KFold, cross_val_predict
from support.samples import EACH_STRUCTURE, fitted, unfitted
from support.tables import sample_table

import committee
from committee.analysis import conformal
from committee.analysis.conformal_prediction import HeldOutErrors
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.weights import check_weights


def coverage(calibrated, X, y, level):
    if not hasattr(calibrated.model, "classes_"):
        lower, upper = calibrated.intervals(X, level).T
        return np.mean((lower <= y) & (y <= upper))
    return calibrated.sets(X, level)[calibrated.model.classes_ == y[:, None]].mean()


def errors_of(residuals, weight=None):
    table = Table.unshared(np.zeros((len(residuals), 1)))
    tested = Dataset(table, Target.of_numbers(residuals), check_weights(weight, len(residuals)))
    return HeldOutErrors.of(tested, np.zeros((len(residuals), 1)), np.arange(len(residuals)))


@pytest.mark.parametrize("sample", EACH_STRUCTURE, ids=str)
def test_every_model_covers_new_rows(sample):
    """Calibrated on 200 rows, coverage has a standard deviation of 0.03."""
    model, (X, y) = sample.model, sample.table()
    new = sample.table(1500, seed=1)
    assert coverage(conformal(model, X, y, cv=3), *new, 0.8) > 0.72


@pytest.mark.parametrize(
    ("model", "task", "source"),
    [
        (committee.RandomForestRegressor(random_state=0), "regression", "out of bag"),
        (committee.RandomForestClassifier(random_state=0), "multiclass", "out of bag"),
        (committee.GradientBoostingClassifier(n_estimators=20), "binary", "out of fold"),
        (committee.RandomForestRegressor(10, random_state=0), "regression", "out of fold"),
        # A combiner that memorises its rows must not be scored on them.
        (
            unfitted("regression", "stack of trees").set_params(
                final_estimator=committee.DecisionTreeRegressor()
            ),
            "regression",
            "out of fold",
        ),
    ],
)
def test_coverage_is_the_level(model, task, source):
    X, y = sample_table(task, 2000)
    calibrated = conformal(model.fit(X, y), X, y)
    assert calibrated.source == source
    for level in (0.7, 0.9):
        noise = 4 * np.sqrt(level * (1 - level) * (1 / 2000 + 1 / 4000))  # Four standard errors.
        assert coverage(calibrated, *sample_table(task, 4000, seed=1), level) == pytest.approx(
            level, abs=noise
        )
        assert calibrated.errors.coverage(level) == pytest.approx(level, abs=0.02)


def test_errors_are_those_of_the_bags_and_folds():
    X, y = sample_table("regression", 150)
    forest = committee.RandomForestRegressor(oob_score=True, random_state=0).fit(X, y)
    np.testing.assert_allclose(
        conformal(forest, X, y).errors.errors[:, 0], abs(y - forest.oob_prediction_)
    )
    booster = committee.GradientBoostingRegressor(n_estimators=5).fit(X, y)
    expected = abs(y - cross_val_predict(booster, X, y, cv=KFold(3)))
    np.testing.assert_allclose(conformal(booster, X, y, cv=KFold(3)).errors.errors[:, 0], expected)


def test_bags_that_split_groups_are_not_used():
    rng = np.random.default_rng(0)
    groups = np.arange(300) % 30
    X = rng.normal(size=(30, 4))[groups] + rng.normal(scale=1e-3, size=(300, 4))
    y = rng.normal(size=30)[groups]
    forest = committee.RandomForestRegressor(random_state=0)
    leaking = conformal(forest.fit(X, y), X, y)
    by_folds = conformal(forest, X, y, groups=groups)
    by_bags = conformal(forest.fit(X, y, groups=groups), X, y)
    assert (by_folds.source, by_bags.source) == ("out of fold", "out of bag")
    assert min(by_folds.errors.limit(0.9), by_bags.errors.limit(0.9)) > 5 * leaking.errors.limit(
        0.9
    )


def test_the_limit_is_the_textbook_order_statistic():
    for n_rows, level, rank in [(9, 0.9, 9), (19, 0.9, 18), (20, 0.9, 19), (99, 0.5, 50)]:
        assert errors_of(np.arange(n_rows, 0.0, -1)).limit(level) == rank
    with pytest.raises(ValueError, match="needs 9 held-out rows"):
        errors_of(np.arange(8.0)).limit(0.9)
    with pytest.raises(ValueError, match="level must be"):
        errors_of(np.arange(8.0)).limit(90)
    assert np.isnan(errors_of(np.arange(9.0)).coverage(0.9))
    assert errors_of(np.arange(1.0, 41), np.arange(40) < 19).limit(0.9) == 18
    assert errors_of(np.repeat([1.0, 2.0], 50), np.repeat([9, 1], 50)).limit(0.8) == 1


def test_bounds_several_targets_and_saving(tmp_path):
    X, y = sample_table("regression")
    y = np.c_[np.abs(y), y]
    forest = committee.RandomForestRegressor(random_state=0).fit(X, y)
    committee.save(conformal(forest, X, y), tmp_path / "model")
    calibrated = committee.load(tmp_path / "model")
    ends = calibrated.intervals(X)
    assert ends.shape == (200, 2, 2)
    assert ends[:, 0].min() == 0 > ends[:, 1].min()
    free = calibrated.intervals(X, lowest=-np.inf)
    np.testing.assert_allclose(free.mean(axis=2), forest.predict(X))
    np.testing.assert_array_equal(calibrated.intervals(X, lowest=-1, highest=2), free.clip(-1, 2))
    with pytest.raises(ValueError, match="must not exceed"):
        calibrated.intervals(X, lowest=3, highest=2)
    with pytest.raises(ValueError, match="Sets are for classes"):
        calibrated.sets(X)


def test_new_rows_and_empty_sets():
    model = fitted("multiclass", "stack with svm")
    X, y = sample_table("multiclass", numeric=True)
    with pytest.raises(ValueError, match="needs new rows"):
        conformal(model, X, y, cv="prefit")
    calibrated = conformal(
        model, *sample_table("multiclass", 300, numeric=True, seed=2), cv="prefit"
    )
    assert not calibrated.sets(X, 0.3).any(axis=1).all()
    filled = calibrated.sets(X, 0.3, allow_empty=False)
    np.testing.assert_array_equal(filled, model.classes_ == model.predict(X)[:, None])


def test_the_automatic_committee_is_explained_and_calibrated_without_a_new_fit(monkeypatch):
    X, y = sample_table("regression", 300)
    recipe = {"stages": {"boosting": 2, "gaussian kernel": 1}}
    model = committee.CommitteeRegressor(recipe=recipe).fit(X, y)
    monkeypatch.setattr(committee.CommitteeRegressor, "fit", None)
    assert coverage(
        conformal(model, X, y), *sample_table("regression", 2000, seed=1), 0.8
    ) == pytest.approx(0.8, abs=0.06)
    for explain in (
        committee.analysis.member_contributions,
        committee.analysis.feature_contributions,
    ):
        # The kernel works in float32, whose rounding varies with the size of the batch.
        np.testing.assert_allclose(explain(model, X[:3]).outputs, model.predict(X[:3]), atol=3e-4)
