"""A prediction split into parts, and the scale on which the parts add up."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from committee.core.view import EnsembleView
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats
from committee.parallel.budget import thread_budget

_BEFORE_LINK = {"logistic": "log odds", "softmax": "log odds", "exp": "log value"}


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
        What each member said, or the rows that were explained.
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
    data: Any = field(repr=False)
    weights: Floats | None = field(default=None, repr=False)
    before_calibration: bool = False

    @classmethod
    def of(
        cls, view: EnsembleView, values: Floats, base: Floats, names: list[str], **rest: Any
    ) -> "Contributions":
        """From rows by names by the columns of `scaled_output`."""
        scale, rest["before_calibration"] = scale_of(view), view.is_calibrated
        base = np.broadcast_to(base, (len(values), values.shape[2])).copy()
        if scale == "log odds" and values.shape[2] == 2:
            values, base = np.diff(values), np.diff(base)
        labels = range(values.shape[2]) if view.task.is_regression else view.task.classes
        outputs = [str(label) for label in labels][-values.shape[2] :]
        if values.shape[2] > 1:
            return cls(values, base, names, outputs, scale, **rest)
        named = None if view.task.is_regression else outputs
        return cls(values[..., 0], base[:, 0], names, named, scale, **rest)

    @property
    def outputs(self) -> Floats:
        """What the parts add up to."""
        return self.base_values + self.values.sum(axis=1)

    def of_output(self, index: int) -> "Contributions":
        """Those of one class or target, by its position in `classes_` or y."""
        if self.values.ndim == 3:
            values, base = self.values[..., index], self.base_values[:, index]
            names = self.output_names and [self.output_names[index]]
            return replace(self, values=values, base_values=base, output_names=names)
        if self.scale == "log odds" and index == 0:  # the first class's are minus the second's
            return replace(
                self, values=-self.values, base_values=-self.base_values, output_names=None
            )
        return self

    def to_frame(self, row: int = 0) -> pd.DataFrame:
        """One row's values: names by outputs."""
        return pd.DataFrame(self.values[row], self.names, self.output_names or ["value"])

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that package's plots. It must be installed."""
        import shap

        data = self.data.toarray() if hasattr(self.data, "toarray") else np.asarray(self.data)
        return shap.Explanation(
            self.values,
            self.base_values,
            data if data.ndim == 2 else None,
            feature_names=self.names,
            output_names=self.output_names if self.values.ndim == 3 else None,
        )


def scale_of(view: EnsembleView) -> str:
    link = view.rule.link
    if link in _BEFORE_LINK:
        return _BEFORE_LINK[link]
    if view.task.is_regression:
        return "value"
    return "probability" if view.has_probabilities else "vote share"


def scaled_output(view: EnsembleView, table: Table) -> Floats:
    """A weighted sum before its link, or another rule's result."""
    with thread_budget(view.n_threads):
        return view.raw(table)
