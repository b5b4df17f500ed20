"""Which columns decided a prediction."""

from typing import Any

import numpy as np

from committee.analysis.explain.contributions import Contributions, scaled_output
from committee.analysis.explain.masking import MixedRows, Pool
from committee.analysis.explain.tree_sums import is_sum_of_trees, tree_shap
from committee.core.parameters import check_number, draw_seeds
from committee.core.shapley import Orders, shapley_values
from committee.core.view import EnsembleView
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats, Indices
from committee.parallel.budget import thread_budget

_STEPS = 128 * 128  # columns times orders, in an estimate by default


def feature_contributions(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    n_samples: int | None = None,
    random_state: Any = 0,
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
        For an estimate: the random orders of the columns, each also run backwards, and the most
        background rows to use. It is rounded up so that each of those is used equally often.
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
    table, n_columns = view.read(X), view.schema.n_columns
    if not n_columns:
        raise ValueError("This model reads documents or images, which have no columns to credit.")
    against = None if background is None else view.read(background)
    if is_exact := is_sum_of_trees(view):
        with thread_budget(view.n_threads):
            values, base = tree_shap(view, table, against, np.arange(n_columns), n_columns)
        base = base if against is None else scaled_output(view, against).mean(axis=0)
    elif against is None and table.n_rows == 1:
        raise ValueError(
            f"This {type(view.model).__name__} is not a sum of trees, so one row needs others to "
            "be compared with. Pass some training rows as background."
        )
    else:
        n_samples = n_samples or usual_samples(n_columns)
        values, base = _estimate(view, table, against or table, n_samples, random_state)
    names = list(table.schema.names or (f"x{column}" for column in range(n_columns)))
    return Contributions.of(view, values, base, names, is_exact=is_exact, data=table.source)


def usual_samples(n_columns: int) -> int:
    """An estimate's orders, and its most background rows.

    >>> [*map(usual_samples, (10, 128, 512, 100_000))]
    [128, 128, 32, 8]
    """
    return min(max(_STEPS // n_columns, 8), 128)


def _estimate(
    view: EnsembleView, table: Table, background: Table, n_samples: int, random_state: Any
) -> tuple[Floats, Floats]:
    """Turn a background row into the row, a column at a time, and credit each with its step."""
    order_seed, row_seed = draw_seeds(random_state, 2)
    if background.n_rows > n_samples:
        chosen = np.random.default_rng(row_seed).choice(background.n_rows, n_samples, False)
        background = background.take(chosen)
    n_columns, n_partners = table.schema.n_columns, background.n_rows
    orders = Orders.drawn(n_columns, -(-n_samples // n_partners) * n_partners, order_seed)
    pool = Pool(table, background)

    def worth(rows: Indices, coalitions: Indices) -> Floats:
        partners = table.n_rows + orders.pair_of(coalitions) % n_partners
        return scaled_output(view, MixedRows(pool, rows, partners, orders.present(coalitions)))

    return shapley_values(worth, orders, table.n_rows, n_columns)
