import _thread
import threading
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, ensemble
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import compute_sample_weight
from support.random_columns import make_labels, make_signal
from support.references import derivatives, steps_along

import committee
from committee import GradientBoostingClassifier, GradientBoostingRegressor

RNG = np.random.default_rng(0)
X = RNG.integers(60, size=(900, 4)).astype(float)
SIGNAL, WEIGHT = make_signal(RNG, X), RNG.lognormal(sigma=0.5, size=900)
TARGETS = {
    "log_loss": make_labels(SIGNAL, 2),
    "exponential": make_labels(SIGNAL, 2),
    "multiclass": make_labels(SIGNAL, 3),
    "poisson": RNG.poisson(np.exp(SIGNAL + 1)),
    "gamma": np.exp(SIGNAL / 2),
} | dict.fromkeys(("squared_error", "absolute_error", "huber", "quantile"), SIGNAL)


def model_and_target(loss, **parameters):
    parameters = {"n_estimators": 6, "random_state": 0} | parameters
    if loss in ("log_loss", "exponential", "multiclass"):
        name = loss.replace("multiclass", "log_loss")
        return GradientBoostingClassifier(loss=name, **parameters), TARGETS[loss]
    return GradientBoostingRegressor(loss=loss, **parameters), TARGETS[loss]


def output(model, rows=X):
    return getattr(model, "predict_proba", model.predict)(rows)


class AfterEachRound(FitCallback):
    """Calls `action` with the model after each round."""

    def __init__(self, action):
        self.action = action

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        return context.task_name == "round" and self.action(fitted_estimator)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "log_loss"])
def test_it_matches_the_histogram_boosting_of_scikit_learn(loss):
    options = {"l2_regularization": 1.0, "max_leaf_nodes": 8, "min_samples_leaf": 1}
    model, y = model_and_target(loss, **options)
    theirs = getattr(ensemble, f"Hist{type(model).__name__}")(loss=loss, max_iter=6, **options)
    assert_allclose(output(model.fit(X, y, WEIGHT)), output(theirs.fit(X, y, WEIGHT)), atol=1e-6)


@pytest.mark.parametrize("init", [None, "zero"])
def test_it_matches_the_classic_boosting_of_scikit_learn(init):
    options = {"max_depth": 3, "min_samples_leaf": 9, "min_impurity_decrease": 0.004, "init": init}
    model = model_and_target("squared_error", **options)[0].fit(X, SIGNAL + 5, WEIGHT)
    theirs = ensemble.GradientBoostingRegressor(n_estimators=6, **options).fit(
        X, SIGNAL + 5, WEIGHT
    )
    assert_allclose(model.predict(X), theirs.predict(X))
    assert_allclose(model.train_score_, theirs.train_score_)
    assert_allclose(model.feature_importances_, theirs.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("alpha", [0.1, 0.5, 0.9])
def test_quantiles_cover_their_share_as_well_as_those_of_scikit_learn(alpha):
    rng = np.random.default_rng(0)
    rows = rng.random((12_000, 2))
    y, options = (
        3 * rows[:, 0] + rng.exponential(0.2 + rows[:, 1]),
        {"loss": "quantile", "max_leaf_nodes": 4},
    )
    ours = (
        GradientBoostingRegressor(alpha=alpha, **options).fit(rows[::2], y[::2]).predict(rows[1::2])
    )
    theirs = ensemble.HistGradientBoostingRegressor(quantile=alpha, **options).fit(
        rows[::2], y[::2]
    )
    assert np.mean(y[1::2] < ours) == pytest.approx(alpha, abs=0.025)
    losses = [
        mean_pinball_loss(y[1::2], each, alpha=alpha) for each in (ours, theirs.predict(rows[1::2]))
    ]
    assert losses[0] < 1.02 * losses[1]


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_ignore_wild_targets(loss):
    y = np.where(np.arange(900) % 40, SIGNAL, 1e6)
    assert model_and_target(loss, n_estimators=50)[0].fit(X, y).score(X, SIGNAL) > 0.8


def test_huber_moves_where_most_targets_equal_their_median():
    y = 5.0 * (X[:, 0] < 3)
    assert_allclose(
        model_and_target("huber", n_estimators=80)[0].fit(X, y).predict(X), y, atol=0.01
    )


def test_rare_classes_do_not_diverge():
    y = np.where(np.arange(900) < 9, 2 + np.arange(900) // 3, TARGETS["log_loss"])
    model = GradientBoostingClassifier(n_estimators=100, learning_rate=0.5, l2_regularization=0)
    model.fit(X, y)
    assert model.train_score_.max() < np.log(2)
    assert model.train_score_[-1] < 0.01


@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "multiclass"])
def test_a_users_function_gives_the_model_of_the_loss_it_computes(loss):
    model, y = model_and_target(
        loss, n_iter_no_change=2, n_estimators=30, learning_rate=0.5, subsample=0.8
    )
    name = model.loss

    def function(targets, scores):
        results = derivatives(name, targets, scores)
        targets[:], scores[:] = 0, 0  # These are the function's to overwrite.
        return results

    own = clone(model).set_params(loss=function).fit(X, y, WEIGHT)
    assert_allclose(output(own), output(model.fit(X, y, WEIGHT)), atol=1e-9)
    assert_allclose(own.train_score_, model.train_score_)
    assert_allclose(own.validation_score_, model.validation_score_)


