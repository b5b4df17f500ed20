"""Plots of what `committee.analysis` returns.

Each draws on `ax`, or else on a new figure of pyplot's, and returns the axes.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from committee.analysis.diagnostics.resampling import BiasVariance, BootstrapError
from committee.data.targets import Target
from committee.data.task import Task
from committee.data.weights import check_weights
from committee.engine.runtime.arrays import Floats
from committee.reporting.text import inert, title_of

BLUE, ORANGE, GREEN, GREY = "#2563b0", "#c8561b", "#2b8a6e", "#7b8494"
_MOST_POINTS = 1500
_LONGEST_LABEL = 32


def plot_error_curve(curve: pd.DataFrame, loss: str | None = None, ax: Axes | None = None) -> Axes:
    """One column of an `error_curve`; by default the first."""
    losses = curve[loss or curve.columns[0]]
    ax = _by_members(ax, curve, str(losses.name))
    ax.plot(losses, color=BLUE, marker=_marker(curve))
    return ax


def plot_majority_vote(curve: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A `majority_vote_curve`."""
    ax = _by_members(ax, curve, curve.attrs.get("loss", "error"))
    if curve.attrs.get("loss") == "error" and len(curve) > 2:
        curve = curve.iloc[::2]  # even counts can tie, which would make a saw of the lines
    marker = _marker(curve)
    ax.plot(curve["member"], color=GREY, marker=marker, label="average member")
    ax.plot(curve["actual"], color=BLUE, marker=marker, label="together")
    ax.plot(curve["independent"], "--", color=ORANGE, marker=marker, label="if independent")
    ax.set_ylim(bottom=0)
    return legend(ax)


def plot_margins(margins: Floats | Iterable[Floats], ax: Axes | None = None) -> Axes:
    """The cumulative distribution of `margins` or, from `staged_margins`, of a few rounds'."""
    ax = framed(ax, "margin", "rows at or below")
    levels = np.linspace(0, 1, 401)
    if isinstance(margins, np.ndarray) and margins.ndim == 1:
        margins = [margins]
    early = {}
    for count, each in enumerate(margins, 1):
        if count in (5, 20, 100):
            early[count] = each
    shown = dict([pair for pair in early.items() if 2 * pair[0] <= count][:3]) | {count: each}
    colours = [*(GREY, ORANGE, GREEN)[: len(shown) - 1], BLUE]
    for (count, each), colour in zip(shown.items(), colours, strict=True):
        cuts = np.quantile(each, levels, method="inverted_cdf")
        ax.plot(cuts, levels, color=colour, label=f"after {count:,}")
    ax.axvspan(-1.03, 0, color=GREY, alpha=0.1, linewidth=0)
    ax.set(xlim=(-1.03, 1.03), ylim=(0, 1.02), xticks=[-1, -0.5, 0, 0.5, 1])
    ax.yaxis.set_major_formatter(_as_percent)
    return legend(ax) if len(shown) > 1 else ax


