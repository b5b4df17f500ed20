"""A prediction split into contributions, and the scale on which they add up."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from committee.core.view import EnsembleView
from committee.data.table import Table
from committee.data.types import Container, SparseMatrix
from committee.engine.runtime.arrays import Floats
from committee.parallel.budget import thread_budget

if TYPE_CHECKING:
    import shap

_SCALE_BEFORE_LINK = {"logistic": "log odds", "softmax": "log odds", "exp": "log value"}


@dataclass(frozen=True, eq=False)
class Contributions:
    """`base_values + values.sum(axis=1)` is the model's output on `scale`.

    Attributes
    ----------
    values : array of shape (n_rows, n_names), or (n_rows, n_names, n_outputs)
    base_values : array of shape (n_rows,), or (n_rows, n_outputs)
    names : list of str
        The members or the columns.
    output_names : list of str or None
        The classes or targets. Log odds of two classes are those of the second alone.
    scale : {"value", "log value", "probability", "vote share", "log odds"}
        Log odds are `decision_function`, and a log value is the logarithm of `predict`.
    is_exact : bool
        False for a seeded estimate, which adds up all the same.
    data : array or table
        The members' outputs, or the rows that were explained.
    weights : array of shape (n_members,) or None
    before_calibration : bool
        True for a model from `committee fit --calibrate`: the output is that of the one inside.
    """

    values: Floats = field(repr=False)
    base_values: Floats = field(repr=False)
    names: list[str] = field(repr=False)
    output_names: list[str] | None
    scale: str
    is_exact: bool
    data: np.ndarray | pd.DataFrame | SparseMatrix = field(repr=False)
    weights: Floats | None = field(default=None, repr=False)
    before_calibration: bool = False

    @classmethod
    def of(
        cls,
        view: EnsembleView,
        values: Floats,
        base: Floats,
        names: list[str],
        *,
        is_exact: bool,
        data: Container,
        weights: Floats | None = None,
    ) -> Self:
        """From `values` as rows by names by the columns of `raw_output`."""
        scale = _scale_of(view)
        base = np.broadcast_to(base, (len(values), values.shape[2])).copy()
        if scale == "log odds" and values.shape[2] == 2:
            values = np.diff(values)
            base = np.diff(base)
        n_outputs = values.shape[2]
        output_names = None
        if view.task.is_classification:
            # The one output of a binary model belongs to the second class.
            output_names = [str(label) for label in view.task.classes[-n_outputs:]]
        elif n_outputs > 1:
            output_names = [str(index) for index in range(n_outputs)]
        return cls(
            values=values if n_outputs > 1 else values[..., 0],
            base_values=base if n_outputs > 1 else base[:, 0],
            names=names,
            output_names=output_names,
            scale=scale,
            is_exact=is_exact,
            data=data,
            weights=weights,
            before_calibration=view.is_calibrated or view.rule.is_calibrated,
        )

    @property
    def outputs(self) -> Floats:
        """What the contributions and the base values add up to."""
        return self.base_values + self.values.sum(axis=1)

    def of_output(self, index: int) -> Self:
        """Those of one class or target, by its position in `classes_` or y."""
        if self.values.ndim == 3:
            return replace(
                self,
                values=self.values[..., index],
                base_values=self.base_values[:, index],
                output_names=self.output_names and [self.output_names[index]],
            )
        if self.scale == "log odds" and index == 0:
            # The log odds of the first class are minus those of the second.
            return replace(
                self, values=-self.values, base_values=-self.base_values, output_names=None
            )
        return self

    def to_frame(self, row: int = 0) -> pd.DataFrame:
        """One row's values: names by outputs."""
        columns = self.output_names or ["value"]
        return pd.DataFrame(self.values[row], index=self.names, columns=columns)

    def to_shap(self) -> "shap.Explanation":
        """A `shap.Explanation`, for that package's plots. It must be installed."""
        import shap

        data = as_dense_array(self.data)
        return shap.Explanation(
            self.values,
            self.base_values,
            data if data.ndim == 2 else None,
            feature_names=self.names,
            output_names=self.output_names if self.values.ndim == 3 else None,
        )


def _scale_of(view: EnsembleView) -> str:
    link = view.rule.link
    if link in _SCALE_BEFORE_LINK:
        return _SCALE_BEFORE_LINK[link]
    if view.task.is_regression:
        return "value"
    return "probability" if view.has_probabilities else "vote share"


def raw_output(view: EnsembleView, table: Table) -> Floats:
    """What contributions add up to: a weighted sum before its link, or another rule's result."""
    with thread_budget(view.n_threads):
        return view.raw(table)


def as_dense_array(X: Container) -> NDArray[np.generic]:
    """Any container of rows as a NumPy array."""
    return X.toarray() if isinstance(X, SparseMatrix) else np.asarray(X)
