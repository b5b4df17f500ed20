import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot, rc_context
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyRegressor
from support.samples import fitted
from support.tables import sample_table

from committee import analysis
from committee.analysis.diagnostics.resampling import BiasVariance
from committee.reporting import plots

NAMES = ["$5 to $10", r"$\broken{$", r"a\$b", "<b>&", "_hidden", "bell\a"]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize(
    ("plot", "found"),
    [
        (plots.plot_importance, pd.DataFrame({"importance": range(6)}, NAMES)),
        (plots.plot_bias_variance, dict.fromkeys(NAMES, BiasVariance(3, 2, 1))),
    ],
)
def test_names_are_drawn_as_they_are_written(plot, found, ax):
    with rc_context({"svg.fonttype": "none"}):
        plot(found, ax=ax).figure.savefig(svg := io.BytesIO(), format="svg")
    texts = {each.text for each in ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")}
    assert texts >= {*NAMES[:-1], r"bell\x07"}


def test_calibration_matches_scikit_learn(ax):
    rng = np.random.default_rng(0)
    predicted = rng.random(1000)
    y = np.where(rng.random(1000) < predicted**2, "yes", "no")
    plots.plot_calibration(
        y, np.column_stack([1 - predicted, predicted]), np.array(["no", "yes"]), ax=ax
    )
    expected = calibration_curve(y == "yes", predicted, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(ax.lines[1].get_data(), expected[::-1])


def test_margins_cross_zero_at_the_error(ax):
    model, (X, y) = fitted("multiclass", "boosting"), sample_table("multiclass", seed=1)
    plots.plot_margins(analysis.staged_margins(model, X, y), ax)
    assert [line.get_label() for line in ax.lines] == ["after 5", "after 12"]
    margins, shares = ax.lines[-1].get_data()
    assert shares[margins < 0].max() == pytest.approx(1 - model.score(X, y), abs=0.003)


def test_a_plot_without_axes_makes_its_own_figure():
    pyplot.switch_backend("agg")
    found = analysis.bootstrap_error(DummyRegressor(), *sample_table("regression"), 10)
    ax = plots.plot_bootstrap(found)
    assert pyplot.gcf() is ax.figure
    assert ax.lines[0].get_xdata()[0] == found.e632_plus
    pyplot.close()
