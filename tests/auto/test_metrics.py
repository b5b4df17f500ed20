from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import minimize_scalar
from sklearn import metrics
from sklearn.base import clone
from support.tables import sample_table

import committee
from committee import CommitteeClassifier, CommitteeRegressor
from committee.auto.candidate import TableShape
from committee.auto.portfolio import portfolio
from committee.ensembles.stacking.blend import BlendRegressor

FEW = {"stages": {"boosting": 2, "extra trees": 1, "linear": 2}}


def pinball(alpha):
    return metrics.make_scorer(metrics.mean_pinball_loss, alpha=alpha, greater_is_better=False)


def counts(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, rng.poisson(np.exp(X[:, 0] - 1)).astype(float)


def held_out(model):
    _, rows, predicted = map(np.concatenate, zip(*model.held_out_, strict=True))
    return rows, predicted


@pytest.mark.parametrize(
    ("parameters", "reference", "loss"),
    [
        ({"metric": "poisson"}, metrics.mean_poisson_deviance, "poisson"),
        ({"metric": "quantile"}, partial(metrics.mean_pinball_loss, alpha=0.9), "quantile"),
        ({"metric": "r2"}, metrics.r2_score, "squared_error"),
        ({"metric": "explained_variance"}, metrics.explained_variance_score, "squared_error"),
        (
            {"metric": metrics.make_scorer(metrics.d2_tweedie_score, power=1)},
            partial(metrics.d2_tweedie_score, power=1),
            "poisson",
        ),
        (
            {"metric": metrics.make_scorer(metrics.d2_absolute_error_score)},
            metrics.d2_absolute_error_score,
            "absolute_error",
        ),
    ],
)
def test_the_stated_score_is_the_metric_of_the_held_out_values(parameters, reference, loss):
    X, y = counts(300)
    weight = np.arange(300) % 3
    model = CommitteeRegressor(recipe=FEW, cv=3, **parameters).fit(X, y, weight)
    rows, predicted = held_out(model)
    expected = reference(y[rows], predicted[:, 0], sample_weight=weight[rows])
    assert model.leaderboard_.iloc[0, 0] == pytest.approx(expected)
    assert np.isfinite(model.leaderboard_.iloc[:, 0]).all()
    assert model.stack_.loss == loss
    assert dict(model.stack_.estimators)["boosting"].loss == loss


@pytest.mark.parametrize("alpha", [0.1, 0.8])
def test_a_quantile_covers_its_share_whether_named_or_scored(alpha, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(6000, 2))
    y = 3 * X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=6000)
    for parameters in ({"metric": pinball(alpha)}, {"metric": "quantile", "quantile": alpha}):
        model = CommitteeRegressor(recipe=FEW, cv=3, **parameters).fit(X[:1000], y[:1000])
        assert model.stack_.alpha == alpha
        assert np.mean(y[1000:] <= model.predict(X[1000:])) == pytest.approx(alpha, abs=0.035)
    committee.save(model, tmp_path / "model")
    assert_array_equal(committee.load(tmp_path / "model").predict(X), model.predict(X))
    refitted = clone(model.stack_).set_params(cv=2).fit(X[:1000], y[:1000])
    assert np.mean(y[1000:] <= refitted.predict(X[1000:])) == pytest.approx(alpha, abs=0.05)


@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        ("poisson", metrics.mean_poisson_deviance),
        ("quantile", partial(metrics.mean_pinball_loss, alpha=0.9)),
    ],
)
def test_the_blend_is_as_good_as_the_best_weighted_mean(loss, reference):
    X, y = counts(4000)
    members = np.exp(X[:, :1] - 1 + X[:, 1:] * [0.3, 0.6])
    best = minimize_scalar(lambda w: reference(y, members @ [w, 1 - w]), bounds=(0, 1)).fun
    blend = BlendRegressor(("predict",) * 2, loss=loss).fit(members, y)
    assert reference(y, blend.predict(members)) <= 1.001 * best


