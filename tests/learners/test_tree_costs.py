"""Trees take the memory that the job needs: on wide tables, empty columns and many classes."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import committee
from committee.engine.binning.columns import ColumnSubset
from committee.engine.shap.values import add_shap_values
from committee.learners.trees import sparse_values

MEGABYTE = 2**20
N_HASHED_COLUMNS = 2**18


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def seeded(name, *arguments, **parameters):
    model = getattr(committee, name)(*arguments, **parameters)
    settings = {"random_state": 0, "n_jobs": 1}
    return model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_a_short_wide_table_takes_a_few_times_its_size(name):
    X = np.random.default_rng(0).standard_normal((100, 30_000))
    y = (X[:, 0] > 0).astype(int)
    model = seeded(name, 2).fit(X[:, :5], y)
    assert peak_bytes(model.fit, X, y) < 3 * X.nbytes


def hashed_tables(container="csr"):
    """A table, the same among many empty columns, the columns' positions there, and labels."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 40), density=0.2, format="csr", rng=rng)
    positions = np.sort(rng.choice(N_HASHED_COLUMNS, 40, replace=False))
    wide = sparse.csr_array((X.data, positions[X.indices], X.indptr), (300, N_HASHED_COLUMNS))
    y = (X[:, :6].toarray() @ rng.normal(size=(6, 3))).argmax(axis=1)
    return X, wide.asformat(container), positions, y


GROWERS_OF_TREES = [
    seeded("DecisionTreeClassifier", max_features=0.3),
    seeded("DecisionStumpClassifier"),
    seeded("RandomForestClassifier", 20, oob_score=True),
    seeded("ExtraTreesRegressor", 20),
    seeded("AdaBoostClassifier", n_estimators=20),
    seeded("LogitBoostClassifier", n_estimators=7),
    seeded("GradientBoostingClassifier", n_estimators=7, max_features=0.5, n_iter_no_change=3),
    seeded("GradientBoostingRegressor", n_estimators=7, loss="absolute_error"),
]


@pytest.mark.parametrize("container", ["csr", "csc"])
@pytest.mark.parametrize("model", GROWERS_OF_TREES, ids=lambda model: type(model).__name__)
def test_empty_columns_change_no_model_and_cost_little(model, container):
    X, wide, positions, y = hashed_tables(container)
    plain = clone(model).fit(X, y)
    padded = clone(model)
    # Only the record of the table's columns grows with their number, and a copy of some rows.
    assert peak_bytes(padded.fit, wide, y) < 40 * N_HASHED_COLUMNS + 2 * wide.indptr.nbytes
    method = "predict_proba" if hasattr(plain, "predict_proba") else "predict"
    assert_array_equal(getattr(padded, method)(wide), getattr(plain, method)(X))
    assert peak_bytes(padded.predict, wide) < 2 * MEGABYTE
    assert_allclose(padded.feature_importances_[positions], plain.feature_importances_, atol=1e-15)
    assert peak_bytes(getattr, padded, "feature_importances_") < 40 * N_HASHED_COLUMNS


def test_entries_in_columns_that_were_empty_change_no_prediction():
    _, wide, positions, y = hashed_tables()
    model = seeded("RandomForestClassifier", 5).fit(wide, y)
    others = np.setdiff1d([0, *(positions + 1), N_HASHED_COLUMNS - 1], positions)
    extra = sparse.lil_array(wide.shape)
    extra[:, others] = 9.0
    assert_array_equal(model.predict_proba(wide + extra.tocsr()), model.predict_proba(wide))
    assert_array_equal(model.predict_proba(wide[:3].toarray()), model.predict_proba(wide[:3]))


@pytest.mark.parametrize("member", ["DecisionTreeClassifier", "DecisionStumpClassifier"])
@pytest.mark.parametrize("max_features", [1, 0.5])
def test_bagged_trees_keep_to_their_own_columns_among_empty_ones(member, max_features):
    _, wide, _, y = hashed_tables()
    wide = wide[:, : N_HASHED_COLUMNS // 8]
    bag = seeded("BaggingClassifier", seeded(member), 3, max_features=max_features).fit(wide, y)
    outputs = []
    for position, columns in enumerate(bag.estimators_features_):
        assert np.isin(bag.members_.trees[position].feature, columns).all()
        outputs.append(bag.estimators_[position].predict_proba(wide[:, columns]))
    assert_allclose(bag.predict_proba(wide), np.mean(outputs, axis=0))


def test_a_constraint_stays_with_its_column_among_empty_ones():
    X, wide, positions, y = hashed_tables()
    signs = np.resize([1, -1, 0], X.shape[1])
    wide_signs = np.zeros(N_HASHED_COLUMNS, int)
    wide_signs[positions] = signs
    plain = seeded("DecisionTreeRegressor", monotonic_cst=signs).fit(X, y)
    padded = seeded("DecisionTreeRegressor", monotonic_cst=wide_signs).fit(wide, y)
    assert_array_equal(padded.predict(wide), plain.predict(X))


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "DecisionStumpRegressor"])
def test_a_table_with_no_entry_gives_the_mean(name):
    X = sparse.csr_array((4, N_HASHED_COLUMNS))
    assert_allclose(seeded(name).fit(X, [1, 2, 3, 6]).predict(X), 3)


