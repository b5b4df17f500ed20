"""A row gets one prediction: alone, in a batch, from a saved model and from an exported one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from support.estimators import build
from support.samples import SAMPLES
from support.serving import serve

import committee as c
from committee.auto.candidate import TableShape
from committee.auto.portfolio import portfolio
from committee.data.table import Table
from committee.ensembles.stacking.rounding import round_meta_features, rounding_steps
from committee.learners.dense.kernel_ridge import KernelRidgeRegressor, LocalRidges
from committee.learners.dense.neighbours import NeighboursRegressor
from committee.learners.dense.network import NetworkRegressor

FLOAT64_TOLERANCE = 1e-9
FLOAT32_TOLERANCE = 1e-3


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def assert_same_outputs(found, expected, tolerance):
    if expected.dtype.kind == "f":
        assert_allclose(found, expected, rtol=0, atol=tolerance)
    else:
        assert_array_equal(found, expected)


def assert_same_alone(model, X, tolerance):
    rows = [X[index : index + 1] for index in range(len(X))]
    alone = np.concatenate([outputs(model, row) for row in rows])
    assert_same_outputs(alone, outputs(model, X), tolerance)


def assert_same_exported(model, X, tolerance):
    served = serve(c.to_onnx(model), X)
    assert_same_outputs(served[-1], outputs(model, X), tolerance)
    if is_classifier(model):
        assert_array_equal(served[0], model.predict(X))


def reloaded(model, folder):
    c.save(model, folder / "model.committee")
    return c.load(folder / "model.committee")


def tolerance_of(sample):
    return FLOAT32_TOLERANCE if sample.name == "automatic" else FLOAT64_TOLERANCE


# The others have a member that cannot be exported.
EXPORTABLE = {
    *("tree", "forest", "subspaces", "adaboost", "boosting", "automatic", "extra trees", "stump"),
    *("bagged boosting", "vote of trees", "stack of trees", "logitboost", "hard bagging"),
}


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=str)
def test_a_sample_model_predicts_a_row_alone_as_in_a_batch(sample):
    assert_same_alone(sample.model, sample.table(4, seed=1)[0], tolerance_of(sample))


@pytest.mark.parametrize(
    "sample", [each for each in SAMPLES.values() if each.name in EXPORTABLE], ids=str
)
def test_a_saved_sample_model_predicts_as_its_export(sample, tmp_path):
    X, _ = sample.table(300, seed=1)
    assert_same_exported(reloaded(sample.model, tmp_path), X, tolerance_of(sample))


def awkward_table(kind):
    """Training rows first and then new ones, of the kinds that bring rounding near a tie."""
    rng = np.random.default_rng(0)
    if kind == "wide":
        return rng.normal(size=(100, 400))
    return rng.integers(3, size=(100, 6)).astype(float)


@pytest.mark.parametrize(("kind", "n_classes"), [("wide", 0), ("discrete", 0), ("discrete", 3)])
def test_every_family_of_the_committee_gives_a_row_one_prediction(kind, n_classes, tmp_path):
    X = awkward_table(kind)
    y = X[:60, :5].sum(axis=1)
    y = y.astype(int) % n_classes if n_classes else y
    shape = TableShape(60, X.shape[1], X.shape[1], 0, n_classes)
    for member in {each.family: each for each in portfolio(shape)}.values():
        model = clone(member.estimator).set_params(random_state=0)
        model.set_params(**{member.parameter: member.values[0]}).fit(X[:60], y)
        assert_same_alone(model, X[::5], FLOAT32_TOLERANCE)
        assert_same_exported(reloaded(model, tmp_path), X, FLOAT32_TOLERANCE)


def test_a_projection_has_the_same_bits_alone_and_in_a_batch():
    X = awkward_table("wide")
    model = NetworkRegressor((), n_cycles=1, random_state=0).fit(X[:60], X[:60, 0])
    encode = model.predictor_.encoder.transform
    alone = np.vstack([encode(Table(model.schema_, row[None])) for row in X])
    assert_array_equal(alone, encode(Table(model.schema_, X)))


def test_neighbours_in_a_dense_cloud_do_not_depend_on_rounding():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1)).repeat(30, axis=1)
    model = NeighboursRegressor().fit(X[:2000], rng.normal(size=2000))
    assert_same_exported(model, X[2000:], 1e-6)
    assert_same_alone(model, X[2000:2200], 1e-6)


def test_a_row_halfway_between_two_clusters_goes_to_the_first():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 20))
    model = KernelRidgeRegressor(n_passes=1, random_state=0).fit(X, X[:, 0])
    # The centres swap two coordinates, which are equal in every row.
    metric = rng.normal(size=(20, 20)).astype(np.float32)
    metric[:, 1] = metric[:, 0]
    first = rng.normal(size=20).astype(np.float32).astype(float)
    ridges = LocalRidges(
        kernel="gauss",
        metric=metric,
        points=np.zeros((1, 20), np.float32),
        centres=np.array([first, first[[1, 0, *range(2, 20)]]]),
        rows=np.zeros((2, 1), np.intp),
        coefficients=np.zeros((2, 1, 1), np.float32),
        means=np.array([[0], [1]], np.float32),
        n_passes=1,
    )
    object.__setattr__(model.predictor_, "function", ridges)
    assert_array_equal(model.predict(X), model.predictor_.centre)
    assert_same_exported(model, X, 0)


@pytest.mark.parametrize("n_classes", [3, 8, 11, 20, 140])
def test_classes_that_tie_but_for_rounding_get_the_same_label(n_classes):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(1000, 4)).astype(float)
    bag = c.BaggingClassifier(c.RandomForestClassifier(n_estimators=3), n_estimators=3)
    bag.set_params(random_state=0).fit(X[:300], np.arange(300) % n_classes)
    assert_same_exported(bag, X, tolerance=0)


@pytest.mark.parametrize("combiner", ["GradientBoosting", "DecisionTree", "ExtraTrees"])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_trees_as_a_combiner_give_a_row_one_prediction(task, combiner, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(2000, 3)).astype(float)
    y = np.digitize(X[:300, 0] + 2 * rng.normal(size=300), [1.5, 3.5]) - 1
    members = [
        ("forest", build("RandomForest" + task, n_estimators=10)),
        (
            "bag",
            build(
                "Bagging" + task,
                estimator=build("RandomForest" + task, n_estimators=3),
                n_estimators=3,
            ),
        ),
        ("line", LogisticRegression() if task == "Classifier" else Ridge()),
    ]
    final = build(combiner + task)
    stack = build("Stacking" + task, estimators=members, final_estimator=final, cv=2).fit(
        X[:300], y
    )
    assert_same_exported(reloaded(stack, tmp_path), X, FLOAT64_TOLERANCE)
    assert_same_alone(stack, X[:20], FLOAT64_TOLERANCE)
    assert_array_equal(stack.final_estimator_.predict(stack.transform(X)), stack.predict(X))


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_rounding_removes_the_last_bits_of_small_and_large_meta_features(unit):
    values = unit * np.r_[np.arange(-100, 101) / 100, 1e12 / 3][:, None]
    steps = rounding_steps(c.DecisionTreeRegressor(), [values])
    rounded = round_meta_features(values, steps)
    assert_allclose(rounded, values, rtol=1e-9)
    noisy = np.nextafter(values + 1e-17 * unit, np.inf)
    assert_array_equal(round_meta_features(noisy, steps), rounded)
    others = np.array([[np.inf], [-np.inf], [np.nan], [1e308]])
    assert_allclose(round_meta_features(others, steps), others, rtol=1e-9)