@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("average_precision", lambda y, p: metrics.average_precision_score(y == "elm", p[:, 1])),
        ("neg_brier_score", lambda y, p: -metrics.brier_score_loss(y == "elm", p[:, 1])),
        (
            metrics.make_scorer(metrics.f1_score, pos_label="ash"),
            lambda y, p: metrics.f1_score(y == "ash", p[:, 0] >= 0.5),
        ),
    ],
)
def test_the_stated_score_is_the_metric_of_the_held_out_probabilities(metric, reference):
    X, y = sample_table("binary")
    if metric == "neg_brier_score":
        metric = metrics.make_scorer(
            metrics.brier_score_loss,
            response_method="predict_proba",
            greater_is_better=False,
            pos_label="elm",
        )
    model = CommitteeClassifier(metric=metric, recipe=FEW, cv=2).fit(X, y)
    rows, predicted = held_out(model)
    assert model.leaderboard_.iloc[0, 0] == pytest.approx(reference(y[rows], predicted))


@pytest.mark.parametrize(("metric", "n_rare"), [("f1", 1), ("recall_macro", 2)])
def test_a_scorer_of_labels_moves_the_threshold(metric, n_rare):
    rng = np.random.default_rng(0)
    y = (rng.random(6000) < 0.08) * rng.integers(1, n_rare + 1, 6000)
    X = rng.normal(size=(6000, 2)) + (y[:, None] == [1, 2])
    plain, tuned = (
        CommitteeClassifier(metric=each, recipe=FEW, cv=2).fit(X[:1000], y[:1000])
        for each in ("log_loss", metric)
    )
    scorer = metrics.get_scorer(metric)
    score = scorer(tuned, X[1000:], y[1000:])
    assert score > scorer(plain, X[1000:], y[1000:]) + 0.1
    assert tuned.leaderboard_.loc["(committee)", metric] == pytest.approx(score, abs=0.1)


def test_poisson_takes_a_fold_that_has_no_event(tmp_path):
    X, y = counts(120)
    rows = np.arange(120)
    for target, times in [(np.where(rows == 0, 1, 0), None), (np.where(rows < 60, 0, y), rows)]:
        model = CommitteeRegressor(metric="poisson", recipe=FEW, cv=3)
        model.fit(X, target, times=times)
        committee.save(model, tmp_path / "model")
        assert (committee.load(tmp_path / "model").predict(X) > 0).all()
        assert np.isfinite(model.leaderboard_["poisson"]).all()


@pytest.mark.filterwarnings("error")
def test_a_precision_that_is_undefined_during_the_search_gives_no_warning():
    X, _ = counts(100)
    CommitteeClassifier(metric="precision", recipe=FEW, cv=2).fit(X, np.arange(100) % 10 == 0)


def test_a_scorer_may_read_the_users_columns():
    X, y = sample_table("regression")

    def on_one_kind(model, X, y):
        return -np.abs(model.predict(X) - y)[X["kind"] == "v"].mean()

    model = CommitteeRegressor(metric=on_one_kind, recipe=FEW, cv=2).fit(X, y)
    rows, predicted = held_out(model)
    errors = np.abs(predicted[:, 0] - y[rows])[X["kind"].iloc[rows] == "v"]
    assert model.leaderboard_.loc["(committee)", "score"] == pytest.approx(-errors.mean())


@pytest.mark.parametrize(
    ("task", "parameters", "message"),
    [
        ("regression", {"metric": "poisson"}, "never negative"),
        ("regression", {"metric": "neg_mean_poisson_deviance"}, "cannot score"),
        ("regression", {"metric": "roc_auc"}, "cannot score this regression"),
        ("regression", {"metric": "pinball"}, "metric must be one of"),
        ("regression", {"metric": None}, "metric must be one of"),
        ("regression", {"metric": metrics.r2_score}, "make_scorer"),
        ("regression", {"metric": lambda m, X, y: m.predict(X[:5]).sum()}, "no other table"),
        ("regression", {"quantile": 0.5}, "quantile goes with"),
        ("regression", {"metric": "quantile", "quantile": 1}, "quantile must be"),
        ("multiclass", {"metric": "f1"}, "cannot score this classification"),
        ("binary", {"metric": "r2"}, "cannot score"),
    ],
)
def test_an_unsuitable_metric_is_refused_before_the_search(task, parameters, message):
    estimator_class = CommitteeRegressor if task == "regression" else CommitteeClassifier
    with pytest.raises(ValueError, match=message):
        estimator_class(**parameters).fit(*sample_table(task, 40))


@pytest.mark.parametrize("metric", ["mae", "poisson", "quantile"])
def test_every_member_trains_under_every_loss(metric):
    X, y = counts(100)
    names = [each.name for each in portfolio(TableShape(100, 3, 3, n_levels=0, n_classes=0))]
    model = CommitteeRegressor(metric=metric, recipe={"stages": dict.fromkeys(names, 1)}, cv=2)
    scores = model.fit(X, y).leaderboard_.iloc[:, 0]
    assert np.isfinite(scores[names]).all()