def test_a_function_may_leave_out_the_loss_and_is_called_once_a_round():
    calls, model = count(), model_and_target("squared_error")[0]

    def function(y, scores):
        next(calls)
        return scores - y, 1

    own = clone(model).set_params(loss=function).fit(X, SIGNAL)
    assert_allclose(own.predict(X), model.fit(X, SIGNAL).predict(X))
    assert np.isnan(own.train_score_).all()
    assert next(calls) == 2 + 6 + 1  # Two calls find the initial score and the scale of hessians.
    with pytest.raises(ValueError, match="To stop early"):
        own.set_params(n_iter_no_change=3).fit(X, SIGNAL)


def test_rows_without_curvature_get_no_leaf_of_their_own():
    def huber(y, scores):
        return np.clip(scores - y, -1, 1), np.abs(scores - y) < 1

    model = GradientBoostingRegressor(loss=huber, n_estimators=1).fit(X, 4.0 * (X[:, 0] < 5))
    assert np.abs(model.predict(X)).max() < 10


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, scores: scores - y, "one ndarray"),
        (lambda y, scores: (scores[1:], 1), "shape"),
        (lambda y, scores: (scores, 1, 1, 1), "must return"),
        (lambda y, scores: (scores * np.nan, 1), "finite"),
        (lambda y, scores: (scores, -1), "negative"),
        (lambda y, scores: (scores, 0), "all zero"),
    ],
)
def test_a_faulty_function_is_explained(function, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(loss=function).fit(X, SIGNAL)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 5, 2: 0.5}], ids=str)
def test_class_weights_are_row_weights(class_weight):
    model, y = model_and_target("multiclass")[0], np.digitize(SIGNAL, [0.3, 1.2])
    expected = output(model.fit(X, y, compute_sample_weight(class_weight, y)))
    assert_allclose(output(model.set_params(class_weight=class_weight).fit(X, y)), expected)


def test_a_class_of_weight_zero_keeps_its_column():
    model, y = model_and_target("multiclass", class_weight={0: 1, 1: 0, 2: 1})
    assert_allclose(output(model.fit(X, y))[:, 1], 0, atol=1e-9)


@pytest.mark.parametrize("loss", TARGETS)
def test_each_stage_is_the_model_of_so_many_rounds(loss):
    model, y = model_and_target(loss, n_estimators=3, subsample=0.7)
    shorter = [clone(model).set_params(n_estimators=n).fit(X, y) for n in (1, 2, 3)]
    model.fit(X, y)
    for name in "predict", "predict_proba", "decision_function":
        if hasattr(model, name):
            expected = [getattr(each, name)(X) for each in shorter]
            assert_array_equal(list(getattr(model, f"staged_{name}")(X)), expected)


