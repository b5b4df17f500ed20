"""Our models and LightGBM's default on TabArena's tables, beside the published results.

    python benchmarks/arena.py ARENA_FOLDER GradientBoosting "Committee time_budget=2" --threads 2

A model is the name of a class without "Classifier" or "Regressor", and then any parameters. The
folder holds index.json, published.csv, tables/NAME.parquet and splits.py. Only split 0 has
published errors, so keep it for the final figures and tune on the others.

The error is 1 - ROC AUC for two classes, the log loss for more, and otherwise the RMSE.
"""

import argparse
import json
import runpy
import time
from ast import literal_eval
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import committee

LIGHTGBM = "LightGBM"
ANCHOR, ANCHOR_ELO = "RF (default)", 1000
RIVALS = ("GBM (default)", "CAT (default)", "CAT (tuned + ensemble)", "AutoGluon 1.4 (best, 4h)")
WARM_UP_ROWS = 300
RATING_STEPS = 2000


def make_model(description, task, threads):
    name, *settings = description.split()
    kind = "Regressor" if task == "regression" else "Classifier"
    parameters = {"n_jobs": threads, "random_state": 0}
    for setting in settings:
        key, _, value = setting.partition("=")
        parameters[key] = literal_eval(value)
    if name == LIGHTGBM:
        import lightgbm

        return getattr(lightgbm, "LGBM" + kind)(verbose=-1, **parameters)
    return getattr(committee, name + kind)(**parameters)


def read_split(folder, table, task, number):
    """X, y, X_test and y_test."""
    X = pd.read_parquet(folder / "tables" / f"{table}.parquet")
    y = X.pop("target")
    splits = runpy.run_path(str(folder / "splits.py"))["splits"](y, task != "regression")
    train, test = next(islice(splits, number, None))
    return X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def error_of(model, task, X, y):
    if task == "regression":
        return root_mean_squared_error(y, model.predict(X))
    probabilities = model.predict_proba(X)
    if task == "binary":
        return 1 - roc_auc_score(y == model.classes_[1], probabilities[:, 1])
    return log_loss(y, probabilities, labels=model.classes_)


def measure(description, task, split, options):
    """The test error, and the least time that a fit took."""
    X, y, X_test, y_test = split
    if description.startswith(LIGHTGBM):  # It refuses some characters in the names of columns.
        X, X_test = (each.set_axis(range(X.shape[1]), axis=1) for each in (X, X_test))
    times = []
    for _ in range(options.repeats):
        model = make_model(description, task, options.threads)
        wall, cpu = time.perf_counter(), time.process_time()
        model.fit(X, y)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    seconds, cpu_seconds = np.min(times, axis=0).tolist()
    error = float(error_of(model, task, X_test, y_test))
    return {"error": error, "seconds": seconds, "cpu_seconds": cpu_seconds}


def warm_up(description, threads):
    """Import and compile what a fit needs, so that the first table does not pay for it."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(WARM_UP_ROWS, 4)))
    X[4] = pd.Categorical(np.arange(WARM_UP_ROWS) % 3)
    make_model(description, "binary", threads).fit(X, X[0] > 0)
    make_model(description, "regression", threads).fit(X, X[0])


def collect(options):
    """A row for each model and table. Each is written to the cache as soon as it is known."""
    index = json.loads((options.folder / "index.json").read_text())
    tasks = {entry["name"]: entry["task"] for entry in index}
    has_cache = options.cache is not None and options.cache.exists()
    cache = json.loads(options.cache.read_text()) if has_cache else {}
    warm, rows = set(), []
    for table in options.tables or tasks:
        split = None
        for description in dict.fromkeys([*options.models, LIGHTGBM]):
            key = f"{description} | {table} | split {options.split} | {options.threads} threads"
            if key not in cache:
                if description not in warm:
                    warm_up(description, options.threads)
                    warm.add(description)
                split = split or read_split(options.folder, table, tasks[table], options.split)
                cache[key] = measure(description, tasks[table], split, options)
                if options.cache is not None:
                    options.cache.write_text(json.dumps(cache, indent=1))
            result = cache[key]
            print(f"{key}: error {result['error']:.5g}, {result['seconds']:.3f} s", flush=True)
            rows.append({"model": description, "table": table, **result})
    return pd.DataFrame(rows)


def elo_ratings(errors):
    """Bradley-Terry ratings of the columns, from who has the lower error on each row.

    This is Zermelo's iteration. A tie is half a win.
    """
    values = errors.to_numpy()
    first, second = values[:, :, None], values[:, None, :]
    wins = ((first < second) + 0.5 * (first == second)).sum(axis=0)
    np.fill_diagonal(wins, 0)
    games = wins + wins.T
    strength = np.ones(len(wins))
    for _ in range(RATING_STEPS):
        strength = wins.sum(axis=1) / (games / np.add.outer(strength, strength)).sum(axis=1)
        strength = np.maximum(strength / strength.mean(), np.finfo(float).eps)
    ratings = pd.Series(400 * np.log10(strength), errors.columns)
    return ratings - ratings[ANCHOR] + ANCHOR_ELO


def comparison(errors, rival_errors):
    ratios = errors / rival_errors
    return f"{(ratios < 1).sum()} wins of {len(ratios)}, median ratio {ratios.median():.3f}"


def report(results, options):
    published = pd.read_csv(options.folder / "published.csv")
    published = published.pivot(index="dataset", columns="method", values="error")
    by_model = {name: rows.set_index("table") for name, rows in results.groupby("model")}
    lightgbm = by_model[LIGHTGBM]
    for name, own in by_model.items():
        print(f"\n{name}")
        for clock in ("seconds", "cpu_seconds"):
            print(
                f"  {clock}: mean {own[clock].mean():.3f}, median {own[clock].median():.3f}, "
                f"geometric mean over LightGBM's {gmean(own[clock] / lightgbm[clock]):.2f}"
            )
        if name != LIGHTGBM:
            print(f"  against LightGBM's default: {comparison(own['error'], lightgbm['error'])}")
        if options.split != 0:
            continue
        # Each model is rated alone among the published methods, so that the others do not move it.
        field = published.loc[own.index].assign(ours=own["error"])
        elo = elo_ratings(field)
        print(f"  Elo {elo['ours']:.0f}")
        for rival in RIVALS:
            result = comparison(own["error"], field[rival])
            print(f"  against {rival}, Elo {elo[rival]:.0f}: {result}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--split", type=int, default=0, choices=range(9))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=1, help="fits, of which the fastest counts")
    parser.add_argument("--tables", nargs="+", help="all by default")
    parser.add_argument("--cache", type=Path, help="a JSON file; delete it when the code changes")
    options = parser.parse_args()
    report(collect(options), options)


if __name__ == "__main__":
    main()