def test_oblique_boosting_fits_counts_by_the_poisson_deviance():
    X, y = counts(1000)
    oblique, plain = (
        CommitteeRegressor(metric="poisson", recipe={"stages": {name: 5}}, cv=2).fit(X, y)
        for name in ("oblique boosting", "boosting")
    )
    assert oblique.leaderboard_.iloc[0, 0] == pytest.approx(plain.leaderboard_.iloc[0, 0], rel=0.05)
    assert oblique.predict(X).mean() == pytest.approx(y.mean(), rel=0.1)


def test_wild_targets_do_not_hide_a_quantile_from_oblique_boosting():
    X, _ = counts(1000)
    y = np.where(np.arange(1000) % 50 == 0, 1e12, X[:, 0])
    recipe = {"stages": {"oblique boosting": 3}}
    model = CommitteeRegressor(metric="quantile", quantile=0.6, recipe=recipe, cv=2).fit(X, y)
    assert np.median(np.abs(model.predict(X) - X[:, 0])) < 0.1


@pytest.mark.parametrize("metric", ["f1", "neg_brier_score"])
def test_a_named_scorer_takes_the_second_of_two_labels_for_the_positive_one(metric):
    X, y = sample_table("binary")
    of_labels, of_flags = (
        CommitteeClassifier(metric=metric, recipe=FEW, cv=2).fit(X, each)
        for each in (y, y == "elm")
    )
    assert_array_equal(of_labels.predict_proba(X), of_flags.predict_proba(X))
    assert of_labels.leaderboard_.iloc[0, 0] == of_flags.leaderboard_.iloc[0, 0]


def test_a_named_scorer_keeps_the_label_1_for_the_positive_one():
    X, y = sample_table("binary")
    y = np.where(y == "elm", 2, 1)
    model = CommitteeClassifier(metric="f1", recipe=FEW, cv=2).fit(X, y)
    rows, predicted = held_out(model)
    expected = metrics.f1_score(y[rows], 1 + predicted.argmax(axis=1))
    assert model.leaderboard_.iloc[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("alpha", [0.1, 0.9])
@pytest.mark.parametrize("folds", ["times", "latest rows"])
def test_a_member_of_the_centre_is_shifted_to_the_quantile_in_forward_folds(folds, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    rows = np.arange(4000)
    y = X[:, 0] + rng.normal(size=4000)
    cv, arguments = {
        "times": (3, {"times": rows[:2000]}),
        "latest rows": ([(rows[:1200], rows[1200:2000])], {}),
    }[folds]
    recipe = {"stages": {"linear": 2}}
    model = CommitteeRegressor(metric="quantile", quantile=alpha, recipe=recipe, cv=cv)
    model.fit(X[:2000], y[:2000], **arguments)
    assert np.mean(y[2000:] <= model.predict(X[2000:])) == pytest.approx(alpha, abs=0.04)


def test_the_shift_to_a_quantile_does_not_repeat_a_change_of_level():
    rng = np.random.default_rng(0)
    times = np.arange(1000)
    y = 50 * (times >= 600) + rng.normal(size=1000)
    recipe = {"stages": {"extra trees": 1}}
    model = CommitteeRegressor(metric="quantile", recipe=recipe, cv=[(times[:600], times[600:])])
    assert 50 < model.fit(times[:, None], y).predict([[1000]])[0] < 54


def test_a_member_of_the_centre_is_shifted_to_the_quantile_where_groups_gain_unequally():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    is_noisy = np.arange(2000) % 2 == 0
    y = X[:, 0] + np.where(is_noisy, 5, 1) * rng.normal(size=2000)
    model = CommitteeRegressor(metric="quantile", recipe={"stages": {"linear": 2}}, cv=2)
    is_covered = y <= model.fit(X, y, groups=is_noisy).predict(X)
    assert is_covered[~is_noisy].mean() > 0.85


def test_under_the_gamma_deviance_no_prediction_is_below_the_smallest_target():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = np.exp(X[:, 0] + rng.normal(size=300))
    recipe = {"stages": {"linear": 2}}
    model = CommitteeRegressor(metric="neg_mean_gamma_deviance", recipe=recipe, cv=2).fit(X, y)
    assert model.predict(3 * X).min() == y.min()
