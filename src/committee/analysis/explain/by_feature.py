"""Which columns decided a prediction."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from committee.analysis.explain.contributions import Contributions, raw_output
from committee.analysis.explain.masking import Masker
from committee.analysis.explain.tree_sums import is_sum_of_trees, tree_shap
from committee.core.parameters import check_number, draw_seeds
from committee.core.shapley import Permutations, shapley_values
from committee.core.view import EnsembleView
from committee.data.table import Table
from committee.data.types import RandomStateLike, TableLike
from committee.engine.runtime.arrays import Floats, Indices, ceil_div
from committee.parallel.budget import thread_budget

_ROUNDING_SHARE = 1e-6  # A sum that is off by a smaller share of its terms is only rounded.
_MIN_DEFAULT_SAMPLES = 8
_MAX_DEFAULT_SAMPLES = 128
_DEFAULT_STEPS = 128 * _MAX_DEFAULT_SAMPLES  # The steps of an estimate are columns times orders.


def feature_contributions(
    model: BaseEstimator,
    X: TableLike,
    background: TableLike | None = None,
    *,
    n_samples: int | None = None,
    random_state: RandomStateLike = 0,
) -> Contributions:
    """The SHAP value of each column for each row.

    They are exact where the model, before its link, is a sum of our trees. Otherwise they are
    estimates, which add up to the prediction all the same.

    Parameters
    ----------
    model : fitted ensemble
    X : rows to explain
    background : rows, optional
        What X is compared with: an unknown column takes its values from these. Without them,
        exact values follow the training rows' shares at each split, and estimates use X itself.
    n_samples : int, optional
        For an estimate: the random orders of the columns, each also run backwards, and the limit
        on background rows. It is rounded up so that each of those is used equally often.
        By default 128; above 128 columns fewer, down to 8, since each order costs their square.
    random_state : int or None, default=0

    Returns
    -------
    Contributions

    Examples
    --------
    >>> from committee import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 2, 8, 10])
    >>> found = feature_contributions(tree, [[1, 0]])
    >>> found.base_values.tolist(), found.values.round(6).tolist(), found.is_exact
    ([5.0], [[4.0, -1.0]], True)
    """
    check_number("n_samples", n_samples, 1, integer=True, optional=True)
    view = EnsembleView.of(model)
    table = view.read(X)
    n_columns = view.schema.n_columns
    if not n_columns:
        raise ValueError("This model reads documents or images, which have no columns to credit.")
    reference = None if background is None else view.read(background)
    sum_view = replace(view, rule=view.rule.sum_before_floor() or view.rule)
    is_exact = is_sum_of_trees(sum_view)
    if is_exact:
        with thread_budget(view.n_threads):
            values, base = tree_shap(sum_view, table, reference, np.arange(n_columns), n_columns)
        if reference is not None:
            base = raw_output(view, reference).mean(axis=0)
        if view.rule.as_weighted_sum() is None:
            values, is_exact = _adding_up_to(raw_output(view, table) - base, values)
    elif reference is None and table.n_rows == 1:
        raise ValueError(
            f"This {type(view.model).__name__} is not a sum of trees, so one row needs others to "
            "be compared with. Pass some training rows as background."
        )
    else:
        n_samples = n_samples or default_n_samples(n_columns)
        values, base = _permutation_shap(view, table, reference or table, n_samples, random_state)
    names = table.schema.labels
    return Contributions.of(view, values, base, names, is_exact=is_exact, data=table.source)


def _adding_up_to(totals: Floats, values: Floats) -> tuple[Floats, bool]:
    """The values of a sum that a floor may have raised, and whether it left them as they were.

    What the floor adds to a row is shared among its columns by the sizes of their values.
    """
    sizes = np.abs(values)
    total_sizes = sizes.sum(axis=1, keepdims=True)
    added = totals[:, None] - values.sum(axis=1, keepdims=True)
    is_unchanged = bool((np.abs(added) <= _ROUNDING_SHARE * total_sizes.max()).all())
    return values + added * sizes / np.where(total_sizes > 0, total_sizes, 1), is_unchanged


def default_n_samples(n_columns: int) -> int:
    """The default `n_samples` of `feature_contributions`.

    >>> [default_n_samples(n_columns) for n_columns in (10, 128, 512, 100_000)]
    [128, 128, 32, 8]
    """
    return min(max(_DEFAULT_STEPS // n_columns, _MIN_DEFAULT_SAMPLES), _MAX_DEFAULT_SAMPLES)


def _permutation_shap(
    view: EnsembleView,
    table: Table,
    background: Table,
    n_samples: int,
    random_state: RandomStateLike,
) -> tuple[Floats, Floats]:
    """Estimate the SHAP values and the base values from random orders of the columns.

    A background row is turned into the explained row one column at a time, and each column is
    credited with the change in the output at its step.
    """
    order_seed, row_seed = draw_seeds(random_state, 2)
    if background.n_rows > n_samples:
        rng = np.random.default_rng(row_seed)
        background = background.take(rng.choice(background.n_rows, n_samples, replace=False))
    n_columns = table.schema.n_columns
    n_background = background.n_rows
    n_orders = ceil_div(n_samples, n_background) * n_background
    orders = Permutations.drawn(n_columns, n_orders, order_seed)
    masker = Masker(table, background)

    def coalition_values(rows: Indices, coalitions: Indices) -> Floats:
        background_rows = orders.pair_of(coalitions) % n_background
        return raw_output(view, masker.mask(rows, background_rows, orders.present(coalitions)))

    return shapley_values(coalition_values, orders, table.n_rows, n_columns)
