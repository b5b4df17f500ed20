"""The boosting grower, against a best-first tree on raw rows."""

import threading
from concurrent.futures import CancelledError
from itertools import cycle, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from support.random_columns import make_labels, make_signal, make_table
from support.references import (
    best_gain,
    derivatives,
    impurity,
    newton_leaves,
    steps_along,
    visit,
    weighted_quantile,
)

from committee import GradientBoostingClassifier, GradientBoostingRegressor
from committee.engine.grow.leafwise import allocation, threads
from committee.engine.runtime.threads import cancelled_by

SMOOTH = ["squared_error", "poisson", "gamma", "log_loss", "exponential", "multiclass"]
REFITTED = ["absolute_error", "quantile", "huber"]


def model_and_target(rng, signal, loss, **parameters):
    """An unfitted model, and a target that suits its loss."""
    parameters = {"n_estimators": 3, "learning_rate": 0.4, "random_state": 0} | parameters
    if loss == "multiclass":
        return GradientBoostingClassifier(**parameters), make_labels(signal, 3)
    if loss in ("log_loss", "exponential"):
        return GradientBoostingClassifier(loss=loss, **parameters), make_labels(signal, 2)
    y = {"poisson": rng.poisson(np.exp(signal)), "gamma": np.exp(signal / 2)}.get(loss, signal)
    return GradientBoostingRegressor(loss=loss, alpha=0.8, **parameters), y


def stages(model, X):
    """The raw scores before the first round, and after each."""
    first = np.tile(model.rule_.base, (X.shape[0], 1)).squeeze()
    if hasattr(model, "classes_"):
        return [first, *model.staged_decision_function(X)]
    link = np.log if model.loss in ("poisson", "gamma") else np.asarray
    return [first, *map(link, model.staged_predict(X))]


def assert_newton_steps(model, X, y, weight, **parameters):
    raw = stages(model, X)
    for before, after in pairwise(raw):
        gradients, hessians, _ = (each.T * weight for each in derivatives(model.loss, y, before))
        for g, h, found in zip(
            *map(np.atleast_2d, (gradients, hessians, (after - before).T)), strict=True
        ):
            for rows in newton_leaves(X, g, h, **parameters):
                step = -g[rows].sum() / (h[rows].sum() + parameters.get("l2", 0))
                step = step if model.loss == "squared_error" else np.clip(step, -5, 5)
                assert_allclose(found[rows], model.learning_rate * step, atol=1e-8)


@pytest.mark.parametrize("loss", SMOOTH)
@pytest.mark.parametrize(
    ("n_rows", "n_leaves", "min_rows", "l2", "depth"),
    [(13, 3, 2, 0.5, 9), (150, 12, 5, 0.0, 9), (150, 31, 1, 3.0, 3), (530, 6, 40, 1.0, 9)],
)
def test_each_round_is_a_newton_step_of_the_best_first_tree(
    loss, n_rows, n_leaves, min_rows, l2, depth
):
    rng = np.random.default_rng(n_leaves)
    X, weight = make_table(rng, n_rows, gaps=0.1), rng.lognormal(sigma=0.5, size=n_rows)
    model, y = model_and_target(
        rng, make_signal(rng, X), loss, n_estimators=2, max_bins=None, max_depth=depth
    )
    model.set_params(max_leaf_nodes=n_leaves, min_samples_leaf=min_rows, l2_regularization=l2)
    parameters = {"max_leaves": n_leaves, "min_rows": min_rows, "l2": l2, "max_depth": depth}
    assert_newton_steps(model.fit(X, y, weight), X, y, weight, **parameters)


