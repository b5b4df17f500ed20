"""How time and memory grow with the job, and what a second thread gains. Linux only.

python benchmarks/growth.py
"""

import multiprocessing

import numpy as np
from cases import make_case
from footprint import peak_of
from race import best_time

import committee

FAMILIES = "GradientBoosting", "RandomForest", "ExtraTrees", "AdaBoost", "LogitBoost"
BASE = {"rows": 20_000, "columns": 20, "classes": 3, "members": 20}


def measure(family, threads, rows, columns, classes, members):
    """Seconds to fit, seconds to predict, and megabytes of the fit's peak."""
    case = make_case(f"{rows}x{columns}:{classes}")
    (X, new), y = case.parts("numpy"), case.y[: case.n_train]
    kind = getattr(committee, f"{family}Classifier")
    model = kind(n_estimators=members, n_jobs=threads, random_state=0)
    kind(n_estimators=2).fit(X[:5000], y[:5000])  # loads the code
    peak = peak_of(lambda: model.fit(X, y))
    fit, _ = best_time(lambda: model.fit(X, y), 1, 7)
    predict, _ = best_time(lambda: model.predict_proba(new), 0.3, 15)
    return np.array([fit, predict, peak])


def main():
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:

        def run(family, threads=2, **changes):
            return pool.apply(measure, (family, threads), BASE | changes)

        print(f"Ten times as many as {BASE}: factors on fit, predict and memory")
        for family in FAMILIES:
            base = run(family)
            grown = [run(family, **{what: 10 * size}) / base for what, size in BASE.items()]
            cells = [", ".join(f"{factor:.1f}" for factor in each) for each in grown]
            print(f"| {family} | {' | '.join(cells)} |", flush=True)
        print(
            "One thread's time over two's, in fit and predict; and Amdahl's serial share of a fit"
        )
        for family in FAMILIES:
            jobs = {"rows": 300, "members": 100}, {"rows": 200_000, "members": 50}
            small, large = (run(family, 1, **job) / run(family, 2, **job) for job in jobs)
            gains = " | ".join(f"{gain[0]:.2f}, {gain[1]:.2f}" for gain in (small, large))
            print(f"| {family} | {gains} | {max(2 / large[0] - 1, 0):.0%} |", flush=True)


if __name__ == "__main__":
    main()
