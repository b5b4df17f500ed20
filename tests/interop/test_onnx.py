"""ONNX Runtime against our own predictions."""

import json
import sys
from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import LinearSVC
from support.samples import fitted
from support.serving import serve
from support.tables import N_CLASSES, sample_table

import committee as c
from committee.analysis.linear import linear_model
from committee.auto.candidate import TableShape
from committee.auto.portfolio import portfolio
from committee.core.rules.weighted_sum import WeightedSum
from committee.interop.onnx import graph, trees
from committee.learners.dense.neighbours import NeighboursRegressor


def assert_same(model, X, tolerance=1e-11, fed=None):
    served = serve(c.to_onnx(model), X if fed is None else fed)
    assert len(served) == 1 + hasattr(model, "predict_proba")
    if not is_classifier(model):
        np.testing.assert_allclose(served[0], model.predict(X), tolerance, tolerance, strict=True)
        return
    assert served[0].tolist() == model.predict(X).tolist()
    for probabilities in served[1:]:
        np.testing.assert_allclose(probabilities, model.predict_proba(X), tolerance, tolerance)


def seeded(model):
    seeds = [name for name in model.get_params() if name.endswith("random_state")]
    return clone(model).set_params(**dict.fromkeys(seeds, 0))


def new_rows():
    """Rows with an unseen category, and missing values where the training rows had none."""
    X = sample_table("regression", 300, seed=1)[0]
    X.loc[:9, "kind"] = "unseen"
    X.loc[10:19, "kind"] = None
    X.loc[15:29, "a"] = np.nan
    return X


def mixed(task):
    kind = "Regressor" if task == "regression" else "Classifier"
    return [
        ("forest", getattr(c, f"RandomForest{kind}")(4, max_depth=4)),
        ("boost", getattr(c, f"GradientBoosting{kind}")(n_estimators=4)),
        ("line", linear_model(task != "regression")),
    ]


