"""On new rows, a stack, a learned vote or a committee is never clearly worse than its members."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from committee import (
    CommitteeClassifier,
    CommitteeRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
    analysis,
)

N = 1200  # These rows are for training, and the later ones for testing.
DAY = np.arange(N + 2000)
SPLITS = {
    "shuffled": {},
    "grouped": {},
    "blocks": {"cv": KFold(5)},
    "holdout": {"cv": 0.3},
    "forward": {"cv": TimeSeriesSplit()},
    "latest": {"cv": [(DAY[:950], DAY[950:N])]},
}
TABLES = ["plain", "late shift", "early shift", "steps", "drift", "weights", "extremes"]
REGRESSORS = [
    ("line", LinearRegression()),
    ("tree", DecisionTreeRegressor(min_samples_leaf=10)),
    ("useless", DummyRegressor()),
]
CLASSIFIERS = [
    ("line", LogisticRegression(C=100)),
    ("tree", DecisionTreeClassifier(min_samples_leaf=40)),
    ("useless", DummyClassifier()),
]


def make_table(name, classifies, seed=0):
    """X, y and weights. "extremes" has heavy tails and a wild target, or else a rare class."""
    rng = np.random.default_rng(seed)
    level = 1.0 * {
        "late shift": DAY >= 1000,
        "early shift": DAY >= 450,
        "steps": DAY.clip(max=N - 1) // 200 / 5,
        "drift": DAY.clip(max=N) / N,
    }.get(name, np.zeros(len(DAY)))
    X = np.column_stack([rng.normal(size=(len(DAY), 3)), level])
    weight = 1e3 * rng.lognormal(size=N) if name == "weights" else None
    if classifies:
        odds = 3 * X[:, 0] + 5 * (level - level[-1]) - (7 if name == "extremes" else 0)
        return X, (odds + rng.logistic(size=len(DAY)) > 0).astype(int), weight
    noise = rng.standard_t(3 if name == "extremes" else 100, len(DAY))
    y = X[:, 0] + 10 * level + 0.3 * noise
    if name == "extremes":
        y[300] = 300
    return X, y, weight


def loss_of(model, X, y, metric):
    if metric == "log_loss":
        return log_loss(y, model.predict_proba(X).clip(1e-6, 1 - 1e-6), labels=[0, 1])
    errors = np.abs(model.predict(X) - y)
    return np.sqrt(np.mean(errors**2)) if metric == "rmse" else errors.mean()


def loss_over_best_member(model, table, metric, seed=0, **fit_params):
    X, y, weight = make_table(table, metric in ("log_loss", "error"), seed)
    model.fit(X[:N], y[:N], weight, **fit_params)
    best = min(loss_of(member, X[N:], y[N:], metric) for member in model.estimators_)
    return loss_of(model, X[N:], y[N:], metric) / best


BLENDS = {
    "stack rmse": lambda: StackingRegressor(REGRESSORS, refit=True),
    "stack mae": lambda: StackingRegressor(REGRESSORS, loss="absolute_error", refit=True),
    "stack log_loss": lambda: StackingClassifier(CLASSIFIERS, refit=True),
    "vote rmse": lambda: VotingRegressor(REGRESSORS, weights="learn"),
    "vote log_loss": lambda: VotingClassifier(CLASSIFIERS, voting="soft", weights="learn"),
    "vote error": lambda: VotingClassifier(CLASSIFIERS, weights="learn"),
}


def blend_ratio(blend, split, table, seed=0):
    model = BLENDS[blend]().set_params(n_jobs=1, **SPLITS[split])
    groups = DAY[:N] // 200 if split == "grouped" else None
    return loss_over_best_member(model, table, blend.split()[1], seed, groups=groups)


def committee_ratio(metric, split, table, seed=0):
    kind = CommitteeClassifier if metric == "log_loss" else CommitteeRegressor
    model = kind(metric=metric, cv=4, recipe={"stages": {"shallow boosting": 3, "linear": 3}})
    fit_params = {"forward": {"times": DAY[:N]}, "grouped": {"groups": DAY[:N] // 200}}
    return loss_over_best_member(model, table, metric, seed, **fit_params.get(split, {}))


@pytest.mark.parametrize("blend", BLENDS)
@pytest.mark.parametrize("split", SPLITS)
def test_stacks_and_votes_keep_up_with_their_best_member(blend, split):
    # One split tests a quarter as many rows as five folds do, so chance has a larger part.
    limit = 1.2 if split in ("holdout", "latest") else 1.06
    tables = TABLES if split == "forward" else ["late shift", "weights", "extremes"]
    if split == "latest" and blend.endswith("log_loss"):
        tables.remove("late shift")  # The useless member is truly the best on that one split.
    ratios = {table: blend_ratio(blend, split, table) for table in tables}
    if split == "forward":
        # A wild target spoils a line on the few rows of an early fold far more than on all rows.
        assert ratios.pop("extremes") < 1.15
    assert max(ratios.values()) < limit, ratios


@pytest.mark.parametrize("metric", ["rmse", "mae", "log_loss"])
@pytest.mark.parametrize(
    ("split", "table"),
    [("forward", "late shift"), ("forward", "drift"), ("grouped", "late shift"), ("", "extremes")],
)
def test_a_committee_keeps_up_with_its_best_member(metric, split, table):
    assert committee_ratio(metric, split, table) < 1.06


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "roc_auc"])
@pytest.mark.parametrize("split", ["shuffled", "forward"])
def test_a_committee_keeps_up_under_a_metric_that_is_no_loss(metric, split):
    # Shuffled folds aim at the classes' shares in all training rows, which a shift would change.
    X, y, _ = make_table("late shift" if split == "forward" else "plain", classifies=True)
    recipe = {"stages": {"shallow boosting": 3, "linear": 3, "neighbours": 1}}
    model = CommitteeClassifier(metric=metric, cv=4, recipe=recipe)
    model.fit(X[:N], y[:N], times=DAY[:N] if split == "forward" else None)
    scores = [get_scorer(metric)(each, X[N:], y[N:]) for each in (model, *model.estimators_)]
    assert scores[0] > max(scores) - 0.02


def test_weak_members_do_not_outvote_a_strong_one():
    """The strong member errs on a tenth of the rows, and each weak one on a different 30%."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    is_wrong = rng.random((4000, 5)) < [0.1, 0.3, 0.3, 0.3, 0.3]
    X = y[:, None] ^ is_wrong
    members = [
        (
            f"column {column}",
            make_pipeline(
                make_column_transformer(("passthrough", [column])), DecisionTreeClassifier()
            ),
        )
        for column in range(5)
    ]
    vote = VotingClassifier(members, weights="learn").fit(X[:2000], y[:2000])
    assert vote.score(X[2000:], y[2000:]) >= np.mean(X[2000:, 0] == y[2000:]) - 0.01


