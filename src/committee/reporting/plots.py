"""Plots of what `committee.analysis` returns.

Each draws on `ax`, or else on a new figure of pyplot's, and returns the axes.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from committee.analysis.diagnostics.resampling import BiasVariance, BootstrapError
from committee.data.targets import Target
from committee.data.task import Task
from committee.data.weights import check_weights
from committee.engine.runtime.arrays import Floats, Mask
from committee.reporting.text import escape_controls, metric_title

BLUE = "#2563b0"
ORANGE = "#c8561b"
GREEN = "#2b8a6e"
GREY = "#7b8494"
_AXIS_COLOUR = "#c3c9d2"
_GRID_COLOUR = "#e9ecf0"
_BAR_HEIGHT = 0.7
_MAX_LABEL_LENGTH = 32
_MAX_MARKED_POINTS = 10  # A longer curve is drawn without markers.
_MAX_LARGE_DOTS = 99
_MAX_DOTS = 1500
_EARLY_ROUNDS = (5, 20, 100)  # Their margins are drawn beside the final ones.
_N_MARGIN_QUANTILES = 401
_ROWS_PER_CALIBRATION_BIN = 30
_MAX_CALIBRATION_BINS = 10


def plot_error_curve(curve: pd.DataFrame, loss: str | None = None, ax: Axes | None = None) -> Axes:
    """One column of an `error_curve`; by default the first."""
    losses = curve[loss or curve.columns[0]]
    ax = _axes_by_size(ax, curve, str(losses.name))
    ax.plot(losses, color=BLUE, marker=_marker(curve))
    return ax


def plot_majority_vote(curve: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A `majority_vote_curve`."""
    ax = _axes_by_size(ax, curve, curve.attrs.get("loss", "error"))
    if curve.attrs.get("loss") == "error" and len(curve) > 2:
        curve = curve.iloc[::2]  # An even number of members can tie, which makes the lines zigzag.
    marker = _marker(curve)
    ax.plot(curve["member"], color=GREY, marker=marker, label="average member")
    ax.plot(curve["actual"], color=BLUE, marker=marker, label="together")
    ax.plot(curve["independent"], "--", color=ORANGE, marker=marker, label="if independent")
    ax.set_ylim(bottom=0)
    return legend(ax)


def plot_margins(margins: Floats | Iterable[Floats], ax: Axes | None = None) -> Axes:
    """The cumulative distribution of `margins` or, from `staged_margins`, of a few rounds'."""
    ax = framed(ax, "margin", "rows at or below")
    stages = [margins] if isinstance(margins, np.ndarray) and margins.ndim == 1 else margins
    shown = _stages_to_show(stages)
    levels = np.linspace(0, 1, _N_MARGIN_QUANTILES)
    colours = [*(GREY, ORANGE, GREEN)[: len(shown) - 1], BLUE]
    for (count, stage), colour in zip(shown.items(), colours, strict=True):
        quantiles = np.quantile(stage, levels, method="inverted_cdf")
        ax.plot(quantiles, levels, color=colour, label=f"after {count:,}")
    ax.axvspan(-1.03, 0, color=GREY, alpha=0.1, linewidth=0)
    ax.set(xlim=(-1.03, 1.03), ylim=(0, 1.02), xticks=[-1, -0.5, 0, 0.5, 1])
    ax.yaxis.set_major_formatter(_as_percent)
    return legend(ax) if len(shown) > 1 else ax


def _stages_to_show(stages: Iterable[Floats]) -> dict[int, Floats]:
    """By their number of rounds: the last stage, and early ones that have at most half as many."""
    early = {}
    for n_rounds, stage in enumerate(stages, 1):
        if n_rounds in _EARLY_ROUNDS:
            early[n_rounds] = stage
    shown = {count: margins for count, margins in early.items() if 2 * count <= n_rounds}
    shown[n_rounds] = stage
    return shown