@pytest.mark.parametrize("arrange", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("n_rows", "kinds"),
    [
        (300, ["zero_heavy", "flag", "flag"] * 100),
        (300, ["zero_heavy"] * 40 + ["digits"] * 40),
        (200, ["normal"] * 45),
        (4300, ["digits", "normal"]),
    ],
    ids=["mostly zeros", "mixed", "wide", "many values"],
)
def test_every_layout_of_histograms_gives_that_tree(n_rows, kinds, arrange):
    rng = np.random.default_rng(0)
    X = make_table(rng, n_rows, kinds, gaps=0.02)
    model, y = model_and_target(
        rng, make_signal(rng, X), "squared_error", n_estimators=1, max_bins=None
    )
    model.set_params(max_leaf_nodes=4, min_samples_leaf=3).fit(arrange(X), y)
    assert_newton_steps(model, X, y, np.ones(n_rows), max_leaves=4, min_rows=3)


@pytest.mark.parametrize("loss", REFITTED)
@pytest.mark.parametrize("weighted", [False, True])
def test_leaves_without_a_hessian_take_their_best_value(loss, weighted):
    rng = np.random.default_rng(0)
    X = make_table(rng, 400, gaps=0.1)
    weight = rng.integers(1, 4, 400).astype(float) if weighted else np.ones(400)
    model, y = model_and_target(
        rng, make_signal(rng, X) ** 3, loss, max_leaf_nodes=8, max_bins=None
    )
    raw, level = (
        stages(model.fit(X, y, weight if weighted else None), X),
        0.8 if loss == "quantile" else 0.5,
    )
    assert raw[0][0] == pytest.approx(weighted_quantile(y, level, weight))
    for before, after, leaves in zip(raw, raw[1:], model.apply(X).T, strict=False):
        errors = y - before
        delta = weighted_quantile(np.abs(errors), 0.8, weight) if loss == "huber" else level
        gradient = derivatives(loss, y, before, delta)[0][:, None]

        def total_impurity(groups, gradient=gradient):
            return sum(impurity("squared_error", gradient[rows], weight[rows]) for rows in groups)

        found = [leaves == leaf for leaf in np.unique(leaves)]
        expected = newton_leaves(X, gradient[:, 0] * weight, weight, 8, 20)
        assert total_impurity(found) == pytest.approx(
            total_impurity(expected), rel=1e-9 if loss == "huber" else 0.02
        )
        for rows in found:
            step = weighted_quantile(errors[rows], level, weight[rows])
            if loss == "huber":
                step += np.average(
                    np.clip(errors[rows] - step, -delta, delta), weights=weight[rows]
                )
            assert_allclose((after - before)[rows], 0.4 * step, atol=1e-12)


@pytest.mark.parametrize("loss", SMOOTH + REFITTED)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"subsample": 0.4, "max_features": 3},
        {"splitter": "random", "max_bins": 20, "subsample": 0.9},
    ],
    ids=["plain", "sampled", "random"],
)
def test_the_training_score_is_the_loss_of_the_stored_trees(loss, options):
    rng = np.random.default_rng(0)
    categories = np.column_stack([rng.zipf(1.2, 1100) % 900, rng.integers(6, size=1100)])
    X, weight = (
        np.column_stack([categories, make_table(rng, 1100, gaps=0.1)]),
        rng.lognormal(size=1100),
    )
    X[:50, 1] = np.nan
    model, y = model_and_target(
        rng, make_signal(rng, X), loss, n_estimators=5, categorical_features=[0, 1], **options
    )
    raw = stages(model.fit(X, y, weight), X)
    for after, score in zip(raw[1:], model.train_score_, strict=True):
        delta = weighted_quantile(np.abs(y - after), 0.8, weight) if loss == "huber" else 0.8
        assert score == pytest.approx(
            np.average(derivatives(loss, y, after, delta)[2], weights=weight)
        )


def test_each_round_learns_from_a_fresh_sample():
    X = np.arange(2000.0)[:, None]
    options = {"max_leaf_nodes": None, "min_samples_leaf": 1, "max_bins": None, "subsample": 0.3}
    model = GradientBoostingRegressor(n_estimators=2, learning_rate=1e-3, random_state=0, **options)
    raw = stages(model.fit(X, X[:, 0]), X)
    # A sampled row has a leaf of its own, whose step is just that row's error.
    used = [np.isclose(raw[i + 1] - raw[i], 1e-3 * (X[:, 0] - raw[i]), 0, 1e-8) for i in range(2)]
    assert np.mean(used, axis=1) == pytest.approx([0.3, 0.3], abs=0.035)
    assert np.mean(used[0] & used[1]) == pytest.approx(0.09, abs=0.02)