def test_members_are_trees_that_add_up_to_the_scores():
    model, y = model_and_target("multiclass")
    steps = np.reshape([tree.predict(X) for tree in model.fit(X, y).estimators_], (6, 3, 900))
    assert_allclose(steps.sum(axis=0).T, model.decision_function(X), atol=1e-12)
    assert_array_equal(model.apply(X)[:, 4, 1], model.estimators_[4 * 3 + 1].apply(X))


@pytest.mark.parametrize("loss", TARGETS)
def test_early_stopping_keeps_the_best_round_on_the_given_rows(loss):
    model, y = model_and_target(
        loss, n_estimators=300, learning_rate=0.5, n_iter_no_change=3, tol=0
    )
    model.fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:], sample_weight_val=WEIGHT[600:])
    n_kept, scores = model.n_estimators_, model.validation_score_
    assert n_kept == scores.argmin() + 1 == len(scores) - 3 == len(model.train_score_) - 3
    plain = (
        clone(model).set_params(n_estimators=n_kept, n_iter_no_change=None).fit(X[:600], y[:600])
    )
    assert_array_equal(output(model), output(plain))
    if loss in ("log_loss", "multiclass"):
        assert scores.min() == pytest.approx(
            log_loss(y[600:], output(model, X[600:]), sample_weight=WEIGHT[600:])
        )


@pytest.mark.parametrize("loss", TARGETS)
def test_validating_on_the_training_rows_gives_the_training_loss(loss):
    model, y = model_and_target(loss)
    model.fit(X, y, WEIGHT, X_val=X, y_val=y, sample_weight_val=WEIGHT)
    assert_allclose(model.validation_score_, model.train_score_)
    assert model.n_estimators_ == 6


def test_held_out_rows_are_not_learned_and_groups_stay_together():
    groups = np.arange(900) % 150
    noise = np.random.default_rng(1).normal(size=150)[groups]
    options = {"n_estimators": 60, "n_iter_no_change": 5, "validation_fraction": 0.3}
    model = model_and_target("squared_error", min_samples_leaf=2, **options)[0]
    # Exact copies of a row would stay together even without groups.
    similar = X[groups] + np.random.default_rng(2).normal(scale=1e-6, size=X[groups].shape)
    assert model.fit(similar, noise).validation_score_.min() < 0.2
    assert model.fit(similar, noise, groups=groups).validation_score_.min() > 0.6
    assert model.n_estimators_ < 10


def test_a_pipeline_routes_its_transformed_validation_rows():
    model, y = model_and_target("squared_error")
    expected = clone(model).fit(X, y, X_val=X[:99], y_val=y[:99]).validation_score_
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), model, transform_input=["X_val"])
        assert_allclose(
            pipeline.fit(X, y, X_val=X[:99], y_val=y[:99])[-1].validation_score_, expected
        )


@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson", "multiclass"])
@pytest.mark.parametrize("n_iter_no_change", [None, 3])
def test_warm_starts_end_where_one_fit_does(loss, n_iter_no_change):
    options = {"subsample": 0.7, "max_features": 2, "learning_rate": 0.5}
    whole, y = model_and_target(loss, n_estimators=60, n_iter_no_change=n_iter_no_change, **options)
    model = clone(whole).set_params(warm_start=True)
    for n_estimators in 2, 2, 9, 50, 60:
        model.set_params(n_estimators=n_estimators).fit(X, y, WEIGHT)
    assert_array_equal(output(model), output(whole.fit(X, y, WEIGHT)))
    assert_allclose(model.train_score_, whole.train_score_, rtol=1e-14)
    assert_array_equal(model.validation_score_, whole.validation_score_)


def test_a_warm_start_keeps_its_rounds_whatever_the_new_validation_loss():
    model, y = model_and_target("squared_error", warm_start=True)
    expected = model.fit(X, y).predict(X)
    model.set_params(n_estimators=20, n_iter_no_change=2)
    for _ in range(2):
        assert_array_equal(model.fit(X, y, X_val=X, y_val=-y).predict(X), expected)
        assert np.isnan(model.validation_score_).tolist() == [True] * 6 + [False] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_estimators": 5}, "6 rounds already"),
        ({"loss": "poisson"}, "another scale"),
        ({"n_iter_no_change": 2}, "learned from all"),
    ],
)
def test_a_warm_start_that_would_mislead_is_refused(change, message):
    model, y = model_and_target("squared_error", warm_start=True)[0], TARGETS["gamma"]
    with pytest.raises(ValueError, match=message):
        model.fit(X, y).set_params(**change).fit(X, y)