SMALL_TREE, SMALL_BOOSTER = c.DecisionTreeClassifier(max_depth=3), mixed("binary")[1][1]
BOOSTERS = [("gradient", SMALL_BOOSTER), ("ada", c.AdaBoostClassifier(n_estimators=4))]
CLASSIFIERS = {
    "stump": c.DecisionStumpClassifier(),
    "tree": c.DecisionTreeClassifier(class_weight="balanced"),
    "forest": c.RandomForestClassifier(6),
    "large forest": c.RandomForestClassifier(400, max_depth=3),
    "extra trees": c.ExtraTreesClassifier(6, min_samples_leaf=3),
    "hard bag": c.BaggingClassifier(n_estimators=6, voting="hard", max_features=2),
    "bag of boosters": c.BaggingClassifier(
        SMALL_BOOSTER, 3, max_features=3, bootstrap_features=True
    ),
    "bag of tiny draws": c.BaggingClassifier(linear_model(True), 12, max_samples=3),
    "samme": c.AdaBoostClassifier(n_estimators=8),
    "m1": c.AdaBoostClassifier(SMALL_TREE, n_estimators=8, algorithm="M1"),
    "one round": c.AdaBoostClassifier(n_estimators=1),
    "boosted lines": c.AdaBoostClassifier(linear_model(True), n_estimators=3),
    "logitboost": c.LogitBoostClassifier(n_estimators=4),
    "logitboosted lines": c.LogitBoostClassifier(linear_model(False), n_estimators=2),
    "gradient": c.GradientBoostingClassifier(n_estimators=100, max_leaf_nodes=4),
    "hard vote": c.VotingClassifier([*mixed("binary"), BOOSTERS[1]], weights=[1, 2, 3, 6]),
    "soft vote": c.VotingClassifier(
        [*mixed("binary"), ("prior", DummyClassifier())], voting="soft"
    ),
    "stack": c.StackingClassifier(mixed("binary"), cv=2),
    "stack with columns": c.StackingClassifier(
        mixed("binary"), cv=2, passthrough=True, refit=False
    ),
    "stack of labels": c.StackingClassifier(mixed("binary"), cv=2, stack_method="predict"),
    "stack of scores": c.StackingClassifier(
        BOOSTERS, cv=2, stack_method="decision_function", refit=False
    ),
    "stack under a line": c.StackingClassifier(
        mixed("binary"), linear_model(True), cv=2, passthrough=True
    ),
    "stack under trees": c.StackingClassifier(
        mixed("binary"), SMALL_BOOSTER, cv=2, passthrough=True
    ),
    "stack under a margin": c.StackingClassifier(BOOSTERS, LinearSVC(), cv=2),
    "stack of a bag's scores": c.StackingClassifier(
        [("bag", c.BaggingClassifier(linear_model(True), 3)), BOOSTERS[0]],
        cv=2,
        stack_method="decision_function",
    ),
    "stack of stacks": c.StackingClassifier(
        [
            ("stack", c.StackingClassifier(BOOSTERS, LinearSVC(), cv=2)),
            ("vote", c.VotingClassifier(BOOSTERS)),
            ("values", c.DecisionTreeRegressor(max_depth=3)),
        ],
        cv=2,
    ),
}
REGRESSORS = {
    "stump": c.DecisionStumpRegressor(),
    "tree": c.DecisionTreeRegressor(),
    "forest": c.RandomForestRegressor(6),
    "extra trees": c.ExtraTreesRegressor(6),
    "subspaces": c.BaggingRegressor(n_estimators=5, max_features=2),
    "median": c.AdaBoostRegressor(n_estimators=9),
    "median of lines": c.AdaBoostRegressor(linear_model(False), n_estimators=4),
    **{
        loss: c.GradientBoostingRegressor(loss=loss, n_estimators=6)
        for loss in ("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma")
    },
    "vote": c.VotingRegressor(
        [*mixed("regression"), ("mean", DummyRegressor())], weights=[1, 2, 3, 1]
    ),
    "stack": c.StackingRegressor(mixed("regression"), cv=2, refit=False),
    "stack with columns": c.StackingRegressor(mixed("regression"), cv=2, passthrough=True),
    "stack under a line": c.StackingRegressor(mixed("regression"), Ridge(), cv=2),
}


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_match(name, task):
    assert_same(seeded(CLASSIFIERS[name]).fit(*sample_table(task)), new_rows())


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors_match(name):
    X, y = sample_table("regression")
    assert_same(seeded(REGRESSORS[name]).fit(X, np.exp(y / 2)), new_rows())


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_every_member_of_the_automatic_committee_matches(task):
    X, y = sample_table(task, 300)
    for entry in portfolio(TableShape(300, 4, 4, 5, N_CLASSES[task])):
        member = seeded(entry.estimator).set_params(**{entry.parameter: entry.values[0]})
        assert_same(member.fit(X, y), new_rows()[30:], tolerance=2e-3)


def test_a_committee_matches_over_several_clusters_of_a_kernel_ridge():
    stages = dict.fromkeys(["boosting", "kernel", "network"], 1)
    model = c.CommitteeRegressor(cv=0.1, recipe={"stages": stages}).fit(
        *sample_table("regression", 2000)
    )
    assert len(model.stack_.named_estimators_["kernel"].predictor_.function.rows) > 1
    for rows in (new_rows(), new_rows()[:1]):  # With one row, some clusters are empty.
        assert_same(model, rows, tolerance=1e-3)


def test_a_wide_table_is_projected_as_in_python():
    X = np.random.default_rng(0).normal(size=(60, 400))
    entry = next(
        each for each in portfolio(TableShape(60, 400, 400, 0, 0)) if each.name == "linear"
    )
    assert_same(seeded(entry.estimator).fit(X, X[:, 0]), X, tolerance=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        c.DecisionTreeRegressor(),
        c.ExtraTreesRegressor(3),
        c.GradientBoostingRegressor(n_estimators=5, min_samples_leaf=2),
        c.AdaBoostRegressor(c.DecisionStumpRegressor(), n_estimators=9),
    ],
)
def test_values_on_a_threshold_and_beside_it_go_to_the_same_side(model):
    rng = np.random.default_rng(0)
    steps = rng.integers(40, size=(120, 5))
    X = steps * [0.1, 1, 1e-3, 1e-310, 1e306] + [0, 2**53 - 50, 1.7e9, 0, 0]
    X[rng.random(X.shape) < 0.03] = np.nan
    X[:3, 0], X[3:6, 0] = np.inf, -np.inf
    model = seeded(model).fit(X, steps.sum(axis=1) + rng.normal(size=120))
    fitted_trees, probes = model.members_.trees, []
    for column, threshold in zip(fitted_trees.feature, fitted_trees.threshold, strict=True):
        with np.errstate(over="ignore"):
            beside = np.nextafter(threshold, [-np.inf, np.inf])
        for value in (threshold, *beside, np.inf, -np.inf, np.nan):
            probes.append(np.where(np.arange(5) == column, value, X))
    predicted = model.predict(np.vstack(probes)).reshape(len(fitted_trees.feature), 6, -1)
    assert (predicted[:, 0] != predicted[:, 2]).any()
    assert_same(model, np.vstack(probes))


