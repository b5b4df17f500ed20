import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import FitCallback
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from support import cluster_spies as spies
from support.estimators import NAMES, build, output
from support.tables import sample_table

import committee as c
from committee import analysis


def on_dask(X, y, n_partitions=4, **others):
    """X, y and the other columns, out of one Dask DataFrame."""
    frame = dd.from_pandas(X.assign(y=y, **others).reset_index(drop=True), n_partitions)
    return frame[list(X)], frame["y"], *(frame[name] for name in others)


def of_partitions(partitions):
    """X and y of exactly these partitions, whatever their types."""
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_delayed(
            [*map(dask.delayed, partitions)], partitions[0][:0], verify_meta=False
        )
    return frame.drop(columns="y"), frame["y"]


def in_shards_of(n_rows, X):
    return dask.config.set({"committee.shard-size": 8 * n_rows * X.shape[1]})


@pytest.mark.parametrize(
    ("task", "key"),
    [("multiclass", "y"), ("regression", "y"), ("multiclass", "a"), ("regression", "kind")],
)
def test_a_sorted_file_learns_as_well_as_a_local_fit(client, task, key):
    (X, y), (X_new, y_new) = sample_table(task, 6000), sample_table(task, 2000, seed=1)
    X = X.assign(y=y).sort_values(key)
    y, kind = (
        X.pop("y"),
        c.RandomForestRegressor if task == "regression" else c.RandomForestClassifier,
    )
    with in_shards_of(3000, X):
        sharded, local = (
            kind(30, min_samples_leaf=5, random_state=0).fit(*given)
            for given in (on_dask(X, y, 12), (X, y))
        )
    loss = root_mean_squared_error if task == "regression" else log_loss
    assert sharded.schema_ == local.schema_
    assert loss(y_new, output(sharded, X_new)) < 1.1 * loss(y_new, output(local, X_new))


