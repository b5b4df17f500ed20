"""What a Dask cluster costs: time, bytes moved and, on a Dask DataFrame, test loss.

    python benchmarks/cluster.py overhead --on 50000x28
    python benchmarks/cluster.py loss --on tables/letter.parquet 200000x28 --shards 2 8

The workers are processes on this machine, with a thread each, so the times show the overhead and
not a gain. Bytes are those of the messages that each process reads.
"""

import argparse
import sys
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import joblib
import numpy as np
from distributed import Client, LocalCluster
from entrants import linear, pick
from race import each_case

import committee

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.cluster_spies import count_received_bytes, take_received_bytes


def models(case):
    forest = pick(committee, "RandomForest", case)(random_state=0)
    booster = pick(committee, "GradientBoosting", case)(n_estimators=100)
    recipe = {"stages": {"boosting": 2, "extra trees": 1, "linear": 1}}
    return {
        "forest": forest,
        "linear bag": pick(committee, "Bagging", case)(linear(case), 50, random_state=0),
        "stack": pick(committee, "Stacking", case)([("booster", booster), ("line", linear(case))]),
        "committee": pick(committee, "Committee", case)(recipe=recipe, cv=4),
    }


def measured(*given):
    """The faster of two fits."""
    return min(measured_once(*given) for _ in range(2))


def measured_once(client, model, X, y):
    """Seconds, and the megabytes read by the worker that read most, and by this process."""
    client.run(take_received_bytes)
    take_received_bytes()
    started = time.perf_counter()
    model.fit(X, y)
    seconds, here = time.perf_counter() - started, take_received_bytes()
    return seconds, max(client.run(take_received_bytes).values()) / 1e6, here / 1e6


def as_dask(X, y, n_partitions=16):
    """Sorted by its label, and held by the workers."""
    frame = X.assign(y=y).sort_values("y", ignore_index=True)
    frame = dd.from_pandas(frame, n_partitions).persist()
    len(frame)
    return frame.drop(columns="y"), frame["y"]


def overhead(client, case, options):
    X, y = case.parts("pandas")[0], case.y[: case.n_train]
    print(f"{case.name}: {X.memory_usage(deep=True).sum() / 1e6:.1f} MB")
    line = "{:22} local {:6.2f} s  cluster {:6.2f} s  a worker read {:6.1f} MB  client {:6.1f} MB"
    for name, model in models(case).items():
        if options.models and name not in options.models:
            continue
        with joblib.parallel_config("dask"):
            model.fit(X[:500], y[:500])  # Imports and kernels are not timed.
            there = measured(client, model, X, y)
        model.fit(X[:500], y[:500])
        local = measured(client, model, X, y)[0]
        print(line.format(name, local, *there), flush=True)
        if name == "forest":
            there = measured(client, model, *as_dask(X, y))
            print(line.format("forest, Dask DataFrame", local, *there), flush=True)


def loss(client, case, options):
    (X, X_test), y = case.parts("pandas"), case.y[: case.n_train]
    forest = pick(committee, "RandomForest", case)(random_state=0)
    predict = forest.predict_proba if case.n_classes else forest.predict
    forest.fit(X, y)
    line = f"{case.name:14} {len(X):8} rows  local {case.loss(predict(X_test)):.4g}"
    for n_shards in options.shards:
        with dask.config.set({"committee.shard-size": int(np.ceil(8 * X.size / n_shards))}):
            forest.fit(*as_dask(X, y))
        line += f"  {n_shards} shards {case.loss(predict(X_test)):.4g}"
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measure", choices=["overhead", "loss"])
    parser.add_argument("--on", nargs="+", default=["50000x28"], help="as in race.py")
    parser.add_argument("--models", nargs="*", help="default: all")
    parser.add_argument("--shards", nargs="+", type=int, default=[2, 8])
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    cluster = LocalCluster(
        host="127.0.0.1", n_workers=options.workers, threads_per_worker=1, **quiet
    )
    with cluster, Client(cluster) as client:
        client.run(count_received_bytes)
        count_received_bytes()
        for case in each_case(options.on):
            {"overhead": overhead, "loss": loss}[options.measure](client, case, options)


if __name__ == "__main__":
    main()
