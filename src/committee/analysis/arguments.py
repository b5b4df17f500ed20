"""The arguments that most analysis functions share, read and checked against each other."""

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.targets import Target
from committee.data.types import TableLike
from committee.data.weights import check_weights


def read_arguments(
    model: BaseEstimator, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> tuple[EnsembleView, Dataset]:
    """The model's view, and the rows as it reads them. An unknown label gets the class code -1."""
    view = EnsembleView.of(model)
    table = view.read(X)
    target = Target.of_task(y, view.task)
    if len(target.values) != table.n_rows:
        raise ValueError(f"X has {table.n_rows} rows and y has {len(target.values)}.")
    if view.task.is_regression and target.n_outputs != view.model.n_outputs_:
        raise ValueError(
            f"y has {target.n_outputs} column(s), and the model predicts {view.model.n_outputs_}."
        )
    return view, Dataset(table, target, check_weights(sample_weight, table.n_rows))
