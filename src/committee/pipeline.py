"""The model that `committee fit` saves."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from committee.analysis.calibration import TemperatureScaling
from committee.analysis.conformal_prediction import HeldOutErrors
from committee.core.base import Ensemble
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.view import EnsembleView, HasMembers
from committee.data.table import Table
from committee.data.types import TableLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.io.file_schema import FileSchema

_FIELDS = ("file_schema", "estimator", "calibration", "held_out_errors")
# These would disagree with calibrated probabilities.
_UNCALIBRATED_METHODS = ("decision_function", "staged_decision_function", "staged_predict_proba")


def _has_probabilities(pipeline: "TrainedPipeline") -> bool:
    return hasattr(pipeline.estimator, "predict_proba")


class TrainedPipeline(HasMembers):
    """A fitted ensemble, with how its training file was read and how it did on held-out rows.

    It stands in for the ensemble: every other public attribute and method is the ensemble's.

    Attributes
    ----------
    file_schema : FileSchema
        How to read a file, and turn its columns into the ensemble's features.
    estimator : fitted ensemble
    calibration : TemperatureScaling or None
        What `--calibrate` found. `predict_proba` applies it, and it changes no label.
    held_out_errors : HeldOutErrors or None
        What sizes the intervals of `committee predict --interval`.
    """

    def __init__(
        self,
        file_schema: FileSchema,
        estimator: Ensemble,
        calibration: TemperatureScaling | None = None,
        held_out_errors: HeldOutErrors | None = None,
    ) -> None:
        self.file_schema = file_schema
        self.estimator = estimator
        self.calibration = calibration
        self.held_out_errors = held_out_errors

    @available_if(_has_probabilities)
    @lazy_on_dask
    def predict_proba(self, X: TableLike) -> Floats:
        """Each row's probabilities after any calibration, in the order of `classes_`."""
        probabilities = self.estimator.predict_proba(X)
        return probabilities if self.calibration is None else self.calibration.apply(probabilities)

    @available_if(_has_probabilities)
    @lazy_on_dask
    def predict_log_proba(self, X: TableLike) -> Floats:
        """The logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def fit(self, X: TableLike, y: ArrayLike, *args: object, **kwargs: object) -> Self:
        """Fit the ensemble again. The old fit's calibration and held-out errors are dropped."""
        self.calibration = self.held_out_errors = None
        self.estimator.fit(X, y, *args, **kwargs)
        return self

    def set_params(self, **params: object) -> Self:
        """Set parameters of the ensemble."""
        self.estimator.set_params(**params)
        return self

    def __getattr__(self, name: str) -> Any:  # The type is that of any attribute of any ensemble.
        if name.startswith("_") or name in _FIELDS:
            raise AttributeError(name)
        if name in _UNCALIBRATED_METHODS and self.calibration is not None:
            raise AttributeError(f"A calibrated model has no {name}. Its `estimator` may have one.")
        return getattr(self.estimator, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIELDS:
            super().__setattr__(name, value)
        else:
            setattr(self.estimator, name, value)

    def __len__(self) -> int:
        return len(self.estimator.members_)

    def __getitem__(self, index: int | slice) -> BaseEstimator:
        return self.estimator.members_[index]

    def __iter__(self) -> Iterator[BaseEstimator]:
        return iter(self.estimator.members_)

    def __repr__(self) -> str:
        return f"TrainedPipeline({self.estimator!r})"

    def __copy__(self) -> Self:
        estimator = copy(self.estimator)
        return type(self)(self.file_schema, estimator, self.calibration, self.held_out_errors)

    def __sklearn_clone__(self) -> BaseEstimator:
        """A clone is unfitted, and all but the ensemble's parameters came from the fit."""
        return clone(self.estimator)

    def __sklearn_is_fitted__(self) -> bool:
        return self.estimator.__sklearn_is_fitted__()

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def _table(self, X: TableLike) -> Table:
        return self.estimator._table(X)

    def _view(self) -> EnsembleView:
        view = self.estimator._view()
        return replace(
            view,
            owner=self,
            labels=self.file_schema.labels_of(view.task),
            calibration=None if self.calibration is None else self.calibration.apply,
        )

    def _with_members(self, positions: Indices, training: Table | None) -> Self:
        """The held-out errors were those of all the members, so they do not carry over."""
        estimator = self.estimator._with_members(positions, training)
        return type(self)(self.file_schema, estimator, self.calibration)