@pytest.mark.parametrize("n_levels", [30, 70, 3000])
def test_sets_of_any_size(n_levels):
    rng = np.random.default_rng(0)
    codes = np.r_[rng.integers(n_levels, size=(3000, 2)), rng.integers(12, size=(3000, 2))]
    X = pd.DataFrame(codes, columns=["shop", "item"]).astype(str)
    y = rng.normal(size=n_levels)[codes].sum(axis=1)
    for model in c.RandomForestRegressor(3), c.GradientBoostingRegressor(min_samples_leaf=2):
        model = seeded(model).set_params(n_estimators=3)
        assert_same(model.fit(X, y), pd.concat([X, X[:50] + "?"]))
        assert model.members_.trees.is_categorical.any()


def test_sets_end_in_nan_and_none_is_empty():
    offsets, codes = np.array([0, 2, 2, 5, 5]), np.array([7, 9000, 0, 2, 63], np.uint32)
    nothing, end = 2.0**30, np.nan
    expected = [7, 9000, end, nothing, end, 0, 2, 63, end, nothing, end]
    np.testing.assert_array_equal(trees._membership_values(offsets, codes), expected)


@pytest.mark.parametrize(
    ("levels", "unseen", "tensor_type"),
    [
        (["", "?", "None", "löss"], "nan", "string"),
        ([-1, 0, 7, 40], 3, "double"),
        ([0.5, 1e-300, 3.0, np.inf], 0.0, "double"),
        ([False, True], None, "double"),
        ([0, 2**60, 2**60 + 1, 2**60 + 2], 2**60 + 3, "int64"),
        ([2**63 + 1, 2**63 + 2], 5, "string"),
        ([1, "two", 3.5], "four", "string"),
    ],
)
def test_categories_match_by_value(levels, unseen, tensor_type):
    def frame(values):
        return pd.DataFrame({"kind": pd.Series(values, dtype=object)})

    X = frame([*levels, None] * 30)
    tree = c.DecisionTreeRegressor(categorical_features=["kind"])
    tree.fit(X, np.tile(np.arange(len(levels) + 1), 30))
    proto = c.to_onnx(tree)
    served = serve(proto, frame([*levels, None, unseen]))[0]
    assert served.tolist() == [*range(len(levels) + 1), len(levels)]
    declared = proto.graph.input[0].type.tensor_type.elem_type
    assert declared == getattr(graph.helper.TensorProto, tensor_type.upper())


def test_categories_that_read_alike_are_refused():
    X = pd.DataFrame({"kind": [1, "1", "a"] * 5})
    with pytest.raises(ValueError, match=r"'kind'.*tell apart"):
        c.to_onnx(c.DecisionTreeRegressor().fit(X, range(15)))


@pytest.mark.parametrize(
    "labels",
    [[False, True], [-3, 2**62], [1.0, 2.0], ["ü", "a\nb"], np.array([3, 200], np.uint8)],
)
def test_labels_keep_their_type(labels):
    served = serve(c.to_onnx(c.DecisionTreeClassifier().fit([[0], [1]], labels)), [[0], [1]])[0]
    assert [*map(repr, served.tolist())] == [*map(repr, np.array(labels).tolist())]


