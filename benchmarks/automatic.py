"""How accurate is the automatic committee, does it keep its budget, and do its own members pay?

    python benchmarks/automatic.py accuracy PROTOCOL_FOLDER [TABLE ...] [--results FILE]
    python benchmarks/automatic.py members PROTOCOL_FOLDER TABLE ...
    python benchmarks/automatic.py budget ROWS COLUMNS SECONDS ... [--classes N]

The folder holds peers.json and a protocol.py with `tasks`, `split`, `loss` and `score`. Results
gather in FILE, so that tables can be run one at a time. `members` sets each of our members beside
scikit-learn's nearest one, on the same inputs and one thread, within the training rows.
"""

import argparse
import json
import runpy
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import linear_model, neighbors, neural_network, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import committee
from committee.data.schema import Schema
from committee.data.table import Table
from committee.learners.dense.inputs import DenseEncoder
from committee.learners.dense.kernel_ridge import KernelRidgeClassifier, KernelRidgeRegressor
from committee.learners.dense.neighbours import NeighboursClassifier, NeighboursRegressor
from committee.learners.dense.network import NetworkClassifier, NetworkRegressor

TIE_TOLERANCE = 0.002  # in log loss


def warmed(kind, X, y):
    """The class, once its kernels are compiled or loaded."""
    stages = dict.fromkeys(["boosting", "extra trees", "forest", "network", "oblique boosting"], 1)
    kind(recipe={"stages": stages}, cv=2).fit(X[:300], y[:300])
    return kind


def measure(protocol, name, seconds):
    X, y, X_test, y_test = protocol["split"](name)
    is_regression = protocol["tasks"]()[name] == "regression"
    kind = committee.CommitteeRegressor if is_regression else committee.CommitteeClassifier
    model, started = warmed(kind, X, y)(time_budget=seconds), time.perf_counter()
    model.fit(X, y)
    spent = time.perf_counter() - started
    predicted = (
        [model.predict(X_test)] if is_regression else [model.predict_proba(X_test), model.classes_]
    )
    board = model.leaderboard_
    return {
        "rows": len(X) + len(X_test),
        "loss": protocol["loss"](y_test, *predicted),
        "own": board.iloc[0, 0],
        "seconds": spent,
        "tried": len(board) - 1,
        "kept": len(model.members_),
        "leader": board.index[1],
    }


def accuracy(options):
    protocol, path = runpy.run_path(str(options.folder / "protocol.py")), options.results
    results = json.loads(path.read_text()) if path and path.exists() else {}
    for name in options.tables or [name for name in protocol["tasks"]() if name not in results]:
        results[name] = measure(protocol, name, options.seconds)
        if path:
            path.write_text(json.dumps(results))
    table = pd.DataFrame.from_dict(results, orient="index")
    peers = json.loads((options.folder / "peers.json").read_text())
    losses = pd.DataFrame({n: {p: peers[n][p]["loss"] for p in peers[n]} for n in table.index})
    table["peer"], table["best"] = losses.idxmin(), losses.min()
    table["ratio"], table["own/test"] = table.loss / table.best, table.own / table.loss
    print(table.to_string(float_format="{:.4g}".format))
    classifies = table.index.map(protocol["tasks"]()) != "regression"
    is_tie = classifies & ((table.loss - table.best).abs() <= TIE_TOLERANCE)
    far_behind = table.index[(table.rows >= 1000) & (table.ratio > 1.05) & ~is_tie]
    is_lower = table.ratio < 1
    print(f"score {protocol['score'](table.ratio):.4f}, median ratio {table.ratio.median():.4f}")
    print(
        f"lower on {is_lower.sum()} of {len(table)}, beyond a tie on {(is_lower & ~is_tie).sum()}"
    )
    print(f"over 5% behind with 1,000 rows or more: {list(far_behind)}")
    own = table["own/test"]
    print(f"own score over test loss: median {own.median():.3f}, hopeful on {(own < 1).sum()}")
    print(f"median distance between the two: {(own - 1).abs().median():.1%}")