@pytest.mark.parametrize(("max_features", "chance"), [(1, 1 / 12), (0.5, 0.5), ("sqrt", 0.25)])
def test_a_node_draws_its_share_of_columns(max_features, chance):
    X = np.random.default_rng(0).normal(size=(200, 12))
    options = {"n_estimators": 600, "learning_rate": 1e-6, "max_depth": 1, "random_state": 0}
    model = GradientBoostingRegressor(max_features=max_features, **options).fit(X, X[:, 9])
    columns = model.estimators_.trees.feature
    assert stats.binomtest(int((columns == 9).sum()), 600, chance).pvalue > 0.001


def test_random_thresholds_are_uniform_over_the_rows():
    X = np.random.default_rng(0).lognormal(size=(2000, 1))
    options = {"n_estimators": 400, "learning_rate": 1e-6, "max_depth": 1, "min_samples_leaf": 200}
    model = GradientBoostingRegressor(splitter="random", random_state=0, **options).fit(X, X[:, 0])
    shares = (model.estimators_.trees.threshold >= X).mean(axis=0)
    assert 0.1 <= shares.min() < shares.max() <= 0.9
    assert stats.kstest(shares, stats.uniform(0.1, 0.8).cdf).pvalue > 0.01


@pytest.mark.parametrize("loss", SMOOTH[:-1] + REFITTED)
@pytest.mark.parametrize(
    "options", [{}, {"splitter": "random", "subsample": 0.6}], ids=["best", "random"]
)
def test_constraints_hold_everywhere(loss, options):
    rng = np.random.default_rng(0)
    X = make_table(rng, 600, ["normal", "normal", "digits", "normal"], gaps=0.15)
    signal = (np.nan_to_num(X[:, 0]) - X[:, 1]) / 2 + make_signal(rng, X)
    model, y = model_and_target(rng, signal, loss, n_estimators=8, min_samples_leaf=3, **options)
    model.set_params(monotonic_cst=[1, -1, 0, 0], categorical_features=[2]).fit(X, y)
    for column, sign in (0, 1), (1, -1):
        steps = sign * steps_along(getattr(model, "decision_function", model.predict), X, column)
        assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize("seed", range(6))
def test_a_set_of_common_categories_is_the_best_of_all_subsets(seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(900) % 9)
    y, X = rng.normal(size=9)[codes] + rng.normal(size=900), codes[:, None].astype(float)
    X[codes == 8 + seed % 2] = np.nan
    model = GradientBoostingRegressor(
        n_estimators=1, learning_rate=1, max_depth=1, categorical_features=[0]
    )
    gain = 900 * (y.var() - (y - model.fit(X, y).predict(X)).var())
    assert gain == pytest.approx(best_gain("squared_error", X, y[:, None], np.ones(900), 1, True))


def test_thousands_of_categories_are_learned_and_rare_ones_are_not_memorised():
    rng = np.random.default_rng(0)
    codes = np.concatenate([np.arange(30_000) % 1000, 1000 + np.arange(6000) % 3000])
    effect = np.append(rng.choice([-1.0, 1.0], 1000), np.zeros(3000))
    y = effect[codes] + rng.normal(size=len(codes))
    model = GradientBoostingRegressor(categorical_features=[0], n_estimators=50).fit(
        codes[:, None], y
    )
    errors = model.predict(np.arange(4000)[:, None]) - effect
    assert np.mean(errors[:1000] ** 2) < 1.2 / 30  # A category's own mean would give 1 / 30,
    assert np.mean(errors[1000:] ** 2) < 0.01  # and here 1 / 2.