def test_a_passed_column_does_not_add_a_shift_again():
    stack = StackingRegressor(REGRESSORS, cv=TimeSeriesSplit(), passthrough=True)
    assert loss_over_best_member(stack, "late shift", "rmse") < 1.06


def test_a_bias_that_random_folds_share_is_corrected():
    X, y, _ = make_table("plain", classifies=False)
    members = [("low", DummyRegressor(strategy="constant", constant=-5.0))]
    assert_allclose(StackingRegressor(members).fit(X, y).predict(X[:1]), y.mean())


@pytest.mark.parametrize("unit", [1e-4, 1e3])
def test_the_unit_of_the_weights_changes_no_blend(unit):
    X, y, weight = make_table("weights", classifies=True)
    stack = StackingClassifier(CLASSIFIERS[1:])
    expected = stack.fit(X[:N], y[:N], weight).predict_proba(X)
    assert_allclose(stack.fit(X[:N], y[:N], unit * weight).predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("member", ["boosting", "linear", "oblique boosting"])
def test_wild_targets_do_not_move_a_committee_of_medians(member):
    X, y, _ = make_table("plain", classifies=False)
    y[:3] = 1e12
    model = CommitteeRegressor(metric="mae", cv=4, recipe={"stages": {member: 3, "forest": 1}})
    assert loss_of(model.fit(X[:600], y[:600]), X[N:], y[N:], "mae") < 0.3


def test_wild_targets_do_not_end_the_search_for_medians_early():
    X, y, _ = make_table("plain", classifies=False)
    y[:3] = 1e7
    model = CommitteeRegressor(metric="mae", cv=2).fit(X[:200], y[:200])
    assert model.recipe_["stages"]["boosting"] > 2 or model.recipe_["stages"]["linear"] > 2
    assert loss_of(model, X[N:], y[N:], "mae") < 0.3


def test_every_refit_of_a_committee_of_medians_keeps_the_median():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = X[:, 0] + rng.lognormal(sigma=1.2, size=1500)  # The noise has median 1 and mean 2.05.
    recipe = {"stages": {"shallow boosting": 2, "linear": 3}}
    model = CommitteeRegressor(metric="mae", cv=3, recipe=recipe).fit(X, y)
    stack = model.stack_
    X_new = rng.normal(size=(500, 2))
    y_new = X_new[:, 0] + rng.lognormal(sigma=1.2, size=500)
    refits = [
        stack.with_final_estimator(LinearRegression()).with_final_estimator(None),
        clone(stack).fit(X, y),
        analysis.prune(model, X_new, y_new, 0.5, loss="mae"),
    ]
    for refit in refits:
        assert np.mean(refit.predict(X) - X[:, 0]) == pytest.approx(1, abs=0.15)
    stated = model.leaderboard_["mae"].iloc[0]
    assert stack.leaderboard()["mae"].iloc[-1] == pytest.approx(stated, rel=0.01)