def plot_diversity(pairs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The kappa-error diagram of `diversity`; for a regressor, correlation stands for kappa."""
    likeness, loss = ("kappa", "error") if "kappa" in pairs else ("correlation", "rmse")
    ax = framed(ax, f"{likeness} of a pair", f"the pair's mean {title_of(loss)}")
    _scatter(ax, pairs[likeness].to_numpy(), pairs["error"].to_numpy())
    if loss == "error":
        ax.yaxis.set_major_formatter(_as_percent)
    return ax


def plot_importance(found: pd.DataFrame, top: int = 15, ax: Axes | None = None) -> Axes:
    """The `top` largest of `permutation_importance` or `member_importance`."""
    found = found.nlargest(top, "importance")
    ax = _by_name(ax, found.index, "rise in loss")
    ax.barh(range(len(found)), found["importance"], 0.7, xerr=found.get("spread"), color=BLUE)
    return ax


def plot_bias_variance(found: Mapping[str, BiasVariance], ax: Axes | None = None) -> Axes:
    """Results of `bias_variance`, by the estimator's name."""
    ax, (_, bias, variance) = _by_name(ax, found, "loss"), np.array(list(found.values())).T
    ax.barh(range(len(found)), bias, 0.7, color=BLUE, label="bias and noise")
    ax.barh(range(len(found)), variance, 0.7, bias, color=ORANGE, label="variance")
    return legend(ax)


def plot_bootstrap(found: BootstrapError, ax: Axes | None = None) -> Axes:
    """The rounds of a `bootstrap_error`, with its estimates and interval."""
    ax = framed(ax, f"{title_of(found.loss)} on the rows left out", "rounds")
    ax.axvspan(*found.interval, color=BLUE, alpha=0.1, linewidth=0)
    ax.hist(found.rounds, "auto", color=GREY, alpha=0.6)
    ax.axvline(found.e632_plus, color=BLUE, label=".632+")
    ax.axvline(found.e632, color=GREEN, linestyle="--", label=".632")
    ax.axvline(found.apparent, color=ORANGE, linestyle=":", label="training")
    return legend(ax)


def plot_calibration(
    y: Any, probabilities: Floats, classes: Any, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """How often a probability comes true: the second class's or, of more, the likeliest one's."""
    codes = Target.of_task(y, Task.classification(np.asarray(classes))).values
    if len(codes) != len(probabilities):
        raise ValueError(f"There are {len(probabilities)} predictions, and y has {len(codes)}.")
    given = check_weights(sample_weight, len(codes))
    row_weight = np.ones(len(codes)) if given is None else given
    picked = 1 if len(classes) == 2 else probabilities.argmax(axis=1)
    said, came_true = probabilities[np.arange(len(probabilities)), picked], codes == picked
    n_bins = np.clip(len(said) // 30, 2, 10)
    bins = np.searchsorted(np.quantile(said, np.arange(1, n_bins) / n_bins), said)
    sums = np.array([np.bincount(bins, row_weight * each) for each in (1, said, came_true)])
    weight, said, came_true = sums[:, sums[0] > 0]
    ax = framed(ax, "predicted probability", "share that came true")
    ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    ax.plot(said / weight, came_true / weight, "o-", color=BLUE, markersize=5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(_as_percent)
    return ax


def plot_residuals(y: Any, predicted: Floats, ax: Axes | None = None) -> Axes:
    """A regressor's errors against its predictions."""
    ax, predicted = framed(ax, "predicted", "actual \N{MINUS SIGN} predicted"), np.ravel(predicted)
    ax.axhline(0, linestyle="--", color=GREY, linewidth=1)
    _scatter(ax, predicted, np.ravel(y) - predicted)
    ax.locator_params("x", nbins=5)
    return ax


def framed(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Labelled axes in the style of these plots."""
    if ax is None:
        from matplotlib import pyplot  # only here, as it picks a window system

        ax = pyplot.subplots(figsize=(5.5, 3.6), layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color("#c3c9d2")
    ax.tick_params(color="#c3c9d2")
    ax.grid(color="#e9ecf0")
    return ax


def legend(ax: Axes) -> Axes:
    """Above the axes, where it hides nothing."""
    spacing: dict[str, Any] = {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 1}
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderpad=0, **spacing
    )
    return ax


def _by_members(ax: Axes | None, curve: pd.DataFrame, loss: str) -> Axes:
    ax = framed(ax, str(curve.index.name), title_of(loss))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if loss == "error":
        ax.yaxis.set_major_formatter(_as_percent)
    return ax


def _by_name(ax: Axes | None, names: Iterable[Any], xlabel: str) -> Axes:
    """Axes for a bar a name. The names are the user's: neither mathematics nor TeX."""
    ax, labels = framed(ax, xlabel, ""), [inert(name) for name in names]
    labels = [each[:_LONGEST_LABEL] + "…" * (len(each) > _LONGEST_LABEL) for each in labels]
    ax.set_yticks(range(len(labels)), labels, parse_math=False, usetex=False)
    ax.yaxis.set_inverted(True)
    ax.grid(False, axis="y")
    return ax


def _as_percent(share: float, _: Any) -> str:
    return f"{100 * share:.4g}%"


def _marker(curve: pd.DataFrame) -> str:
    return "o" if len(curve) <= 10 else ""


def _scatter(ax: Axes, x: Floats, y: Floats) -> None:
    shown = np.random.default_rng(0).permutation(len(x))[:_MOST_POINTS]
    size, alpha = (40, 0.8) if len(x) < 100 else (10, 0.35)
    ax.scatter(x[shown], y[shown], size, color=BLUE, alpha=alpha, linewidths=0)