def plot_diversity(pairs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The kappa-error diagram of `diversity`; for a regressor, correlation stands for kappa."""
    similarity, loss = ("kappa", "error") if "kappa" in pairs else ("correlation", "rmse")
    ax = framed(ax, f"{similarity} of a pair", f"the pair's mean {metric_title(loss)}")
    _scatter(ax, pairs[similarity].to_numpy(), pairs["error"].to_numpy())
    if loss == "error":
        ax.yaxis.set_major_formatter(_as_percent)
    return ax


def plot_importance(found: pd.DataFrame, top: int = 15, ax: Axes | None = None) -> Axes:
    """The `top` largest of `permutation_importance` or `member_importance`."""
    found = found.nlargest(top, "importance")
    ax = _axes_by_name(ax, found.index, "rise in loss")
    ax.barh(
        range(len(found)), found["importance"], _BAR_HEIGHT, xerr=found.get("spread"), color=BLUE
    )
    return ax


def plot_bias_variance(found: Mapping[str, BiasVariance], ax: Axes | None = None) -> Axes:
    """Results of `bias_variance`, by the estimator's name."""
    ax = _axes_by_name(ax, found, "loss")
    _, bias, variance = np.array(list(found.values())).T
    positions = range(len(found))
    ax.barh(positions, bias, _BAR_HEIGHT, color=BLUE, label="bias and noise")
    ax.barh(positions, variance, _BAR_HEIGHT, left=bias, color=ORANGE, label="variance")
    return legend(ax)


def plot_bootstrap(found: BootstrapError, ax: Axes | None = None) -> Axes:
    """The rounds of a `bootstrap_error`, with its estimates and interval."""
    ax = framed(ax, f"{metric_title(found.loss)} on the rows left out", "rounds")
    ax.axvspan(*found.interval, color=BLUE, alpha=0.1, linewidth=0)
    ax.hist(found.rounds, "auto", color=GREY, alpha=0.6)
    ax.axvline(found.e632_plus, color=BLUE, label=".632+")
    ax.axvline(found.e632, color=GREEN, linestyle="--", label=".632")
    ax.axvline(found.apparent, color=ORANGE, linestyle=":", label="training")
    return legend(ax)


def plot_calibration(
    y: ArrayLike,
    probabilities: Floats,
    classes: ArrayLike,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often a probability comes true: the second class's or, of more, the likeliest one's."""
    task = Task.classification(np.asarray(classes))
    codes = Target.of_task(y, task).values
    n_rows = len(codes)
    if n_rows != len(probabilities):
        raise ValueError(f"There are {len(probabilities)} predictions, and y has {n_rows}.")
    weight = check_weights(sample_weight, n_rows)
    weight = np.ones(n_rows) if weight is None else weight
    shown_class = 1 if task.n_classes == 2 else probabilities.argmax(axis=1)
    predicted = probabilities[np.arange(n_rows), shown_class]
    n_bins = np.clip(n_rows // _ROWS_PER_CALIBRATION_BIN, 2, _MAX_CALIBRATION_BINS)
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, n_bins) / n_bins), predicted)
    bin_weights = np.bincount(bins, weight)
    is_used = bin_weights > 0

    def bin_means(values: Floats | Mask) -> Floats:
        return np.bincount(bins, weight * values)[is_used] / bin_weights[is_used]

    ax = framed(ax, "predicted probability", "share that came true")
    ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    ax.plot(bin_means(predicted), bin_means(codes == shown_class), "o-", color=BLUE, markersize=5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(_as_percent)
    return ax


def plot_residuals(y: ArrayLike, predicted: Floats, ax: Axes | None = None) -> Axes:
    """A regressor's errors against its predictions."""
    ax = framed(ax, "predicted", "actual \N{MINUS SIGN} predicted")
    predicted = np.ravel(predicted)
    ax.axhline(0, linestyle="--", color=GREY, linewidth=1)
    _scatter(ax, predicted, np.ravel(y) - predicted)
    ax.locator_params("x", nbins=5)
    return ax


def framed(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Labelled axes in the style of these plots."""
    if ax is None:
        from matplotlib import pyplot  # It is imported only here, as it picks a window system.

        ax = pyplot.subplots(figsize=(5.5, 3.6), layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(_AXIS_COLOUR)
    ax.tick_params(color=_AXIS_COLOUR)
    ax.grid(color=_GRID_COLOUR)
    return ax


def legend(ax: Axes) -> Axes:
    """Add a legend above the axes, where it hides nothing."""
    ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=4,
        frameon=False,
        borderpad=0,
        handlelength=1.2,
        handletextpad=0.4,
        columnspacing=1,
    )
    return ax


def _axes_by_size(ax: Axes | None, curve: pd.DataFrame, loss: str) -> Axes:
    ax = framed(ax, str(curve.index.name), metric_title(loss))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if loss == "error":
        ax.yaxis.set_major_formatter(_as_percent)
    return ax


def _axes_by_name(ax: Axes | None, names: Iterable[object], xlabel: str) -> Axes:
    """Axes with one bar for each name. The names are the user's, so they are not read as TeX."""
    ax = framed(ax, xlabel, "")
    labels = [_shortened(escape_controls(name)) for name in names]
    ax.set_yticks(range(len(labels)), labels, parse_math=False, usetex=False)
    ax.yaxis.set_inverted(True)
    ax.grid(False, axis="y")
    return ax


def _shortened(label: str) -> str:
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[:_MAX_LABEL_LENGTH]}…"


def _as_percent(share: float, _position: float) -> str:
    return f"{100 * share:.4g}%"


def _marker(curve: pd.DataFrame) -> str:
    return "o" if len(curve) <= _MAX_MARKED_POINTS else ""


def _scatter(ax: Axes, x: Floats, y: Floats) -> None:
    shown = np.random.default_rng(0).permutation(len(x))[:_MAX_DOTS]
    size, alpha = (40, 0.8) if len(x) <= _MAX_LARGE_DOTS else (10, 0.35)
    ax.scatter(x[shown], y[shown], size, color=BLUE, alpha=alpha, linewidths=0)