@pytest.mark.parametrize(("n_partitions", "n_shards"), [(12, 2), (2, 7), (9, 5)])
def test_each_row_is_in_one_shard_and_no_member_has_all(
    client, monkeypatch, n_partitions, n_shards
):
    monkeypatch.setattr("committee.data.shards._MAX_BRANCHES", 3)
    X = pd.DataFrame({"row": np.arange(700)})
    with in_shards_of(700 // n_shards, X):
        model = c.BaggingRegressor(spies.Witness(), n_shards, bootstrap=False)
        model.fit(*on_dask(X, X["row"], n_partitions, weight=X["row"] + 1))
    assert sorted(np.concatenate([each.rows_["row"] for each in model])) == list(range(700))
    for member in model:
        assert member.process_ != os.getpid()
        assert len(member.rows_) == 700 // n_shards
        assert abs(member.rows_["row"].mean() - 350) < 50
        assert_array_equal(member.weight_, member.rows_["row"] + 1)


def test_the_table_never_comes_here(client, monkeypatch):
    from distributed.comm import tcp

    monkeypatch.setattr(tcp, "from_frames", tcp.from_frames)  # It is put back afterwards.
    # This counts for the client and for the scheduler, which share this process.
    spies.count_received_bytes()
    X = dd.from_dask_array(da.random.default_rng(0).normal(size=(100_000, 20), chunks=(10_000, 20)))
    spies.take_received_bytes()
    model = c.RandomForestClassifier(8, max_depth=2, max_features=None, oob_score=True)
    assert model.fit(X, X[0] > 0).oob_score_ > 0.99
    assert (model.predict(X) == (X[0] > 0)).mean().compute() > 0.99
    assert 0 < spies.take_received_bytes() < 0.1 * 100_000 * 20 * 8
    spies.wait_until(lambda: not client.cluster.scheduler.tasks)  # Nor do the workers keep it.


@pytest.mark.parametrize("n_partitions", [1, 5])
def test_a_table_within_one_shard_gives_the_bits_of_a_local_fit(client, n_partitions):
    X, y = sample_table("multiclass", 300)
    sharded, local = (
        c.RandomForestClassifier(30, class_weight="balanced", oob_score=True, random_state=0).fit(
            *a
        )
        for a in (on_dask(X, y, n_partitions), (X, y))
    )
    assert_array_equal(sharded.predict_proba(X), local.predict_proba(X))
    assert sharded.oob_score_ == pytest.approx(local.oob_score_)


def test_partitions_of_unlike_types_make_one_schema(client):
    def partition(soil, note, size, y):
        grade = pd.Categorical(["low"] * 30, ["low", "high"])
        columns = {
            "soil": pd.Categorical([soil] * 30),
            "note": pd.Series([note] * 30, dtype=object),
        }
        return pd.DataFrame(columns | {"size": size, "grade": grade, "y": y})

    partitions = [
        partition("sand", None, 1, "oak"),
        partition("clay", "wet", 1.5, "elm"),
        partition(None, 7, 1, "ash"),
    ]
    partitions = [
        partitions[0][:0],
        *partitions,
        partitions[1][:0],
        partition("peat", "dry", np.nan, "ash"),
    ]
    model, whole = (
        c.BaggingClassifier(random_state=0).fit(*of_partitions(partitions)),
        pd.concat(partitions),
    )
    levels = ("clay", "peat", "sand"), (7, "dry", "wet"), None, ("low", "high")
    assert model.schema_.levels == levels
    assert model.classes_.tolist() == ["ash", "elm", "oak"]
    assert_array_equal(model.predict(whole), whole["y"])
    assert_array_equal(model.predict(of_partitions(partitions)[0]).compute(), whole["y"])


def test_labels_are_paired_across_unlike_partitions(client):
    X, y = on_dask(*sample_table("regression", 300), 5)
    rows, forest = X.compute(), c.ExtraTreesRegressor(4, random_state=0)
    expected = forest.fit(X, y).predict(rows)
    for other in y.repartition(npartitions=3), y.to_dask_array(lengths=True).rechunk(41):
        assert_array_equal(forest.fit(X, other).predict(rows), expected)
    with pytest.raises(ValueError, match="index of y differs"):
        forest.fit(X, y.to_frame().sort_values("y")["y"])
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        forest.fit(X, y[y > 0])
    with pytest.raises(TypeError, match="y is not"):
        forest.fit(X, y.compute())


def test_small_parquet_files_with_unknown_categories(client, tmp_path):
    X, y = sample_table("multiclass", 300)
    dd.from_pandas(X.assign(y=y).sort_values("kind", ignore_index=True), 6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).astype({"kind": "category"})
    model = c.ExtraTreesClassifier(20).fit(frame[["a", "b", "kind"]], frame["y"])
    assert model.schema_.levels[2] == tuple("vwxyz")
    assert model.score(X, y) > 0.85


def test_rows_keep_their_labels_through_a_shuffle(client):
    X = pd.DataFrame({"a": np.arange(400.0), "key": np.arange(400) % 17})
    frame = dd.from_pandas(X.assign(y=X["a"]), 8).shuffle("key", ignore_index=True)
    assert c.BaggingRegressor().fit(frame[["a"]], frame["y"]).score(X[["a"]], X["a"]) > 0.99


def test_weights_count_across_partitions(client):
    X, y = pd.DataFrame({"a": np.zeros(400)}), np.repeat(["ash", "elm", "oak", "oak"], 100)
    given = on_dask(X, y, 8, weight=np.repeat([0.0, 1.0, 1.0, 2.0], 100))
    model = c.ExtraTreesClassifier(2)
    assert_allclose(model.fit(*given).predict_proba(X[:1]), [[0, 0.25, 0.75]])
    model.set_params(class_weight="balanced")
    assert_allclose(model.fit(*given).predict_proba(X[:1]), [[0, 0.5, 0.5]])


def test_out_of_bag_scores_are_honest_and_keep_groups_whole(client):
    rng, patient = np.random.default_rng(0), np.arange(2000) % 250
    X, y = pd.DataFrame(rng.normal(size=(250, 4))[patient]), rng.integers(2, size=250)[patient]
    X += rng.normal(scale=1e-3, size=X.shape)
    X, y, groups = on_dask(X.add_prefix("x"), y, patient=patient)
    forest = c.RandomForestClassifier(20, oob_score=True, random_state=0)
    assert forest.fit(X, y).oob_score_ > 0.95
    assert 0.35 < forest.fit(X, y, groups=groups).oob_score_ < 0.65


class Stopper(FitCallback):
    def __init__(self, n_members):
        self.n_left = n_members

    def on_fit_task_end(self, estimator, context):
        self.n_left -= 1
        return self.n_left == 0


def test_a_stopped_fit_can_be_continued(client):
    X, y = sample_table("regression", 300)
    given, settings = on_dask(X, y), {"n_estimators": 9, "max_features": 2, "random_state": 0}
    model = c.BaggingRegressor(warm_start=True, **settings).set_callbacks(Stopper(3)).fit(*given)
    whole = c.BaggingRegressor(**settings).fit(*given)
    assert len(model) == 3
    model.set_callbacks().fit(*given)
    assert_array_equal(model.estimators_features_, whole.estimators_features_)
    for index, columns in enumerate(model.estimators_features_[:3]):
        own = X.iloc[:, columns]
        assert_array_equal(model[index].predict(own), whole[index].predict(own))


@pytest.mark.parametrize("member", [None, LogisticRegression()])
def test_the_model_is_an_ordinary_one(client, tmp_path, member):
    X, y = sample_table("multiclass", 300, numeric=member is not None)
    model = c.BaggingClassifier(member, 5, max_features=3, random_state=0).fit(*on_dask(X, y))
    c.save(model, tmp_path / "model")
    loaded = c.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    explained = analysis.feature_contributions(loaded, X[:20])
    assert_allclose(explained.outputs, model.predict_proba(X[:20]), atol=1e-9)
    assert not hasattr(loaded, "estimators_samples_")


def test_what_would_gather_or_lose_rows_is_refused(client):
    X, y = on_dask(*sample_table("regression", 100))
    with in_shards_of(50, X), pytest.raises(ValueError, match="makes 2 shards"):
        c.BaggingRegressor(n_estimators=1).fit(X, y)
    with pytest.raises(ValueError, match="keep_targets"):
        c.RandomForestRegressor(keep_targets=True).fit(X, y)
    with pytest.raises(ValueError, match="0 sample"):
        c.BaggingRegressor().fit(X[y > 99], y[y > 99])
    with pytest.raises(ValueError, match="non-zero"):
        c.BaggingRegressor().fit(X, y, y * 0)
    with pytest.raises(ValueError, match="Negative"):
        c.BaggingRegressor().fit(X, y, y)


def test_without_a_cluster_nothing_is_read():
    X, y = on_dask(*sample_table("regression", 100))
    X = X.map_partitions(spies.refuse, meta=X.head(0))
    for name in NAMES:
        is_bagged = name.startswith(("Bagging", "RandomForest", "ExtraTrees"))
        with pytest.raises((TypeError, ValueError), match="Client" if is_bagged else "one place"):
            build(name).fit(X, y)


def test_a_killed_worker_changes_no_bit(client, killer):
    X, y = sample_table("multiclass", 3000)
    with in_shards_of(250, X):
        undisturbed, disturbed = (
            c.RandomForestClassifier(24, oob_score=True, random_state=0) for _ in "ab"
        )
        undisturbed.fit(*on_dask(X, y))
        disturbed.set_callbacks(killer(1)).fit(*on_dask(X, y))
    assert_array_equal(disturbed.predict_proba(X), undisturbed.predict_proba(X))
    assert disturbed.oob_score_ == undisturbed.oob_score_


def test_copies_in_other_shards_do_not_flatter_and_training_rows_are_known(client):
    rng = np.random.default_rng(0)
    rows = np.arange(1200) % 300
    X = pd.DataFrame(rng.normal(size=(300, 3))[rows], columns=list("abc"))
    coin = rng.integers(2, size=300)[rows]
    with in_shards_of(600, X):
        model = c.RandomForestClassifier(40, oob_score=True, random_state=0).fit(*on_dask(X, coin))
    assert model.oob_score_ == pytest.approx(0.5, abs=0.08)
    with pytest.raises(ValueError, match="needs new rows"):
        analysis.conformal(model, X[:100], coin[:100], cv="prefit")
