import os
import time
from contextlib import contextmanager

import dask
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.callback import FitCallback
from sklearn.tree import DecisionTreeRegressor
from support import cluster_spies as spies
from support.estimators import NAMES, build, output
from support.tables import sample_table

import committee as c
from committee.parallel.executor import Workload, open_executor

DISTRIBUTED = ("Bagging", "RandomForest", "ExtraTrees", "Voting", "Stacking", "Committee")


def on_cluster(model, *arguments, **options):
    with joblib.parallel_config("dask", wait_for_workers_timeout=60):
        return model.fit(*arguments, **options)


def n_tasks_run(client):
    prefixes = client.cluster.scheduler.task_prefixes
    return prefixes["committee-fit"].state_counts["memory"] if "committee-fit" in prefixes else 0


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith(DISTRIBUTED)])
def test_workers_give_the_bits_of_a_local_fit(client, name):
    X, y = sample_table("multiclass" if name.endswith("Classifier") else "regression", 300)
    before = n_tasks_run(client)
    weight = np.arange(300) % 3
    there = on_cluster(build(name), X, y, weight)
    assert n_tasks_run(client) >= before + 2
    assert_array_equal(output(there, X), output(build(name).fit(X, y, weight), X))


def test_a_committee_searches_as_it_does_locally(client):
    X, y = sample_table("binary", 60)
    there, here = on_cluster(c.CommitteeClassifier(cv=2), X, y), c.CommitteeClassifier(cv=2)
    assert there.recipe_ == here.fit(X, y).recipe_
    assert max(there.recipe_["stages"].values()) > 1
    assert_array_equal(there.predict_proba(X), here.predict_proba(X))


def test_a_spent_time_budget_stops_after_the_first_stage(client):
    model = on_cluster(c.CommitteeRegressor(time_budget=1e-6), *sample_table("regression", 300))
    assert sum(model.recipe_["stages"].values()) == 1


@pytest.mark.parametrize("member", [None, DecisionTreeRegressor()])
def test_warm_starts_and_out_of_bag_scores_are_those_of_a_local_fit(client, member):
    X, y = sample_table("regression", 300, numeric=True)
    settings = {"max_features": 3, "oob_score": True, "random_state": 0}
    there = on_cluster(c.BaggingRegressor(member, 25, warm_start=True, **settings), X, y)
    on_cluster(there.set_params(n_estimators=40), X, y)
    here = c.BaggingRegressor(member, 40, **settings).fit(X, y)
    assert_array_equal(there.oob_prediction_, here.oob_prediction_)
    assert_array_equal(there.predict(X), here.predict(X))


def test_every_worker_fits_members_and_predictions_stay_here(client, tmp_path):
    X, y = sample_table("regression", 2500, numeric=True)
    model = on_cluster(c.BaggingRegressor(spies.Witness(tmp_path, 2), 8), X, y)
    assert {each.process_ for each in model} == set(client.run(os.getpid).values())
    assert {each.n_threads_ for each in model} == {1}
    with joblib.parallel_config("dask"):
        assert set(model.predict(X)) == {os.getpid()}


def test_few_tasks_share_a_workers_threads(client):
    vote = c.VotingRegressor([("one", spies.Witness()), ("two", spies.Witness())])
    assert [
        each.n_threads_ for each in on_cluster(vote, *sample_table("regression", 50)).estimators_
    ] == [2, 2]


def test_an_ensemble_on_a_worker_stays_there(client):
    bag = c.BaggingRegressor(spies.Witness(), 8)
    process, bag = client.submit(
        spies.fit_as_joblib_would, bag, *sample_table("regression", 50)
    ).result()
    assert {each.process_ for each in bag} == {process}


@pytest.fixture
def without_timed_dropping(client):
    """Dask drops spare copies on a timer, which may strike just after a broadcast."""
    client.amm.stop()
    yield
    client.amm.start()


