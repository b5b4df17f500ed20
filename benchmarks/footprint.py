"""Peak memory in fit, the size of a saved forest, and start-up times. Linux only.

    python benchmarks/footprint.py 200000x28 tables/one.parquet

Each figure comes from a process of its own.
"""

import ctypes
import multiprocessing
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from entrants import RACES
from race import each_case

import committee

SMALL_FIT = (
    "import numpy as np; from {} import {} as Model; X = np.random.rand(500, 5); "
    "Model().fit(X, X[:, 0] > 0.5).predict(X)"
)


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_of(call):
    """The most megabytes that a call adds to this process."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    call()
    return megabytes("VmHWM") - before


def fit_once(race, name, source):
    """Megabytes of peak memory beyond the input, and of the saved model."""
    for case in each_case(["3000x6:mixed", source]):  # The first loads the code.
        entrant = next(each for each in RACES[race](case, 2, "pandas") if each.name == name)
        X, model = case.parts(entrant.form)[0], entrant.make()
        peak = peak_of(partial(model.fit, X, case.y[: case.n_train]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        if name == "committee":
            committee.save(model, path)
        else:
            with path.open("wb") as file:
                pickle.dump(model, file)
        return peak, path.stat().st_size / 2**20


def seconds(*arguments, runs=3, **environment):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        command = [sys.executable, *arguments]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
        times.append(time.perf_counter() - start)
    return min(times)


def show_start_up(bytecode):
    """With bytecode on disk, as pip leaves it, whatever this environment holds."""
    os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=bytecode)
    seconds(
        "-c",
        "import sklearn.ensemble, numba.np.arraymath, committee.ensembles.stacking.stacking",
        runs=1,
    )
    print(f"--help {seconds('-m', 'committee', '--help'):.2f} s")
    for family in "GradientBoosting", "RandomForest", "AdaBoost":
        ours = SMALL_FIT.format("committee", f"{family}Classifier")
        theirs = SMALL_FIT.format(
            "sklearn.ensemble", f"{family}Classifier".replace("Grad", "HistGrad")
        )
        with tempfile.TemporaryDirectory() as cache:
            first = seconds("-c", ours, runs=1, NUMBA_CACHE_DIR=cache)
            later = seconds("-c", ours, NUMBA_CACHE_DIR=cache)
        peer = seconds("-c", theirs)
        print(f"{family}: first {first:.1f} s, later {later:.2f} s, scikit-learn {peer:.2f} s")


def main(sources):
    races = {"boosting": ["lightgbm by row", "lightgbm by col"], "forest": ["scikit-learn"]}
    for source in sources:
        for race, peers in races.items():
            for name in "committee", *peers:
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    peak, size = pool.apply(fit_once, (race, name, source))
                label = f"{race:9} {Path(source).stem:14} {name:16}"
                print(f"{label} peak {peak:7.1f} MB  saved {size:7.1f} MB", flush=True)
    if not sources:
        with tempfile.TemporaryDirectory() as bytecode:
            show_start_up(bytecode)


if __name__ == "__main__":
    main(sys.argv[1:])
