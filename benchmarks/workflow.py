"""Seconds for the work around a fit, through Python and the command line.

    python benchmarks/workflow.py analysis --rows 200000 --method forest

The table is drawn from a seed. It has numbers with gaps, two columns of text and a date.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import committee
from committee import analysis
from committee.cli.methods import MethodFactory

EXPLAINED_ROWS = 20


def table(n_rows, n_columns, n_classes, seed):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(n_rows, n_columns - 3)).round(4)
    shop, kind = rng.zipf(1.3, n_rows) % 200, rng.integers(6, size=n_rows)
    y = np.sin(2 * numbers[:, 0]) + numbers[:, 1] * numbers[:, 2] + shop % 3 + kind % 2
    y += rng.normal(size=n_rows) / 2
    numbers[rng.random(numbers.shape) < 0.02] = np.nan
    X = pd.DataFrame(numbers).add_prefix("x")
    X["shop"], X["kind"] = (pd.Categorical(np.char.mod("c%d", each)) for each in (shop, kind))
    X["day"] = np.datetime64("2020-01-01") + rng.integers(1500, size=n_rows)
    return X, (pd.qcut(y, n_classes, labels=False) if n_classes else y.round(4))


class Work:
    """Each group yields its steps as (name, function)."""

    def __init__(self, asked, folder):
        self.asked, self.folder = asked, folder
        shape = asked.columns, asked.classes
        self.train, self.test = table(asked.rows, *shape, 11), table(asked.rows // 4, *shape, 12)

    def estimator(self, method):
        return MethodFactory(bool(self.asked.classes)).build([method])[method]

    def fitted(self):
        return self.estimator(self.asked.method).fit(*self.train)

    def written(self, name, rows):
        frame, path = rows[0].assign(y=rows[1]), self.folder / name
        if path.suffix == ".parquet":
            frame.to_parquet(path)
        else:
            style = {"sep": ";", "decimal": ","} if "comma" in name else {}
            frame.to_csv(path, index=False, **style)
        return path

    def automatic(self):
        model = self.estimator("auto").set_params(time_budget=self.asked.time_budget)
        yield "fit", partial(model.fit, *self.train)
        yield "predict", partial(model.predict, self.test[0])
        yield "predict one row", partial(model.predict, self.test[0][:1])
        yield from self._keeping(model)

    def analysis(self):
        model, (X, y) = self.fitted(), self.test
        yield "predict", partial(model.predict, X)
        for name in ("member_contributions", "feature_contributions"):
            yield name, partial(getattr(analysis, name), model, X[:EXPLAINED_ROWS])
        yield "member_disagreement", partial(analysis.member_disagreement, model, X)
        names = ["error_curve", "diversity", "member_importance", "permutation_importance", "prune"]
        for name in names:
            yield name, partial(getattr(analysis, name), model, X, y)
        yield "report", partial(committee.report, model, X, y, self.folder / "page.html")

    def reading(self):
        for name in ("plain.csv", "decimal comma.csv", "table.parquet"):
            yield name, partial(committee.read_table, self.written(name, self.train), "y")
        yield "plain.csv by pandas", partial(pd.read_csv, self.folder / "plain.csv")

    def storage(self):
        yield from self._keeping(self.fitted())

    def _keeping(self, model):
        path = self.folder / "model"
        yield "save", partial(committee.save, model, path)
        yield "load", partial(committee.load, path)
        yield "export", lambda: committee.to_onnx(model).SerializeToString()

    def serving(self):
        from onnxruntime import InferenceSession

        model, X = self.fitted(), self.test[0]
        exported = committee.to_onnx(model).SerializeToString()
        yield "start ONNX Runtime", partial(InferenceSession, exported)
        session = InferenceSession(exported)
        for name, rows in [("all rows", X), ("one row", X[:1])]:
            feed = {column: rows[column].to_numpy() for column in rows}
            feed["day"] = feed["day"].astype("datetime64[s]").astype(float)
            yield f"{name}, ONNX Runtime", partial(session.run, None, feed)
            yield f"{name}, committee", partial(model.predict, rows)

    def commands(self):
        self.written("train.csv", self.train), self.written("test.csv", self.test)
        for line in [
            f"fit train.csv --target y --method {self.asked.method} --output model",
            "predict model test.csv --output out.csv",
            "evaluate model test.csv",
            "explain model test.csv",
            "report model test.csv --output page.html",
            "export model --output model.onnx",
        ]:
            command = [sys.executable, "-m", "committee", *line.split()]
            run = partial(subprocess.run, command, cwd=self.folder, check=True, capture_output=True)
            yield line.split()[0], run


def best_seconds(step, patience):
    """The least of up to five runs, of which none begins after `patience` seconds."""
    times = []
    while not times or (len(times) < 5 and sum(times) < patience):
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    return min(times)


def parse(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    groups = ["automatic", "analysis", "reading", "storage", "serving", "commands"]
    parser.add_argument("groups", nargs="+", choices=groups)
    parser.add_argument("--rows", type=int, default=2000, help="to fit; a quarter as many to test")
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--classes", type=int, default=2, help="0 for regression")
    parser.add_argument("--method", default="boosting")
    parser.add_argument("--time-budget", type=float)
    parser.add_argument("--patience", type=float, default=1.0)
    return parser.parse_args(arguments)


if __name__ == "__main__":
    asked = parse()
    with tempfile.TemporaryDirectory() as folder:
        work = Work(asked, Path(folder))
        for group in asked.groups:
            for name, step in getattr(work, group)():
                print(
                    f"{group:10} {name:26} {best_seconds(step, asked.patience):10.5f}", flush=True
                )