def test_data_reaches_each_worker_once(client, without_timed_dropping):
    X = np.random.default_rng(0).normal(size=(4000, 100))
    frame = sample_table("regression", 4000)[0].join(pd.DataFrame(X).add_prefix("x"))
    client.run(spies.count_received_bytes)
    forest = c.RandomForestRegressor(16, max_depth=2, max_features=1)
    stages = {"stages": {"shallow boosting": 2, "linear": 1}}
    for model in (
        forest,
        c.BaggingRegressor(spies.Witness(), 16, max_samples=5),
        c.StackingRegressor([("one", forest), ("two", forest)], cv=3),
        c.CommitteeRegressor(recipe=stages, cv=2).set_callbacks(ReplicaDropper(client)),
    ):
        client.run(spies.take_received_bytes)
        on_cluster(model, frame, X[:, 0])
        for n_bytes in client.run(spies.take_received_bytes).values():
            assert X.nbytes < n_bytes < 1.5 * X.nbytes


class ReplicaDropper(FitCallback):
    """Between stages, has Dask drop the copies that it takes for unneeded."""

    def __init__(self, client):
        self.manager = client.amm

    def on_fit_task_end(self, estimator, context):
        self.manager.run_once()
        time.sleep(0.05)
        return False


def test_an_error_on_a_worker_is_raised_here_and_frees_the_cluster(client):
    with pytest.raises(ValueError, match="max_depth must be"):
        on_cluster(c.RandomForestRegressor(max_depth=0), *sample_table("regression", 50))
    spies.wait_until(lambda: not client.cluster.scheduler.tasks)


def test_cancelled_tasks_stop(client):
    X, y = sample_table("regression", 2000)
    booster = c.GradientBoostingRegressor

    def work(n_rounds):
        return len(booster(n_estimators=n_rounds, max_leaf_nodes=2).fit(X, y).members_)

    with joblib.parallel_config("dask"), open_executor(work, 1, Workload.FITS) as executor:
        results = executor.map([1, 2_000_000])
        assert next(results) == 1
        spies.wait_until(lambda: is_fitting(client))
        results.close()
        spies.wait_until(lambda: not is_fitting(client))
    spies.wait_until(lambda: not any(client.run(spies.busy_threads).values()))


def is_fitting(client):
    running = client.run(lambda dask_worker: list(dask_worker.active_threads.values()))
    return any(key.startswith("committee-fit") for keys in running.values() for key in keys)


@contextmanager
def another_cluster(n_threads, **options):
    """A client, which is not Dask's current one, of a cluster with one worker."""
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=n_threads,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def processes_of_a_bag():
    bag = c.BaggingRegressor(spies.Witness(), 8).fit(*sample_table("regression", 50))
    return {each.process_ for each in bag}


def test_the_client_given_to_joblib_comes_before_the_current_one(client):
    with another_cluster(2) as other, joblib.parallel_config("dask", client=other):
        assert processes_of_a_bag() == set(other.run(os.getpid).values())


def test_a_cluster_with_one_thread_and_one_resource(client):
    with (
        another_cluster(1, resources={"slot": 1}) as other,
        joblib.parallel_config("dask", client=other),
    ):
        with pytest.raises(ValueError, match="as_current"):
            processes_of_a_bag()
        with other.as_current(), dask.annotate(resources={"slot": 1}):
            assert processes_of_a_bag() == set(other.run(os.getpid).values())


def test_dask_annotations_choose_the_workers(client):
    worker, process = next(iter(client.run(os.getpid).items()))
    with joblib.parallel_config("dask"), dask.annotate(workers=[worker]):
        assert processes_of_a_bag() == {process}


@pytest.mark.parametrize("n_killed", [1, 2])
def test_killed_workers_change_no_bit(client, killer, monkeypatch, n_killed):
    monkeypatch.setattr("committee.learners.trees.learner._CLUSTER_BATCH_ROWS", 1)  # a task a tree
    (X, y), before = sample_table("multiclass", 2000), set(client.run(os.getpid).values())
    here = c.RandomForestClassifier(60, oob_score=True, random_state=0).fit(X, y)
    there = c.RandomForestClassifier(**here.get_params()).set_callbacks(killer(n_killed))
    on_cluster(there, X, y)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == n_killed
    assert there.members_.trees.splits.tobytes() == here.members_.trees.splits.tobytes()
    assert_array_equal(there.oob_decision_function_, here.oob_decision_function_)
