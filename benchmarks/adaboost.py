"""Is AdaBoost as accurate as scikit-learn's, given the same members and rounds?

Usage: python benchmarks/adaboost.py PROTOCOL_FOLDER [TABLE ...]

The folder holds protocol.py, with `tasks()`, `split(name)`, `loss(...)` and `score(ratios)`.
scikit-learn's AdaBoost takes neither categories nor gaps, so both libraries get category codes and
medians. The last columns are our default estimator on the table as it is.
"""

import argparse
import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, tree

import committee

MOST_COLUMNS = 100  # scikit-learn needs minutes for a wider table


def as_numbers(train, test):
    def codes(frame):
        return frame.apply(lambda each: each.cat.codes if each.dtype == "category" else each)

    train, test = codes(train).astype(np.float32), codes(test).astype(np.float32)
    medians = train.median().fillna(0)
    return train.fillna(medians).to_numpy(), test.fillna(medians).to_numpy()


def load(protocol, name):
    X, y, X_test, y_test = protocol["split"](name)
    columns = X.columns[:: -(-X.shape[1] // MOST_COLUMNS)]
    return X[columns], y, X_test[columns], y_test


def compare_samme(protocol, name, rounds):
    X, y, X_test, y_test = load(protocol, name)
    train, test = as_numbers(X, X_test)
    member = tree.DecisionTreeClassifier(max_depth=1, criterion="entropy")
    settings = {"n_estimators": rounds, "random_state": 0}
    theirs = ensemble.AdaBoostClassifier(member, **settings).fit(train, y)
    ours = committee.AdaBoostClassifier(**settings).fit(train, y)
    textbook = committee.AdaBoostClassifier(probabilities="raw", **settings).fit(train, y)
    default = committee.AdaBoostClassifier(**settings).fit(X, y)
    gaps = ours.estimator_weights_ - theirs.estimator_weights_[: ours.n_estimators_]
    row = {"largest weight gap": np.abs(gaps).max()}
    for label, model, rows in [
        ("their", theirs, test),
        ("our", ours, test),
        ("textbook", textbook, test),
        ("frame", default, X_test),
    ]:
        row[f"{label} error"] = 1 - model.score(rows, y_test)
        row[f"{label} loss"] = protocol["loss"](y_test, model.predict_proba(rows), model.classes_)
    return row


def compare_r2(protocol, name, rounds, n_seeds):
    X, y, X_test, y_test = load(protocol, name)
    train, test = as_numbers(X, X_test)
    row = {}
    for label, library, fit_rows, rows in [
        ("their", ensemble, train, test),
        ("our", committee, train, test),
        ("frame", committee, X, X_test),
    ]:
        models = (
            library.AdaBoostRegressor(n_estimators=rounds, random_state=seed)
            for seed in range(n_seeds)
        )
        losses = [protocol["loss"](y_test, each.fit(fit_rows, y).predict(rows)) for each in models]
        row[f"{label} loss"] = np.mean(losses)
        row[f"{label} ±"] = np.std(losses, ddof=1) / np.sqrt(n_seeds)
    return row


def show(protocol, title, rows):
    if not rows:
        return
    table = pd.DataFrame(rows).T
    print(f"{title}\n{table.to_string(float_format='{:.4g}'.format)}")
    for measure in ("error", "loss"):
        if f"our {measure}" in table:
            score = protocol["score"](table[f"our {measure}"] / table[f"their {measure}"])
            print(f"Our {measure} over theirs, by the protocol's score: {score:.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder of protocol.py")
    parser.add_argument("tables", nargs="*", help="default: all")
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=20, help="for the regressors")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The first member's error")
    protocol = runpy.run_path(str(arguments.folder / "protocol.py"))
    tasks = protocol["tasks"]()
    names = arguments.tables or list(tasks)
    samme = {
        n: compare_samme(protocol, n, arguments.rounds) for n in names if tasks[n] != "regression"
    }
    show(protocol, "SAMME over entropy stumps: test error and log loss", samme)
    r2 = {
        n: compare_r2(protocol, n, arguments.rounds, arguments.seeds)
        for n in names
        if tasks[n] == "regression"
    }
    show(protocol, "R2 over trees of depth 3: mean RMSE and its standard error", r2)


if __name__ == "__main__":
    main()