def test_dates_are_seconds_and_date_labels_are_text():
    X = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=40, freq="250ms")})
    X["wait"], days = X["at"].diff(), np.array(["2020-01-01", "2021-06-30"], "datetime64[D]")
    assert_same(c.DecisionTreeRegressor().fit(X, np.arange(40) % 7), X)
    proto = c.to_onnx(c.DecisionTreeClassifier().fit(X[:2], days))
    assert [each[:10] for each in serve(proto, X[:2])[0]] == ["2020-01-01", "2021-06-30"]


def test_an_array_is_one_matrix_with_categories_or_sparse():
    X, y = sample_table("multiclass", numeric=True)
    X = X.to_numpy()
    forest = seeded(c.RandomForestClassifier(3, categorical_features=[2]))
    members = [("forest", forest), ("line", make_pipeline(StandardScaler(), LogisticRegression()))]
    stack = c.StackingClassifier(members, cv=2, passthrough=True).fit(X, y)
    assert [each.name for each in c.to_onnx(stack).graph.input] == ["X"]
    assert_same(stack, X + np.array([0, 0, 1, 0]))
    X_sparse = sparse.csr_array(X.clip(0))
    stack = c.StackingClassifier(BOOSTERS, cv=2, passthrough=True).fit(X_sparse, y)
    assert_same(stack, X_sparse, fed=X_sparse.toarray())


def test_an_array_with_text_has_an_input_for_each_column():
    X, y = sample_table("regression", 100)
    tree = c.DecisionTreeRegressor().fit(X.to_numpy(), y)
    assert_same(tree, X.to_numpy(), fed=X.set_axis(["x0", "x1", "x2", "x3"], axis=1))


def test_columns_keep_names_that_the_graph_also_wants():
    X, y = sample_table("binary", 100)
    X.columns = ["prediction", "", "_0", "größe [m]"]
    model = c.DecisionTreeClassifier().fit(X, y)
    proto = c.to_onnx(model)
    assert [each.name for each in proto.graph.input] == ["prediction", "'", "_0", "größe [m]"]
    assert [each.name for each in proto.graph.output] == ["prediction'", "probabilities"]
    assert_same(model, X)


def test_the_metadata_tells_the_classes_and_levels():
    metadata = {
        p.key: json.loads(p.value) for p in c.to_onnx(fitted("multiclass", "forest")).metadata_props
    }
    assert metadata["classes"] == ["ash", "elm", "oak"]
    assert metadata["inputs"]["a"] == {"column": "a", "kind": "number", "missing": None}
    kind = {"column": "kind", "kind": "category", "missing": "", "levels": list("vwxyz")}
    assert metadata["inputs"]["kind"] == kind


def test_members_fitted_beforehand_keep_their_columns_levels_and_classes():
    X, y = sample_table("multiclass")
    known = (y != "ash") & (X["kind"] != "v")
    early = clone(SMALL_BOOSTER).fit(X.loc[known, ["kind", "a"]], y[known])
    members = [("early", FrozenEstimator(early)), BOOSTERS[1]]
    assert_same(c.VotingClassifier(members, voting="soft").fit(X, y), new_rows())
    stack = c.StackingClassifier(members, cv=2, stack_method="decision_function")
    assert_same(stack.fit(X, y), new_rows())


def test_several_targets_lone_leaves_one_class_and_an_empty_column():
    X, y = sample_table("regression", 100)
    assert_same(seeded(c.RandomForestRegressor(3)).fit(X, np.c_[y, -y, y**2]), X)
    assert_same(c.DecisionTreeRegressor().fit(X, np.full(100, 3.0)), X)
    assert_same(seeded(c.RandomForestClassifier(40)).fit(X[:4], [0, 0, 0, 1]), X)
    assert_same(seeded(c.RandomForestClassifier(2)).fit(X, ["only"] * 100), X)
    empty = X.assign(kind=pd.Categorical([None] * 100))
    assert_same(c.StackingRegressor(mixed("regression"), cv=2, passthrough=True).fit(empty, y), X)


def test_a_pruned_model_matches():
    X, y = sample_table("multiclass", 300)
    forest = c.RandomForestClassifier(12, random_state=0).fit(X[:150], y[:150])
    pruned = c.analysis.prune(forest, X[150:], y[150:])
    assert len(pruned.estimators_) < 12
    assert_same(pruned, new_rows())


