"""Race committee against its peers, in one run and on the same threads.

    python benchmarks/race.py boosting forest --on tables/ tables/one.parquet 20000x28 2000x5:0

Ratios are a peer's time over ours. Binning and encoding are timed; compiling is not.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
from cases import make_case, read_case
from entrants import RACES
from threadpoolctl import threadpool_limits


def best_time(call, seconds, most_runs):
    """The least time of several runs, and the last result."""
    times = []
    while len(times) < most_runs and sum(times) < seconds:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def run(entrant, case, seconds):
    train, test = case.parts(entrant.form)
    y = case.y[: case.n_train]
    weights = {} if case.weight is None else {"sample_weight": case.weight}
    time.sleep(0.05)  # for the previous entrant's threads to stop spinning
    fit, model = best_time(
        lambda: entrant.make().fit(train, y, **weights), seconds, 1 + 9 * entrant.fits
    )
    predict = model.predict_proba if case.n_classes else model.predict
    first, _ = best_time(lambda: predict(test), seconds, 1)
    batch, predicted = best_time(lambda: predict(test), seconds / 4, 50)
    row = test[:1]
    predict(row)  # Its scorer may not be loaded yet.
    one_row, _ = best_time(lambda: predict(row), seconds / 10, 200)
    times = {"fit": fit if entrant.fits else None, "predict": batch, "one row": one_row}
    times["first predict"] = first
    return {"entrant": entrant.name, "form": entrant.form, **times, "loss": case.loss(predicted)}


def show(race, case, results):
    ours = results[0]
    for result in results:
        line = f"{race:12} {case.name:24} {result['entrant']:16}"
        for what, unit, factor in ("fit", "s", 1), ("predict", "ms", 1e3), ("one row", "µs", 1e6):
            seconds = result[what] or np.nan
            line += f" {what} {seconds * factor:8.3f} {unit} {seconds / ours[what]:5.1f}x "
        print(
            f"{line} loss {result['loss']:<9.5g} {result['loss'] / ours['loss']:.3f}x", flush=True
        )


def each_case(sources):
    for source in sources:
        path = Path(source)
        if path.is_dir():
            yield from map(read_case, sorted(path.glob("*.parquet")))
        else:
            yield read_case(path) if path.suffix == ".parquet" else make_case(source)


def warm_up(races, threads, wanted, form):
    """Compile our kernels, and start the peers' worker processes."""
    for case in each_case(["3000x6:mixed", "3000x6:0", "30000x3"]):
        for race in races:
            for entrant in RACES[race](case, threads, form):
                is_due = entrant.name == "committee" or case.n_train <= 3000
                if entrant.name.startswith(wanted) and entrant.name != "ydf" and is_due:
                    run(entrant, case, seconds=1e-9)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("races", nargs="+", choices=RACES)
    parser.add_argument(
        "--on", nargs="+", default=["20000x28"], help=f"folders, files or:\n{make_case.__doc__}"
    )
    parser.add_argument(
        "--rounds", type=int, default=100, help="of a booster, or trees of a forest"
    )
    parser.add_argument("--but", nargs="*", default=[], help="tables to leave out")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--form", choices=["pandas", "polars", "numpy"], default="pandas", help="our input"
    )
    parser.add_argument(
        "--peers", nargs="*", help="beginnings of the names of those to run; default: all"
    )
    parser.add_argument(
        "--seconds", type=float, default=1.5, help="repeat a fit up to 10 times within this"
    )
    parser.add_argument("--save", type=Path, help="append the results to this file, as JSON lines")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    wanted = ("",) if options.peers is None else ("committee", *options.peers)
    warm_up(options.races, options.threads, wanted, options.form)
    for case in each_case(options.on):
        case.rounds = options.rounds
        for race in [] if case.name in options.but else options.races:
            entrants = RACES[race](case, options.threads, options.form)
            with threadpool_limits(options.threads):
                results = [
                    run(each, case, options.seconds)
                    for each in entrants
                    if each.name.startswith(wanted)
                ]
            if results:
                show(race, case, results)
            if results and options.save:
                about = {
                    "race": race,
                    "case": case.name,
                    "rows": case.n_train,
                    "threads": options.threads,
                }
                about |= {"rounds": case.rounds, "classes": case.n_classes}
                about["categories"] = bool(case.categorical)
                with options.save.open("a") as file:
                    print(json.dumps(about | {"results": results}), file=file)


if __name__ == "__main__":
    main()
