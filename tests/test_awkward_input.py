"""Tables and targets that tree libraries often get wrong, for every estimator that they concern."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.estimators import NAMES, build, output

REGRESSORS = [name for name in NAMES if name.endswith("Regressor")]
CLASSIFIERS = [name for name in NAMES if name.endswith("Classifier")]
CROSS_VALIDATED = [name for name in NAMES if name.startswith(("Stacking", "Committee"))]
# These models go on splitting until each distinct row has its own value.
DEEP = [name for name in NAMES if not name.startswith(("DecisionStump", "AdaBoost", "LogitBoost"))]


def fitted(name, X, y, weight=None, **parameters):
    return build(name, **{"n_estimators": 12} | parameters).fit(X, y, sample_weight=weight)


def assert_learns(name, X, y, **parameters):
    assert_array_equal(np.round(fitted(name, X, y, **parameters).predict(X)), y)


def cosine_table(name, n_rows=240):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, 3))
    y = np.cos(2 * X[:, 0]) + X[:, 1] + rng.normal(scale=0.2, size=n_rows)
    return X, np.digitize(y, [-0.5, 0.7]) if name in CLASSIFIERS else y


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "X",
    [
        np.array([[-2.0], [5.0], [np.nan], [np.nan]] * 30),
        np.array([[-np.inf], [1e308], [np.inf], [np.inf]] * 30),
        np.array([[np.inf], [-np.inf], [np.nan], [np.nan]] * 30),
        np.array([[2**52], [2**52 + 1], [2**52 + 2], [2**52 + 3]] * 30),
        pd.DataFrame({"at": pd.to_datetime([0, 1, 2, 3] * 30, unit="s", origin="2031-05-06")}),
        pd.DataFrame({"count": pd.array([7, 0, None, None] * 30, "UInt8")}),
        pd.DataFrame({"passed": pd.array([True, False, None, None] * 30, "boolean")}),
        pd.DataFrame({"town": ["Ely", "", None, None] * 30}),
        pl.DataFrame({"town": ["Ayr", None, "Ely", "Ely"] * 30}),
        sparse.csr_array(np.array([[0.0], [0.0], [np.nan], [np.nan]] * 30)),
        sparse.csc_matrix(np.array([[-1.0], [0.0], [1.0], [1.0]] * 30)),
    ],
    ids=[
        "missing",
        "infinity",
        "missing-not-infinity",
        "ids",
        "seconds",
        "UInt8",
        "boolean",
        "strings",
        "polars",
        "zeros",
        "signs",
    ],
)
def test_a_difference_in_any_kind_of_column_is_learned(name, X):
    assert_learns(name, X, np.array([0, 0, 1, 1] * 30))


@pytest.mark.parametrize("name", NAMES)
def test_a_column_that_was_all_missing_in_training_is_ignored(name):
    X, y = cosine_table(name)
    emptied = X * [1, 1, np.nan]
    model = fitted(name, emptied, y)
    assert_array_equal(output(model, X), output(model, emptied))


@pytest.mark.parametrize("name", [name for name in DEEP if name in REGRESSORS])
@pytest.mark.parametrize("usual", [-1.0, 1.0])
def test_a_missing_value_unseen_in_training_follows_the_majority(name, usual):
    x = np.where(np.arange(300) % 6, usual, -usual)
    assert fitted(name, x[:, None], x).predict([[np.nan]]) == pytest.approx([usual], abs=0.01)


@pytest.mark.parametrize("name", NAMES)
def test_categories_match_by_label_and_unseen_ones_count_as_missing(name):
    X, y = cosine_table(name)
    bands = np.array(["low", "mid", "top"])[np.digitize(X[:, 1], [-0.5, 0.5])]
    model = fitted(name, pd.DataFrame({"x": X[:, 0], "band": pd.Categorical(bands)}), y)

    def predictions(labels):
        return output(model, pd.DataFrame({"x": 0.5, "band": labels}))

    recoded = pd.Categorical(["top", "low", "new"], ["top", "new", "low"])
    assert_array_equal(predictions(recoded), predictions(["top", "low", None]))
    assert not np.array_equal(*predictions(["top", "low"]))


@pytest.mark.parametrize("name", [name for name in DEEP if name in REGRESSORS])
def test_each_of_thousands_of_categories_keeps_its_effect(name):
    codes = np.arange(45_000) % 3000
    y = np.random.default_rng(0).integers(2, size=3000)[codes]
    assert_learns(name, pd.DataFrame({"code": pd.Categorical(codes)}), y, n_estimators=4)


@pytest.mark.parametrize("name", NAMES)
def test_any_layout_gives_the_same_model_and_is_not_modified(name):
    X, y = cosine_table(name)
    data = [np.where(X > 0, X, 0), y, 1.0 + np.arange(240) % 3]
    given = [each.copy() for each in data]
    expected = output(fitted(name, *given), data[0])
    for after, before in zip(given, data, strict=True):
        assert_array_equal(after, before)
    for arrange in np.asfortranarray, lambda each: np.flip(np.flip(each).copy()):
        given = [arrange(each.copy()) for each in data]
        for each in given:
            each.setflags(write=False)
        assert_array_equal(output(fitted(name, *given), given[0]), expected)


@pytest.mark.parametrize("name", NAMES)
def test_absent_entries_of_a_sparse_matrix_are_zeros(name):
    X, y = cosine_table(name)
    X = np.where(np.abs(X) > 0.7, X, 0)
    model = fitted(name, sparse.coo_array(X), y)
    assert_allclose(output(model, sparse.csr_array(X)), output(model, X), atol=1e-9)
    # Forests draw their columns in another order from a dense table.
    if not name.startswith(("Bagging", "RandomForest", "ExtraTrees", "AdaBoostRegressor")):
        assert_allclose(output(model, X), output(fitted(name, X, y), X), atol=1e-9)


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_huge_offset_only_shifts_the_predictions(name):
    X = cosine_table(name)[0].round()
    y = (X[:, 0] > 0).astype(float)
    shifted = fitted(name, X, y + 2.0**36).predict(X) - 2.0**36
    assert_allclose(shifted, fitted(name, X, y).predict(X), atol=0.01)


@pytest.mark.parametrize(
    "family", ["DecisionTree", "RandomForest", "ExtraTrees", "Bagging", "GradientBoosting"]
)
def test_an_outlier_does_not_hide_small_differences(family):
    X = np.arange(300.0)[:, None] % 3
    y = np.array([0.001, 0.002, 1e10])[np.arange(300) % 3]
    assert_allclose(fitted(f"{family}Regressor", X, y, n_estimators=70).predict(X), y, rtol=1e-6)


@pytest.mark.parametrize(
    "name", [name for name in NAMES if name.startswith(("DecisionTree", "ExtraTrees"))]
)
def test_rows_of_tiny_weight_are_still_fitted(name):
    place = np.arange(120) % 24
    model = fitted(name, place[:, None], place % 2, 10.0 ** (place - 12))
    assert_allclose(model.predict(place[:, None]), place % 2, atol=1e-9)


@pytest.mark.parametrize(
    "name", [name for name in NAMES if name.startswith(("Decision", "Gradient", "Logit"))]
)
def test_an_integer_weight_equals_repeating_the_row(name):
    X, y = cosine_table(name, 700)
    counts = np.random.default_rng(0).integers(5, size=700)
    # The halves that a calibration is learned on agree only on average.
    limits = {"max_depth": 3, "n_estimators": 4, "probabilities": "raw"}
    repeated = fitted(name, X.repeat(counts, axis=0), y.repeat(counts), **limits)
    assert_allclose(output(fitted(name, X, y, counts, **limits), X), output(repeated, X), atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_the_values_in_a_row_of_weight_zero_change_nothing(name):
    X, y = cosine_table(name)
    weight = np.arange(240) % 4
    other_X = np.where(weight[:, None], X, np.where(X > 1, np.nan, X / 9))
    other_y = np.where(weight, y, 0 if name in CLASSIFIERS else -1e15)
    if name in CLASSIFIERS and name in CROSS_VALIDATED:  # Stratified folds depend on every label.
        other_y = y
    assert_allclose(
        output(fitted(name, other_X, other_y, weight), X), output(fitted(name, X, y, weight), X)
    )


# With its small test recipe, the automatic committee grows no leaf of so few rows.
@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if name != "CommitteeClassifier"])
def test_a_class_of_one_row_in_thousands_is_found_among_zeros(name):
    x = np.zeros(60_000)
    x[::500] = np.linspace(1, 2, 120)
    assert_learns(name, x.round(1)[:, None], x.round(1) > 1.85)


@pytest.mark.parametrize("name", [name for name in DEEP if name in CLASSIFIERS])
def test_more_classes_than_a_byte_holds(name):
    y = np.arange(260 * 6) % 260
    X = np.column_stack([y // 16, y % 16])
    model = fitted(name, X, y, n_estimators=3, learning_rate=0.1)
    assert model.score(X[250:260], y[250:260]) == 1
    assert_allclose(model.predict_proba(X[:9]).sum(axis=1), 1)


@pytest.mark.parametrize("name", [name for name in REGRESSORS if name not in CROSS_VALIDATED])
def test_a_single_training_row_gives_a_constant_prediction(name):
    assert fitted(name, [[3.0]], [-2.5]).predict([[-9.0], [np.nan]]) == pytest.approx([-2.5] * 2)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_single_class_has_probability_one_or_is_refused(name):
    X, _ = cosine_table(name)
    model = build(name)
    if name.startswith(("GradientBoosting", "LogitBoost", "Committee")):
        with pytest.raises(ValueError, match="class"):
            model.fit(X, ["elm"] * 240)
    else:
        assert_array_equal(model.fit(X, ["elm"] * 240).predict_proba(X), np.ones((240, 1)))


def test_a_tree_deeper_than_the_recursion_limit():
    X, y = np.arange(2500)[:, None], np.arange(2500) % 2
    tree = pickle.loads(pickle.dumps(fitted("DecisionTreeClassifier", X, y)))
    assert tree.get_depth() > 2000
    assert_array_equal(tree.predict(X), y)
    assert len(tree.to_text(None).splitlines()) == 2 * 2499
    assert tree.cost_complexity_pruning_path(X, y).impurities[-1] == pytest.approx(0.5)