def test_tied_classes_go_to_the_first():
    X, y = sample_table("multiclass")
    forest = seeded(c.RandomForestClassifier(90)).fit(X, np.random.default_rng(0).permutation(y))
    rows = sample_table("multiclass", 3000, seed=1)[0]
    ranked = np.sort(forest.predict_proba(rows))
    assert (ranked[:, -1] == ranked[:, -2]).sum() > 10
    assert_same(forest, rows)


def test_the_reference_runtime_agrees_too():
    # The reference runtime reads category sets depth first, and not in the order of the nodes as
    # the specification says. In the trees of the first three rounds, the two orders agree.
    X, y = sample_table("multiclass")
    model = c.GradientBoostingClassifier(n_estimators=3).fit(X, y)
    feed = {name: X[name].to_numpy()[:40] for name in X}
    probabilities = ReferenceEvaluator(c.to_onnx(model)).run(["probabilities"], feed)[0]
    np.testing.assert_allclose(probabilities, model.predict_proba(X[:40]))


class Line(LinearRegression):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            c.StackingClassifier([BOOSTERS[0], ("in", c.VotingClassifier([("nb", GaussianNB())]))]),
            "member 'nb' of member 'in' of the model: GaussianNB",
        ),
        (c.StackingClassifier(BOOSTERS, GaussianNB(), cv=2), "final_estimator .*: GaussianNB"),
        (
            c.BaggingRegressor(make_pipeline(Normalizer(), Ridge()), 2),
            "step 'normalizer' .*StandardScaler",
        ),
        (c.VotingRegressor([("own", Line())]), "member 'own' of the model: Line"),
        (c.VotingClassifier([("coin", DummyClassifier(strategy="uniform"))]), "member 'coin'"),
    ],
)
def test_an_external_member_is_refused_by_name_before_trees_are_written(
    model, message, monkeypatch
):
    X, y = sample_table("regression", 100, numeric=True)
    monkeypatch.delattr(trees, "_split_nodes")
    with pytest.raises(TypeError, match=message):
        c.to_onnx(clone(model).fit(X, y > 0 if is_classifier(model) else y))


class UnknownRule(WeightedSum):
    pass


class Unknown:
    pass


def test_a_rule_or_link_without_a_converter_is_refused():
    forest = c.RandomForestRegressor(2, random_state=0).fit(*sample_table("regression", 50))
    rule = forest.rule_
    forest.rule_ = UnknownRule(rule.weights, rule.base)
    with pytest.raises(TypeError, match="the model: UnknownRule has no ONNX form"):
        c.to_onnx(forest)
    forest.rule_ = replace(rule, link="probit")
    with pytest.raises(TypeError, match="the link 'probit' has no ONNX form"):
        c.to_onnx(forest)


def test_a_predictor_or_dense_function_without_a_converter_is_refused():
    model = NeighboursRegressor(random_state=0).fit(*sample_table("regression", 50))
    for predictor in (replace(model.predictor_, function=Unknown()), Unknown()):
        model.predictor_ = predictor
        with pytest.raises(TypeError, match="the model: Unknown has no ONNX form"):
            c.to_onnx(model)


def test_what_is_not_a_fitted_model_is_refused():
    with pytest.raises(NotFittedError):
        c.to_onnx(c.RandomForestClassifier())
    with pytest.raises(TypeError, match="not GaussianNB"):
        c.to_onnx(GaussianNB())


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_the_size_limit_holds_and_is_not_far_off(task, monkeypatch):
    kind = c.RandomForestRegressor if task == "regression" else c.RandomForestClassifier
    forest = seeded(kind(30)).fit(*sample_table(task, 2000))
    size = c.to_onnx(forest).ByteSize()
    monkeypatch.setattr(graph, "MAX_BYTES", int(1.3 * size))
    c.to_onnx(forest)
    monkeypatch.setattr(graph, "MAX_BYTES", size)
    monkeypatch.delattr(trees, "_split_nodes")
    with pytest.raises(ValueError, match="the format holds 2"):
        c.to_onnx(forest)


def test_without_onnx_the_error_names_the_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("committee.interop.onnx")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"committee\[onnx\]"):
        import_module("committee.interop.onnx")