def test_no_leaf_is_smaller_than_asked_whatever_the_weights():
    rng = np.random.default_rng(0)
    X, weight = (
        make_table(rng, 2000, ["digits", "normal", "zero_heavy"], 0.1),
        rng.lognormal(0, 5, 2000),
    )
    model, y = model_and_target(
        rng, make_signal(rng, X), "log_loss", categorical_features=[0], min_samples_split=70
    )
    trees = (
        model.set_params(min_samples_leaf=17, max_leaf_nodes=None)
        .fit(X, y, weight)
        .estimators_.trees
    )
    for index in range(len(trees)):
        for _, rows, split, _ in visit(trees[index], X):
            assert len(rows) >= (17 if split is None else 70)


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**-100, 2.0**100, 2.0**400])
@pytest.mark.parametrize("scaled", ["y", "weight"])
def test_the_unit_of_targets_and_weights_changes_no_split(scaled, scale):
    rng = np.random.default_rng(0)
    X = make_table(rng, 300, ["digits", "normal", "normal"])
    model, y = model_and_target(rng, make_signal(rng, X), "squared_error", categorical_features=[0])
    expected, importances = model.fit(X, y).apply(X), model.feature_importances_
    model.fit(X, *((y * scale,) if scaled == "y" else (y, np.full(300, scale))))
    assert_array_equal(model.apply(X), expected)
    assert_allclose(model.feature_importances_, importances)


def full_featured_fit(loss, n_rows, kinds=("digits", "normal", "zero_heavy", "normal")):
    """A fit that uses categories, missing values, weights and both kinds of sampling."""
    rng = np.random.default_rng(0)
    X = make_table(rng, n_rows, kinds, gaps=0.05)
    X[:, 1] = rng.integers(400, size=n_rows)
    options = {"categorical_features": [0, 1], "subsample": 0.8, "max_features": 0.8, "n_jobs": 1}
    model, y = model_and_target(
        rng, make_signal(rng, X), loss, n_estimators=2, min_samples_leaf=4, **options
    )
    return model, (X, y, rng.lognormal(size=n_rows))


def assert_same_fit(first, second):
    for name in "splits", "values", "sets", "gains":
        assert_array_equal(*(getattr(model.estimators_.trees, name) for model in (first, second)))
    assert_array_equal(first.train_score_, second.train_score_)


@pytest.mark.parametrize("loss", ["log_loss", "multiclass", "huber"])
@pytest.mark.parametrize(
    ("n_rows", "kinds"),
    [(30_000, ["digits", "digits", "flag"]), (700, ["digits", "normal", "zero_heavy"] * 25)],
    ids=["tall", "wide"],
)
@pytest.mark.usefixtures("many_cores")
def test_threads_change_no_bit(loss, n_rows, kinds):
    model, data = full_featured_fit(loss, n_rows, kinds)
    model.fit(*data)
    for n_jobs in 2, 3, 5:
        assert_same_fit(clone(model).set_params(n_jobs=n_jobs).fit(*data), model)


@pytest.mark.parametrize("loss", ["squared_error", "multiclass", "quantile"])
@pytest.mark.parametrize("n_histograms", ["enough", "few"])
@pytest.mark.parametrize("by_rows", [True, False])
@pytest.mark.usefixtures("many_cores")
def test_no_division_of_work_or_lack_of_memory_changes_a_bit(
    loss, by_rows, n_histograms, monkeypatch
):
    model, data = full_featured_fit(loss, 2500)
    model.fit(*data)
    if n_histograms == "few":
        monkeypatch.setattr(allocation, "_HISTOGRAM_POOL_BYTES", 1)
        monkeypatch.setattr(allocation, "_TREE_BUFFER_BYTES", 1)
    for team_size in 1, 2, 3:
        division = allocation.LeafwiseDivision(1, team_size, by_rows)
        monkeypatch.setattr(threads, "divide_work", lambda *_, division=division: division)
        assert_same_fit(clone(model).set_params(n_jobs=3).fit(*data), model)