def rivals(is_regression):
    if not is_regression:
        return {
            "network": (NetworkClassifier(n_cycles=4), neural_network.MLPClassifier),
            "linear": (
                NetworkClassifier(hidden=(), learning_rate=0.02),
                linear_model.LogisticRegression,
            ),
            "kernel": (KernelRidgeClassifier(n_passes=2), svm.SVC),
            "neighbours": (NeighboursClassifier(), neighbors.KNeighborsClassifier),
        }
    return {
        "network": (NetworkRegressor(n_cycles=4), neural_network.MLPRegressor),
        "linear": (NetworkRegressor(hidden=(), learning_rate=0.02), linear_model.Ridge),
        "kernel": (KernelRidgeRegressor(n_passes=2), svm.SVR),
        "neighbours": (NeighboursRegressor(), neighbors.KNeighborsRegressor),
    }


def members(options):
    protocol = runpy.run_path(str(options.folder / "protocol.py"))
    settings = {
        "network": {"hidden_layer_sizes": (128, 128), "early_stopping": True, "random_state": 0},
        "neighbours": {"n_neighbors": 10, "weights": "distance"},
    }
    warnings.simplefilter("ignore")
    for name in options.tables:
        X, y, _, _ = protocol["split"](name)
        is_regression = protocol["tasks"]()[name] == "regression"
        n_train = 3 * len(X) // 4
        table, y = Table(Schema.of(X), X), y.to_numpy()
        X = DenseEncoder.of(table.take(np.arange(n_train)), 0, np.random.default_rng(0)).transform(
            table
        )
        for member, (ours, kind) in rivals(is_regression).items():
            theirs, line = kind(**settings.get(member, {})), f"{name:12} {member:11}"
            if is_regression:
                theirs = TransformedTargetRegressor(theirs, transformer=StandardScaler())
            for model in (ours.set_params(random_state=0).fit(X[:99], y[:99]), theirs):
                with threadpool_limits(1):
                    started = time.process_time()
                    predicted = model.fit(X[:n_train], y[:n_train]).predict(X[n_train:])
                spent = time.process_time() - started
                error = (
                    protocol["loss"](pd.Series(y[n_train:]), predicted) if is_regression else None
                )
                line += (
                    f" | error {error or np.mean(predicted != y[n_train:]):9.4g} in {spent:5.2f} s"
                )
            print(line, flush=True)


def budget(options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((options.rows, options.columns), np.float32)
    y = (
        X[:, 0] * X[:, 1]
        + np.sin(2 * X[:, 2])
        + X[:, 3:8].sum(axis=1) / 2
        + rng.normal(size=len(X))
    )
    kind = committee.CommitteeClassifier if options.classes else committee.CommitteeRegressor
    if options.classes:
        y = pd.qcut(y, options.classes, labels=False)
    warmed(kind, X, y)
    for seconds in options.seconds:
        started = time.perf_counter()
        model = kind(time_budget=seconds).fit(X, y)
        spent, board = time.perf_counter() - started, model.leaderboard_
        print(f"{spent:.2f} s of {seconds}: loss {board.iloc[0, 0]:.4f}, {model.recipe_}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    own = {
        command: commands.add_parser(command.__name__) for command in (accuracy, members, budget)
    }
    for command, each in own.items():
        each.set_defaults(command=command)
    for each in (own[accuracy], own[members]):
        each.add_argument("folder", type=Path)
        each.add_argument("tables", nargs="*")
    own[accuracy].add_argument("--results", type=Path)
    own[accuracy].add_argument("--seconds", type=float, default=20)
    own[budget].add_argument("rows", type=int)
    own[budget].add_argument("columns", type=int)
    own[budget].add_argument("seconds", type=float, nargs="+")
    own[budget].add_argument("--classes", type=int, default=2, help="0 for regression")
    options = parser.parse_args()
    options.command(options)


if __name__ == "__main__":
    main()
