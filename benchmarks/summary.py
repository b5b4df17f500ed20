"""Sum up saved races as the tables and the chart of docs/performance.md.

python benchmarks/summary.py RESULTS.jsonl [CHART.svg]
"""

import json
import sys
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt
import numpy as np
from entrants import RACES

BOOSTING, FORESTS = ("boosting", "boosting-2", "boosting-255"), ("forest", "extra-trees")
FOREIGN = tuple(race for race in RACES if race.startswith("foreign"))


def anyone(case, peer):
    return True


def long(case, peer):
    return case["rows"] >= 20_000


def continuous(case, peer):
    return case["case"][0].isdigit() and not case["categories"]


def lightgbm_on_arrays(case, peer):
    return peer["entrant"].startswith("lightgbm") and case["results"][0]["form"] == "numpy"


def on_frames(case, peer):
    return case["categories"] and peer["form"] == case["results"][0]["form"] == "pandas"


# The work, its races, what is timed, which peers count, and the target.
ROWS = [
    ("Gradient boosting, fit", BOOSTING, "fit", anyone, 3),
    ("Forests and extra trees, fit", FORESTS, "fit", anyone, 3),
    ("Batch prediction", BOOSTING + FORESTS, "predict", anyone, 3),
    ("The first batch after a fit", BOOSTING + FORESTS, "first predict", anyone, None),
    ("AdaBoost over stumps, fit", ("adaboost",), "fit", anyone, 50),
    ("The same on continuous columns", ("adaboost",), "fit", continuous, 100),
    ("Deeper AdaBoost, R2, bagged trees, fit", ("adaboost-3", "bagging"), "fit", anyone, 15),
    ("LogitBoost over stumps, fit", ("logitboost",), "fit", anyone, 3),
    ("The same from 20,000 rows", ("logitboost",), "fit", long, None),
    ("Stack of three, fit", ("stacking",), "fit", anyone, 5),
    ("Foreign members, fit", FOREIGN, "fit", anyone, 1),
    ("One row, NumPy", BOOSTING, "one row", lightgbm_on_arrays, 10),
    ("One row, frame with categories", BOOSTING + FORESTS, "one row", on_frames, 3),
]


def against_fastest(cases, races, what, counts):
    """For each case: its name, the fastest peer's time over ours, and our loss over that peer's."""
    for case in cases:
        ours, *peers = case["results"]
        peers = [peer for peer in peers if peer[what] and counts(case, peer)]
        if case["race"] in races and peers:
            fastest = min(peers, key=lambda peer: peer[what])
            name = f"{case['case']} ({case['race']})" if len(races) > 1 else case["case"]
            yield name, fastest[what] / ours[what], ours["loss"] / fastest["loss"]


def draw(results, path):
    figure, axes = plt.subplots(figsize=(8, 4.6), layout="constrained")
    for place, (target, ratios) in enumerate(results.values()):
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(ratios))
        axes.scatter(ratios, place + jitter, s=10, color="#8db4d8", label="a case" * (not place))
        mean = geometric_mean(ratios)
        axes.scatter(mean, place, s=50, color="#14467a", label="geometric mean" * (not place))
        axes.vlines(target, place - 0.4, place + 0.4, color="#c4501a", label="target" * (not place))
    axes.axvline(1, color="gray", linewidth=0.8)
    axes.set(xscale="log", xlabel="The fastest peer's time over ours", yticks=range(len(results)))
    axes.set_yticklabels(results)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.invert_yaxis()
    axes.legend(frameon=False, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "committee"}):
        figure.savefig(path, metadata={"Date": None})


def main(results_path, chart_path=None):
    cases = [json.loads(line) for line in Path(results_path).read_text().splitlines()]
    results, notes = {}, []
    print("| Work | Cases | Target | Measured | Lowest | Highest | Loss, ours over theirs |")
    print("|---|---|---|---|---|---|---|")
    for work, races, what, counts, target in ROWS:
        found = list(against_fastest(cases, races, what, counts))
        if not found:
            continue
        _, ratios, losses = zip(*found, strict=True)
        if target:
            results[work] = target, ratios
        speeds = " | ".join(f"{f(ratios):.1f}x" for f in (geometric_mean, min, max))
        print(f"| {work} | {len(found)} | {target} | {speeds} | {np.median(losses):.3f} |")
        slow = [f"{name} {ratio:.1f}x" for name, ratio, _ in found if ratio < min(1.5, target or 0)]
        worse = [f"{name} {loss:.2f}" for name, _, loss in found if loss > 1.01 and what == "fit"]
        notes += [f"{work}, under 1.5x: {', '.join(slow)}"] * bool(slow)
        notes += [f"{work}, loss over 1.01: {', '.join(worse)}"] * bool(worse)
    print("", *notes, sep="\n")
    if chart_path:
        draw(results, chart_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