@pytest.mark.parametrize("loss", ["squared_error", "multiclass", "quantile"])
@pytest.mark.usefixtures("many_cores")
def test_a_team_that_is_resized_in_mid_tree_changes_no_bit(loss, monkeypatch):
    model, data = full_featured_fit(loss, 2500, ["digits", "normal", "zero_heavy"] * 4)
    model.fit(*data)
    sizes = cycle([3, 1, 2, 2, 4, 1, 1])
    by_rows = cycle([True, False, False, True, True])
    handovers = []
    hand_over = threads.hand_over

    def counted_hand_over(old, new, inputs):
        handovers.append((len(old), len(new)))
        hand_over(old, new, inputs)

    def divide_work(bins, n_outputs, n_threads):
        return allocation.LeafwiseDivision(1, n_threads, next(by_rows))

    monkeypatch.setattr(threads, "_SUSPEND_TICKS", -1)
    monkeypatch.setattr(threads, "allowed_team_size", lambda _: next(sizes))
    monkeypatch.setattr(threads, "divide_work", divide_work)
    monkeypatch.setattr(threads, "hand_over", counted_hand_over)
    assert_same_fit(clone(model).set_params(n_jobs=4).fit(*data), model)
    assert any(old > new for old, new in handovers)
    assert any(old < new for old, new in handovers)


@pytest.mark.usefixtures("many_cores")
def test_threads_with_a_class_each_can_be_suspended_and_resized(monkeypatch):
    model, data = full_featured_fit("multiclass", 6000)
    model.set_params(n_estimators=6).fit(*data)
    sizes = cycle([3, 2, 1, 2, 3])
    monkeypatch.setattr(threads, "_SUSPEND_TICKS", -1)
    monkeypatch.setattr(threads, "allowed_team_size", lambda _: next(sizes))
    assert_same_fit(clone(model).set_params(n_jobs=3).fit(*data), model)


@pytest.mark.parametrize("loss", ["squared_error", "multiclass"])
@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.usefixtures("many_cores")
def test_a_fit_is_cancelled_inside_a_round(loss, n_jobs, monkeypatch):
    model, data = full_featured_fit(loss, 20_000)
    run_kernel = threads.boosting_kernel
    cancelled = threading.Event()
    is_finished = []
    n_threads = threading.active_count()

    def cancel_and_run(*arguments):
        cancelled.set()
        is_finished.append(run_kernel(*arguments))
        return is_finished[-1]

    monkeypatch.setattr(threads, "_SUSPEND_TICKS", -1)
    monkeypatch.setattr(threads, "UncheckedCall", lambda _: cancel_and_run)
    with cancelled_by(cancelled), pytest.raises(CancelledError):
        model.set_params(n_jobs=n_jobs).fit(*data)
    assert is_finished == [False]
    assert threading.active_count() == n_threads


def test_evicting_many_histograms_at_once_changes_no_bit(monkeypatch):
    model, data = full_featured_fit("squared_error", 2500)
    model.set_params(max_leaf_nodes=None).fit(*data)
    monkeypatch.setattr(allocation, "_HISTOGRAM_POOL_BYTES", 1)
    monkeypatch.setattr(allocation, "_MIN_SLOTS", 17)
    assert_same_fit(clone(model).fit(*data), model)


@pytest.mark.parametrize("loss", ["squared_error", "multiclass"])
@pytest.mark.parametrize("failing", ["leader", "worker"])
@pytest.mark.usefixtures("many_cores")
def test_an_error_in_one_thread_ends_the_fit(loss, failing, monkeypatch):
    model, data = full_featured_fit(loss, 20_000)
    run_round = threads.boosting_kernel
    n_threads = threading.active_count()

    def fail_or_run_round(*arguments):
        if (threading.current_thread() is threading.main_thread()) == (failing == "leader"):
            raise MemoryError("on purpose")
        return run_round(*arguments)

    monkeypatch.setattr(threads, "boosting_kernel", fail_or_run_round)
    with pytest.raises(MemoryError, match="on purpose"):
        model.set_params(n_jobs=3).fit(*data)
    assert threading.active_count() == n_threads