@pytest.mark.parametrize("loss", ["quantile", "multiclass"])
@pytest.mark.parametrize("given", [False, True])
def test_a_callback_sees_each_round_and_can_stop_the_fit(loss, given):
    (model, y), seen = model_and_target(loss), []
    expected = [output(clone(model).set_params(n_estimators=n).fit(X, y)) for n in (1, 2, 3)]
    model.set_callbacks(
        AfterEachRound(lambda fitted: seen.append(output(fitted)) or len(seen) == 3)
    )
    model.fit(X, y, **({"X_val": X, "y_val": y} if given else {}))
    assert_array_equal(seen, expected)
    assert_array_equal(output(model), expected[-1])
    assert len(model.train_score_) == model.n_estimators_ == 3


@pytest.mark.usefixtures("sigint_raises")
def test_ctrl_c_ends_the_fit_and_its_threads():
    rows, y = X.repeat(30, axis=0), SIGNAL.repeat(30)
    model = model_and_target("squared_error", n_jobs=2, warm_start=True, learning_rate=1e-6)[0].fit(
        rows, y
    )
    expected, n_threads = model.predict(X), threading.active_count()
    timer = threading.Timer(0.2, _thread.interrupt_main)
    model.set_params(n_estimators=100_000)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(rows, y)
    timer.join()
    assert threading.active_count() == n_threads
    assert_array_equal(model.predict(X), expected)


def test_constraints_may_name_their_columns():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = model_and_target("squared_error", monotonic_cst={"c": -1})[0].fit(frame, SIGNAL)
    assert (
        steps_along(
            lambda rows: model.predict(pd.DataFrame(rows, columns=list("abcd"))), X, 2
        ).max()
        <= 0
    )


def test_a_saved_model_goes_on_as_the_original(tmp_path):
    model, y = model_and_target("multiclass", warm_start=True, subsample=0.5, n_iter_no_change=9)
    committee.save(model.fit(X, y), tmp_path / "model")
    both = [
        each.set_params(n_estimators=9).fit(X, y)
        for each in (model, committee.load(tmp_path / "model"))
    ]
    assert_array_equal(*map(output, both))


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_a_round_that_samples_no_row_changes_nothing(loss):
    model, y = model_and_target(loss, subsample=1e-12)
    assert_array_equal(model.fit(X, y).predict(X), np.full(900, model.rule_.base[0]))
    assert_array_equal(model.feature_importances_, np.zeros(4))


@pytest.mark.parametrize(
    ("loss", "parameters", "y", "message"),
    [
        ("poisson", {}, SIGNAL + 1, "no negative"),
        ("poisson", {}, np.zeros(900), "positive sum"),
        ("gamma", {}, np.zeros(900), "only positive"),
        ("squared_error", {}, SIGNAL * 1e200, "overflowed"),
        ("exponential", {}, TARGETS["multiclass"], "two classes"),
        ("log_loss", {}, np.ones(900), "one class"),
        ("multiclass", {"monotonic_cst": [1, 0, 0, 0]}, TARGETS["multiclass"], "monotonic_cst"),
    ],
)
def test_a_target_that_does_not_suit_is_explained(loss, parameters, y, message):
    with pytest.raises(ValueError, match=message):
        model_and_target(loss, **parameters)[0].fit(X, y)


@pytest.mark.parametrize("loss", ["huber", "log_loss"])
def test_every_parameter_is_checked(loss):
    model, y = model_and_target(loss)
    for name in model.get_params().keys() - {"random_state", "verbose"}:
        with pytest.raises(ValueError, match=name):
            clone(model).set_params(**{name: "balanced_subsample"}).fit(X, y)
