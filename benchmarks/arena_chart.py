"""Draw Elo against seconds, for our runs and some of TabArena's published methods.

    python benchmarks/arena_chart.py ARENA_FOLDER RESULTS.json CHART.svg

RESULTS.json is the cache of `arena.py`, after runs on split 0. The published methods are rated
among themselves, and each of our runs alone among them.
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from arena import elo_ratings

# Each method's label, and how far to move it from its point, in points.
PUBLISHED = {
    "AutoGluon 1.4 (best, 4h)": ("AutoGluon, four hours", (-8, 8)),
    "CAT (tuned + ensemble)": ("CatBoost, tuned and ensembled", (-4, 11)),
    "CAT (default)": ("CatBoost, bagged", (8, -4)),
    "GBM (default)": ("LightGBM, bagged", (8, 0)),
    "RF (default)": ("Random forest", (8, 0)),
    "TABICLV2 (default)": ("TabICL v2, pretrained, on a GPU", (8, 0)),
}
MEASURED = {
    "Committee": ("Committee", (8, 0)),
    "Committee time_budget=2": ("Committee, 2 s", (-8, 0)),
    "GradientBoosting": ("Default booster", (8, 0)),
    "GradientBoosting n_estimators=100": ("Booster, 100 rounds", (4, 12)),
    "LightGBM": ("LightGBM", (8, -4)),
}
OUR_COLOUR, PEER_COLOUR = "#14467a", "#8a8a8a"


def read_runs(path):
    """A row for each model and table."""
    rows = []
    for key, result in json.loads(Path(path).read_text()).items():
        model, table, split, _ = key.split(" | ")
        if split == "split 0":
            rows.append({"model": model, "table": table, **result})
    return pd.DataFrame(rows)


def draw_point(axes, seconds, elo, label, offset, **style):
    axes.scatter(seconds, elo, s=40, **style)
    side = "left" if offset[0] > 0 else "right"
    axes.annotate(
        label, (seconds, elo), offset, textcoords="offset points", ha=side, va="center", fontsize=9
    )


def main(folder, results_path, chart_path):
    published = pd.read_csv(Path(folder) / "published.csv")
    errors = published.pivot(index="dataset", columns="method", values="error")
    figure, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
    ratings = elo_ratings(errors)
    seconds = published.groupby("method")["train_s"].median()
    for method, (label, offset) in PUBLISHED.items():
        style = {"facecolors": "none", "edgecolors": PEER_COLOUR}
        draw_point(axes, seconds[method], ratings[method], label, offset, **style)
    for model, runs in read_runs(results_path).groupby("model"):
        own = runs.set_index("table")
        elo = elo_ratings(errors.assign(ours=own["error"]))["ours"]
        colour = PEER_COLOUR if model == "LightGBM" else OUR_COLOUR
        draw_point(axes, own["seconds"].median(), elo, *MEASURED[model], color=colour)
    axes.set(xscale="log", ylabel="Elo")
    axes.set_xlabel(
        "Median seconds to fit (filled: on two cores; hollow: published, on 8 or a GPU)"
    )
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.margins(y=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "committee"}):
        figure.savefig(chart_path, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
