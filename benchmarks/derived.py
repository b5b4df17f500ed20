"""A booster with and without `DerivedFeatures` before it, on TabArena's tables.

    python benchmarks/derived.py ARENA_FOLDER [TABLE...] --splits 0

The folder and the errors are as in arena.py. Both boosters have the default settings. The seconds
are those of the transformer's fit, on one core.
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd
from arena import error_of, make_model, read_split
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from committee import DerivedFeatures


def measure(folder, table, task, split):
    X, y, X_test, y_test = read_split(folder, table, task, split)
    target_type = "regression" if task == "regression" else "classification"
    transformer = DerivedFeatures(target_type=target_type, n_jobs=1, random_state=0)
    started = time.process_time()
    widened = transformer.fit_transform(X, y)
    seconds = time.process_time() - started
    booster = make_model("GradientBoosting", task, threads=1)
    pipeline = make_pipeline(transformer, clone(booster).fit(widened, y))
    return {
        "rows": len(X),
        "features": len(transformer.derived_names_),
        "seconds": seconds,
        "plain": error_of(booster.fit(X, y), task, X_test, y_test),
        "derived": error_of(pipeline, task, X_test, y_test),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--splits", type=int, nargs="+", default=[0])
    arguments = parser.parse_args()
    index = json.loads((arguments.folder / "index.json").read_text())
    tasks = {entry["name"]: entry["task"] for entry in index}
    tables = arguments.tables or list(tasks)
    measure(arguments.folder, tables[0], tasks[tables[0]], 0)  # This loads the kernels.
    results = {
        table: pd.DataFrame(
            measure(arguments.folder, table, tasks[table], split) for split in arguments.splits
        ).mean()
        for table in tables
    }
    summary = pd.DataFrame(results).T
    summary["ratio"] = summary["derived"] / summary["plain"]
    print(summary.sort_values("ratio").round(4).to_string())


if __name__ == "__main__":
    main()