def test_a_table_with_few_empty_columns_keeps_them():
    assert ColumnSubset.non_empty(sparse.csr_array([[1.0, 0, 2]])).kept is None


@pytest.mark.parametrize("has_background", [False, True])
def test_empty_columns_change_no_shap_value_and_cost_little(has_background):
    X, wide, positions, y = hashed_tables()
    trees = seeded("RandomForestRegressor", 4, max_depth=4).fit(X, y).members_.trees

    def explain(trees, table, total):
        background = table[20:30] if has_background else None
        players = np.arange(table.shape[1])
        add_shap_values(trees, table[:3], background, total, np.ones(4), np.zeros(4), players, 1)

    expected = np.zeros((3, X.shape[1], 1))
    explain(trees, X.toarray(), expected)
    found = np.zeros((3, N_HASHED_COLUMNS, 1))
    wide_trees = trees.with_features(positions, N_HASHED_COLUMNS)
    assert peak_bytes(explain, wide_trees, wide, found) < 20 * N_HASHED_COLUMNS
    assert_array_equal(found[:, positions], expected)
    assert np.count_nonzero(found) == np.count_nonzero(expected) > 0


def many_classes(n_classes, n_rows):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    return rng.normal(size=(n_classes, 5))[y] + 0.5 * rng.normal(size=(n_rows, 5)), y


@pytest.mark.parametrize("min_samples_leaf", [1, 3])
def test_a_forest_of_many_classes_takes_memory_for_its_rows_only(min_samples_leaf):
    X, y = many_classes(500, 1500)
    model = seeded("RandomForestClassifier", 30, min_samples_leaf=min_samples_leaf)
    clone(model).fit(X[:50], y[:50] % 2)
    assert peak_bytes(model.fit, X, y) < 15 * MEGABYTE
    assert len(pickle.dumps(model)) < 60 * 30 * len(X)


def results_of(model, X, y):
    """What a model gives for these rows, through every way to its leaves."""
    model = clone(model).fit(X, y)
    members = model.members_
    results = [model.predict_proba(X), model.predict_proba(X[:1]), model.feature_importances_]
    results += [members.as_trees(votes).values for votes in (False, True)]
    if hasattr(model, "to_text"):
        return members, [*results, model.to_text()]
    results += [model.estimators_[-1].predict_proba(X), members[::-2].as_trees().values]
    for votes in False, True:
        results += members.outputs(model._table(X), votes)
    return members, results


@pytest.mark.parametrize(
    "model",
    [
        seeded("DecisionTreeClassifier", ccp_alpha=0.002),
        seeded("RandomForestClassifier", 5, min_samples_leaf=2),
        seeded(
            "AdaBoostClassifier",
            seeded("DecisionTreeClassifier", min_samples_leaf=2),
            n_estimators=4,
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_sparse_leaves_give_the_results_of_dense_ones(model, monkeypatch):
    X, y = many_classes(80, 400)
    members, found = results_of(model, X, y)
    assert members.sparse_values is not None
    monkeypatch.setattr(sparse_values, "_MIN_CLASSES", 1000)
    members, expected = results_of(model, X, y)
    assert members.sparse_values is None
    for one, other in zip(found, expected, strict=True):
        assert_array_equal(one, other)


def test_a_warm_start_joins_dense_and_sparse_leaves_and_they_are_saved(tmp_path):
    X, y = many_classes(80, 400)
    model = seeded("RandomForestClassifier", 2, max_depth=1, warm_start=True).fit(X, y)
    shallow = model.predict_proba(X)
    assert model.members_.sparse_values is None
    model.set_params(n_estimators=4, max_depth=None).fit(X, y)
    assert model.members_.sparse_values is not None
    deep = np.mean([tree.predict_proba(X) for tree in model.estimators_[2:]], axis=0)
    assert_allclose(model.predict_proba(X), (shallow + deep) / 2)
    committee.save(model, tmp_path / "forest")
    assert_array_equal(committee.load(tmp_path / "forest").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("field", ["row", "label"])
@pytest.mark.parametrize("index", [-1, 10**6])
def test_a_sparse_value_outside_the_trees_is_refused(field, index):
    X, y = many_classes(80, 400)
    model = seeded("DecisionTreeClassifier").fit(X, y)
    entries = model.members_.sparse_values.copy()
    entries[field][3] = index
    model.members_ = replace(model.members_, sparse_values=entries)
    with pytest.raises(ValueError, match="damaged"):
        model.predict(X)
