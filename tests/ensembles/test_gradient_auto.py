"""Gradient boosting with n_estimators="auto", which is the default."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.utils import compute_sample_weight
from sklearn.utils.estimator_checks import check_estimator

import committee
from committee import GradientBoostingClassifier, GradientBoostingRegressor
from committee.analysis import prune
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target
from committee.ensembles.boosting import search_splits

RNG = np.random.default_rng(0)
X, X_NEW = RNG.normal(size=(300, 4)), RNG.normal(size=(1000, 4))
NOISE = RNG.normal(size=300)


def signal(rows):
    return rows[:, 0] + rows[:, 1] * rows[:, 2]


Y = signal(X) + 0.3 * NOISE


def path_length(model):
    return model.n_estimators_ * model.chosen_params_["learning_rate"]


def squared_error_without_value(y, raw):
    return raw - y, np.ones(len(y))


# What is chosen


def test_it_beats_the_fixed_defaults_on_noisy_labels_and_on_a_clean_signal():
    labels, new_labels = X[:, 0] + 2 * NOISE > 0, X_NEW[:, 0] + 2 * X_NEW[:, 3] > 0
    columns = [0, 1, 2]
    losses = [
        log_loss(new_labels, model.fit(X[:, columns], labels).predict_proba(X_NEW[:, columns]))
        for model in (GradientBoostingClassifier(), GradientBoostingClassifier(n_estimators=100))
    ]
    assert losses[0] < 0.9 * losses[1]
    errors = [
        mean_squared_error(signal(X_NEW), model.fit(X, signal(X)).predict(X_NEW))
        for model in (GradientBoostingRegressor(), GradientBoostingRegressor(n_estimators=100))
    ]
    assert errors[0] < 0.9 * errors[1]


def test_the_choices_describe_the_trees(capsys):
    model = GradientBoostingRegressor(verbose=1).fit(X, Y)
    chosen, trees = model.chosen_params_, model.estimators_.trees
    assert chosen["n_estimators"] == len(trees) == len(model.train_score_)
    first, last = chosen["max_leaf_nodes"]
    assert trees.n_leaves[0] == first < trees.n_leaves.max() <= last
    assert f"n_estimators={len(trees)}, learning_rate=" in capsys.readouterr().err
    assert_array_equal(trees.weights, len(X))  # Every tree has learned from all rows.
    errors = [mean_squared_error(Y, stage) for stage in model.staged_predict(X)]
    assert_allclose(model.train_score_, errors)


def test_an_integer_gives_the_fixed_defaults():
    fixed = {"learning_rate": 0.1, "subsample": 1.0, "max_leaf_nodes": 31, "max_features": None}
    fixed |= {"splitter": "best", "max_bins": 255, "validation_fraction": 0.1}
    rows = np.vstack([X_NEW, -X_NEW])
    model = GradientBoostingRegressor(n_estimators=5, n_iter_no_change=9, random_state=0)
    expected = clone(model).set_params(**fixed).fit(rows, signal(rows)).predict(X)
    assert_array_equal(model.fit(rows, signal(rows)).predict(X), expected)
    assert model.chosen_params_ == {}


def test_settings_that_equal_the_fixed_defaults_are_obeyed():
    given = {"learning_rate": 0.1, "subsample": 1.0, "max_leaf_nodes": 31, "max_features": None}
    given |= {"splitter": "best", "max_bins": 255, "min_samples_leaf": 20, "l2_regularization": 0}
    model = GradientBoostingRegressor(**given).fit(X, Y)
    assert list(model.chosen_params_) == ["n_estimators"]
    fixed = GradientBoostingRegressor(n_estimators=model.n_estimators_).fit(X, Y)
    assert_array_equal(model.predict(X_NEW), fixed.predict(X_NEW))


def test_a_lower_rate_gets_more_rounds():
    slow, fast = (GradientBoostingRegressor(learning_rate=r).fit(X, Y) for r in (0.05, 0.2))
    assert slow.n_estimators_ == pytest.approx(4 * fast.n_estimators_, rel=0.05)


def test_it_is_repeatable_unless_the_user_asks_for_draws():
    def predictions(**parameters):
        return GradientBoostingRegressor(**parameters).fit(X[:60], Y[:60]).predict(X)

    assert_array_equal(predictions(), predictions())
    assert_array_equal(predictions(subsample=1.0), predictions(subsample=1.0))
    assert not np.array_equal(predictions(random_state=1), predictions(random_state=2))
    assert not np.array_equal(predictions(subsample=0.5), predictions(subsample=0.5))


@pytest.mark.parametrize("shape", [(6000, 20), (400, 200)], ids=["one fold", "four folds"])
def test_threads_change_no_bit(shape, many_cores):
    rows = np.random.default_rng(1).normal(size=shape)
    labels = rows[:, 0] + 2 * np.random.default_rng(2).normal(size=len(rows)) > 0
    one, three = (GradientBoostingClassifier(n_jobs=n).fit(rows, labels) for n in (1, 3))
    assert_array_equal(one.predict_proba(rows), three.predict_proba(rows))


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_no_choice_depends_on_the_unit_of_y_or_of_the_weights(scale):
    weight = np.exp(X[:, 3] / 2)
    expected = GradientBoostingRegressor().fit(X, Y, weight).predict(X_NEW)
    model = GradientBoostingRegressor().fit(X, Y * scale, weight * scale)
    assert_allclose(model.predict(X_NEW) / scale, expected)


# Noise


@pytest.mark.parametrize("n_rows", [20, 300])
@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "quantile", "poisson", "gamma"]
)
def test_heavy_tailed_noise_gives_nearly_a_constant(loss, n_rows):
    spreads = []
    for seed in range(3):
        y = np.random.default_rng(seed).lognormal(sigma=1.5, size=n_rows)
        model = GradientBoostingRegressor(loss=loss).fit(X[:n_rows], y)
        spreads.append(model.predict(X_NEW).std() / y.std())
    assert np.median(spreads) < 0.05


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("counts", [(10, 10), (294, 6), (40, 40, 1), (10,) * 12])
def test_random_labels_lose_little_to_a_constant(counts, class_weight):
    y = np.repeat(np.arange(len(counts)), counts)
    y_new = np.resize(y, len(X_NEW))
    weight = compute_sample_weight(class_weight, y_new)
    model = GradientBoostingClassifier(class_weight=class_weight).fit(X[: len(y)], y)
    constant = np.tile(np.bincount(y_new, weight) / weight.sum(), (len(y_new), 1))
    ours, baseline = (
        log_loss(y_new, each, sample_weight=weight)
        for each in (model.predict_proba(X_NEW), constant)
    )
    assert ours < 1.05 * baseline


def test_neither_copies_nor_groups_pass_for_signal():
    rows, y = np.repeat(X[:100], 4, axis=0), np.repeat(NOISE[:100], 4)
    assert path_length(GradientBoostingRegressor().fit(rows, y)) < 1
    rows += 0.01 * X_NEW[:400]
    assert path_length(GradientBoostingRegressor().fit(rows, y)) > 10
    groups = np.repeat(np.arange(100), 4)
    assert path_length(GradientBoostingRegressor().fit(rows, y, groups=groups)) < 1


def test_held_out_rows_count_by_their_weight():
    is_signal = X_NEW[:, 3] > 0
    y = np.where(is_signal, signal(X_NEW), np.random.default_rng(1).normal(size=1000))
    heeded, ignored = (
        GradientBoostingRegressor().fit(X_NEW, y, np.where(rows, 1, 1e-4))
        for rows in (is_signal, ~is_signal)
    )
    assert path_length(ignored) < 2 < 10 < path_length(heeded)


def test_rows_of_weight_zero_change_nothing():
    model = GradientBoostingRegressor().fit(X, Y, np.arange(300) < 200)
    expected = GradientBoostingRegressor().fit(X[:200], Y[:200], np.ones(200))
    assert_array_equal(model.predict(X_NEW), expected.predict(X_NEW))


def test_a_fold_scores_texts_without_its_held_out_rows(monkeypatch):
    rng = np.random.default_rng(0)
    words = rng.choice([f"word{number}" for number in range(300)], (200, 8))
    frame = pd.DataFrame({"note": [" ".join(row) for row in words]})
    sizes = []
    score = search_splits.with_text_scores

    def record(data, n_threads):
        sizes.append((data.n_rows, data.table.schema.scorers))
        return score(data, n_threads)

    monkeypatch.setattr(search_splits, "with_text_scores", record)
    y = np.char.endswith(words, "7").sum(axis=1)
    model = GradientBoostingRegressor(column_kinds={"note": "text"}).fit(frame, y)
    assert sizes == [(150, ())] * 4
    assert model.score(frame, y) > 0.3


# Signal that is easily missed


def test_a_small_table_is_learned():
    rows = np.arange(12.0)[:, None]
    assert GradientBoostingRegressor().fit(rows, rows[:, 0]).score(rows, rows[:, 0]) > 0.95
    for n_rows in (2, 4, 12):
        labels = np.arange(n_rows) >= n_rows // 2
        model = GradientBoostingClassifier().fit(rows[:n_rows], labels)
        assert_array_equal(model.predict(rows[:n_rows]), labels)
    assert GradientBoostingRegressor().fit([[1.0]], [3.0]).predict([[2.0]]) == 3


def test_an_interaction_without_main_effects_is_learned():
    model = GradientBoostingClassifier().fit(X[:100, :2], X[:100, 0] * X[:100, 1] > 0)
    assert model.score(X_NEW[:, :2], X_NEW[:, 0] * X_NEW[:, 1] > 0) > 0.9


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_wild_targets_do_not_hide_the_signal(loss):
    wild = np.where(np.arange(1000) % 41 == 0, 1e9, X_NEW[:, 0])
    assert GradientBoostingRegressor(loss=loss).fit(X_NEW, wild).score(X, X[:, 0]) > 0.95


@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson"])
def test_a_large_effect_in_a_few_rows_is_learned(loss):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 5))
    rows[:, 0] = np.arange(4000) < 25
    model = GradientBoostingRegressor(loss=loss).fit(rows, rng.poisson(2 + 18 * rows[:, 0]))
    assert model.predict(rows[:25]).mean() == pytest.approx(20, rel=0.25)


def test_a_common_row_is_not_held_out_whole():
    x = np.where(X_NEW[:, 1] > 0.8, np.nan, X_NEW[:, 0])[:, None]
    y = np.nan_to_num(x[:, 0], nan=-20)
    assert GradientBoostingRegressor().fit(x, y).score(x, y) > 0.99


@pytest.mark.parametrize("groups", [None, np.arange(1000) // 10], ids=["rows", "groups"])
def test_many_draws_from_a_short_list_of_rows_are_remembered(groups):
    drawn = np.random.default_rng(0).integers(60, size=1000)
    model = GradientBoostingRegressor().fit(X[drawn], NOISE[drawn], groups=groups)
    assert model.score(X[:60], NOISE[:60]) > 0.99
    assert path_length(model.fit(X[drawn], NOISE[drawn], groups=drawn)) < 1


@pytest.mark.parametrize("rows_per_class", [1, 20])
def test_classes_that_can_only_be_held_out_whole_are_learned(rows_per_class):
    y = np.repeat(np.arange(10), rows_per_class)
    rows = y[:, None]
    model = GradientBoostingClassifier().fit(rows, y, groups=y if rows_per_class > 1 else None)
    assert log_loss(y, model.predict_proba(rows)) < 0.8 * np.log(10)
    assert_array_equal(model.predict(rows), y)


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 400}, {"min_samples_split": 800}])
def test_a_limit_that_only_all_rows_can_meet_does_not_give_a_constant(limit):
    model = GradientBoostingRegressor(**limit).fit(X_NEW, X_NEW[:, 0])
    assert model.score(X, X[:, 0]) > 0.6


def test_a_single_group_is_divided_by_its_rows():
    assert path_length(GradientBoostingRegressor().fit(X, NOISE, groups=np.zeros(300))) < 1


def test_a_long_table_holds_out_less_than_a_fold_unless_a_class_is_rare():
    table = Table.unshared(np.arange(400_000.0)[:, None])
    for n_rare, n_held_out in [(100_000, 50_000), (400, 200_000)]:
        data = Dataset(table, Target.of_labels(np.arange(400_000) < n_rare))
        splits = search_splits.make_search_splits(data, "auto", seed=0, n_threads=1)
        assert sum(split.validation.n_rows for split in splits) == n_held_out


def test_a_sparse_table_is_learned_within_its_constraints():
    rows = sparse.hstack([sparse.csr_array(X), sparse.csr_array((300, 5000))], format="csr")
    model = GradientBoostingRegressor(monotonic_cst=[1] + [0] * 5003).fit(rows, Y)
    assert model.score(rows, Y) > 0.8
    assert model.chosen_params_["splitter"] == "best"
    grid = np.tile(rows[[0]].toarray(), (50, 1))
    grid[:, 0] = np.linspace(-3, 3, 50)
    assert (np.diff(model.predict(grid)) >= 0).all()


# A user's loss


def test_a_loss_without_a_value_is_followed_by_its_gradient():
    def with_value(y, raw):
        return *squared_error_without_value(y, raw), (raw - y) ** 2 / 2

    y = X[:, 0] + NOISE
    with_it, without = (
        GradientBoostingRegressor(loss=loss).fit(X, y)
        for loss in (with_value, squared_error_without_value)
    )
    assert_array_equal(without.predict(X_NEW), with_it.predict(X_NEW))
    assert (
        path_length(GradientBoostingRegressor(loss=squared_error_without_value).fit(X, NOISE)) < 1
    )


def test_a_loss_of_several_classes_needs_no_value():
    def softmax_loss(y, raw):
        probability = np.exp(raw) / np.exp(raw).sum(axis=1, keepdims=True)
        return probability - np.eye(3)[y], probability * (1 - probability)

    model = GradientBoostingClassifier(loss=softmax_loss).fit(X, np.digitize(X[:, 0], [-1, 1]))
    assert model.score(X_NEW, np.digitize(X_NEW[:, 0], [-1, 1])) > 0.95


def test_a_loss_that_takes_only_all_rows_is_fitted_without_a_search():
    offset = 5 * X[:, 3]
    model = GradientBoostingRegressor(loss=lambda y, raw: (raw + offset - y, np.ones(300)))
    assert model.fit(X, Y + offset).score(X, Y) > 0.8


def test_a_loss_that_needs_short_steps_gets_them():
    model = GradientBoostingRegressor(loss=lambda y, raw: (15 * (raw - y), 1))
    assert model.fit(X, X[:, 0]).score(X_NEW, X_NEW[:, 0]) > 0.9


# Other ways to stop and to go on


def test_given_validation_rows_decide_and_are_followed():
    agrees, disagrees = (
        GradientBoostingRegressor().fit(X, Y, X_val=X_NEW, y_val=sign * signal(X_NEW))
        for sign in (1, -1)
    )
    assert path_length(disagrees) < 0.1 < 10 < path_length(agrees)
    assert len(agrees.validation_score_) == agrees.n_estimators_
    error = mean_squared_error(signal(X_NEW), agrees.predict(X_NEW))
    assert agrees.validation_score_[-1] == pytest.approx(error)


def test_a_validation_fraction_is_obeyed(capsys):
    GradientBoostingRegressor(validation_fraction=0.3, verbose=1).fit(X, NOISE)
    assert "on 90 held-out rows" in capsys.readouterr().err


def test_n_iter_no_change_stops_the_rounds_as_it_does_in_a_fixed_fit():
    model = GradientBoostingRegressor(n_iter_no_change=4).fit(X, Y + NOISE)
    assert model.n_estimators_ == model.validation_score_.argmin() + 1
    assert len(model.validation_score_) == model.n_estimators_ + 4
    assert model.chosen_params_["n_estimators"] == model.n_estimators_


def test_a_fit_that_is_warm_from_the_start_ends_where_one_fixed_fit_would():
    model = GradientBoostingRegressor(warm_start=True).fit(X, Y)
    assert model.n_estimators_ == 100
    expected = GradientBoostingRegressor(n_estimators=110).fit(X, Y).predict(X)
    assert_array_equal(model.set_params(n_estimators=110).fit(X, Y).predict(X), expected)


def test_a_warm_start_adds_to_an_automatic_fit():
    model = GradientBoostingRegressor().fit(X, Y)
    n_chosen, before = model.n_estimators_, model.predict(X)
    assert_array_equal(model.set_params(warm_start=True).fit(X, Y).predict(X), before)
    stages = list(model.set_params(n_estimators=n_chosen + 3).fit(X, Y).staged_predict(X))
    assert len(stages) == n_chosen + 3
    assert_allclose(stages[n_chosen - 1], before)


def test_a_warm_start_to_fewer_rounds_than_were_chosen_starts_again():
    model = GradientBoostingRegressor().fit(X, Y).set_params(warm_start=True, n_estimators=101)
    with pytest.warns(UserWarning, match="starts again") as caught:
        model.fit(X, Y)
    assert caught[0].filename == __file__
    expected = GradientBoostingRegressor(n_estimators=101).fit(X, Y).predict(X)
    assert_array_equal(model.predict(X), expected)


def test_a_callback_sees_the_rounds_of_the_final_fit_and_can_stop_them():
    class StopAfterFive:
        def __init__(self):
            self.n_rounds = []

        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            self.n_rounds.append(fitted_estimator.n_estimators_)
            return len(self.n_rounds) == 5

    callback = StopAfterFive()
    model = GradientBoostingRegressor().set_callbacks(callback).fit(X, Y)
    assert callback.n_rounds == [1, 2, 3, 4, 5, 5]
    assert model.n_estimators_ == 5


def test_it_is_saved_and_pruned_as_any_booster(tmp_path):
    model = GradientBoostingRegressor().fit(X, Y)
    committee.save(model, tmp_path / "model")
    loaded = committee.load(tmp_path / "model")
    assert (loaded.get_params(), loaded.chosen_params_) == (
        model.get_params(),
        model.chosen_params_,
    )
    smaller = prune(loaded, X_NEW, signal(X_NEW), tolerance=0.2)
    assert smaller.n_estimators == smaller.n_estimators_ < model.n_estimators_


@pytest.mark.parametrize("model", [GradientBoostingClassifier(), GradientBoostingRegressor()])
def test_the_estimator_checks_of_scikit_learn(model):
    reason = "Draws and folds of weighted and of repeated rows agree only on average."
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_estimator(model, expected_failed_checks=dict.fromkeys(names, reason), on_skip=None)
