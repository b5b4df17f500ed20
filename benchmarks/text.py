"""Race the default booster and committee against CatBoost and a linear model on free text.

Usage: python benchmarks/text.py FOLDER [--threads N] [--repeats N] [--only NAME ...]

FOLDER holds fine_foods.parquet, the Amazon fine food reviews of R's modeldata, with the columns
review, score and split. Each time is that of a whole fit from the raw strings, and is the least of
the interleaved repeats. The committee is fitted once. CatBoost is left out if it is not installed.
"""

import argparse
import time
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import committee

N_WARM_UP_ROWS = 300


def make_models(n_threads):
    ours = {"n_jobs": n_threads, "random_state": 0}
    tf_idf = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    models = {
        "booster": committee.GradientBoostingClassifier(**ours),
        "forest": committee.RandomForestClassifier(**ours),
        "committee": committee.CommitteeClassifier(**ours),
        "logistic": make_pipeline(
            make_column_transformer((tf_idf, "review")), LogisticRegression(C=10)
        ),
    }
    if find_spec("catboost"):
        from catboost import CatBoostClassifier

        models["catboost"] = CatBoostClassifier(
            iterations=100,
            text_features=["review"],
            thread_count=n_threads,
            verbose=False,
            allow_writing_files=False,
        )
    return models


def seconds_to_fit(model, X, y):
    """The time on the clock, and that on all processors."""
    started = time.perf_counter()
    started_cpu = time.process_time()
    model.fit(X, y)
    return time.perf_counter() - started, time.process_time() - started_cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()

    table = pd.read_parquet(options.folder / "fine_foods.parquet")
    X = table[["review"]].astype(object)
    y = table["score"] == "great"
    is_training = table["split"] == "train"
    models = make_models(options.threads)
    models = {name: models[name] for name in options.only or models}

    repeated = {name: model for name, model in models.items() if name != "committee"}
    for model in repeated.values():  # This loads the kernels.
        model.fit(X[:N_WARM_UP_ROWS], y[:N_WARM_UP_ROWS])
    times = {name: [] for name in models}
    for repeat in range(options.repeats):
        for name, model in (repeated if repeat else models).items():
            times[name].append(seconds_to_fit(model, X[is_training], y[is_training]))

    print(f"{'model':10} {'AUC':>6} {'seconds':>8} {'CPU':>8}")
    for name, model in models.items():
        auc = roc_auc_score(y[~is_training], model.predict_proba(X[~is_training])[:, 1])
        seconds, cpu_seconds = min(times[name])
        print(f"{name:10} {auc:6.3f} {seconds:8.2f} {cpu_seconds:8.2f}")


if __name__ == "__main__":
    main()
