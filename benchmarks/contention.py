"""How do default threads compare with one thread, on an idle machine and beside busy processes?

Usage: python benchmarks/contention.py [--busy N] [--rows N] [--rounds N ...] [--repeats N]

The times are means over interleaved fits. On an idle machine the ratio should be below 1, and no
fit should shrink its team. With --busy set to the number of cores, it should stay below 1.5. Each
default fit starts without knowledge of the load, as a process's first does, unless --remember is
given.
"""

import argparse
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np

import committee
from committee.engine.runtime import contention

CASES = [
    ("GradientBoostingClassifier", 2),
    ("GradientBoostingClassifier", 4),
    ("AdaBoostClassifier", 2),
    ("LogitBoostClassifier", 2),
]
N_COLUMNS = 28
BUSY_LOOP = "import time\nend = time.time() + 600\nwhile time.time() < end: pass"


class WatchedLimit(contention.TeamSizeLimit):
    """Notes whether any team was made smaller than it wanted to be."""

    has_shrunk = False

    def allowed_size(self, wanted_size, now):
        size = super().allowed_size(wanted_size, now)
        self.has_shrunk |= size < wanted_size
        return size


def make_data(n_rows, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, N_COLUMNS))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)
    return X, np.digitize(signal, np.quantile(signal, np.arange(1, n_classes) / n_classes))


def seconds_to_fit(model, X, y):
    started = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - started


def compare(name, n_classes, n_rounds, options):
    X, y = make_data(options.rows, n_classes)
    model = getattr(committee, name)(n_estimators=2, random_state=0).fit(X, y)
    model.set_params(n_estimators=n_rounds)
    one = default = n_shrunk = 0
    limit = WatchedLimit()
    for _ in range(options.repeats):
        one += seconds_to_fit(model.set_params(n_jobs=1), X, y) / options.repeats
        contention.team_size_limit = limit = limit if options.remember else WatchedLimit()
        limit.has_shrunk = False
        default += seconds_to_fit(model.set_params(n_jobs=None), X, y) / options.repeats
        n_shrunk += limit.has_shrunk
    print(
        f"{name:27} {n_classes} classes {n_rounds:5} rounds: one thread {one:.3f} s, default "
        f"{default:.3f} s, ratio {default / one:.2f}, shrank in {n_shrunk} of {options.repeats}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", type=int, default=0, help="busy processes to start")
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--rounds", type=int, nargs="+", default=[10, 100, 500])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--remember", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        for _ in range(options.busy):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", BUSY_LOOP]))
            stack.callback(process.kill)
        for name, n_classes in CASES:
            for n_rounds in options.rounds:
                compare(name, n_classes, n_rounds, options)


if __name__ == "__main__":
    main()
