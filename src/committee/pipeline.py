"""The model that `committee fit` saves."""

import warnings
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import wraps
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter
from sklearn.utils.metaestimators import available_if

from committee.analysis.calibration import TemperatureScaling
from committee.analysis.conformal_prediction import HeldOutErrors
from committee.core.base import Ensemble, Model
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.view import EnsembleView, HasMembers
from committee.data.column_settings import ColumnSettings
from committee.data.table import Table
from committee.data.types import TableLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.io.file_schema import FileSchema

_FIELDS = ("file_schema", "ensemble", "calibration", "held_out_errors")
# These would disagree with calibrated probabilities.
_UNCALIBRATED_METHODS = ("decision_function", "staged_decision_function", "staged_predict_proba")
_FITTING_METHODS = ("fit", "fit_transform")


def _has_probabilities(pipeline: "TrainedPipeline") -> bool:
    return hasattr(pipeline.ensemble, "predict_proba")


class TrainedPipeline(Model, HasMembers):
    """A fitted ensemble, with how its training file was read and how it did on held-out rows.

    It stands in for the ensemble: every other public attribute and method is the ensemble's.

    Attributes
    ----------
    file_schema : FileSchema or None
        How to read a file, and turn its columns into the ensemble's features. It is None once the
        ensemble has been fitted anew in Python.
    ensemble : fitted estimator
    calibration : TemperatureScaling or None
        What `committee fit --calibrate` found. `predict_proba` applies it, and it changes no label.
    held_out_errors : HeldOutErrors or None
        What sizes the intervals of `committee predict --interval`.
    """

    def __init__(
        self,
        file_schema: FileSchema | None,
        ensemble: Ensemble,
        calibration: TemperatureScaling | None = None,
        held_out_errors: HeldOutErrors | None = None,
    ) -> None:
        self.file_schema = file_schema
        self.ensemble = ensemble
        self.calibration = calibration
        self.held_out_errors = held_out_errors

    @available_if(_has_probabilities)
    @lazy_on_dask
    def predict_proba(self, X: TableLike) -> Floats:
        """Each row's probabilities after any calibration, in the order of `classes_`."""
        probabilities = self.ensemble.predict_proba(X)
        return probabilities if self.calibration is None else self.calibration.apply(probabilities)

    @available_if(_has_probabilities)
    @lazy_on_dask
    def predict_log_proba(self, X: TableLike) -> Floats:
        """The logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The parameters of the ensemble."""
        return self.ensemble.get_params(deep)

    def set_params(self, **params: object) -> Self:
        """Set parameters of the ensemble."""
        self.ensemble.set_params(**params)
        return self

    def get_metadata_routing(self) -> MetadataRequest | MetadataRouter:
        """The metadata routing of the ensemble."""
        return self.ensemble.get_metadata_routing()

    def __getattr__(self, name: str) -> Any:  # The type is that of any attribute of any ensemble.
        if name.startswith("_") or name in _FIELDS:
            raise AttributeError(name)
        if name in _UNCALIBRATED_METHODS and self.calibration is not None:
            raise AttributeError(f"A calibrated model has no {name}. Its `ensemble` may have one.")
        attribute = getattr(self.ensemble, name)
        if name in _FITTING_METHODS:
            return self._wrap_fit(attribute)
        if name == "with_final_estimator":
            return self._wrap_with_final_estimator(attribute)
        if name.startswith("set_"):
            return self._wrap_setter(attribute)
        return attribute

    # The wrappers keep the ensemble's own signatures, from which meta-estimators learn whether
    # `fit` takes weights or groups.

    def _wrap_fit(self, method: Callable[..., object]) -> Callable[..., object]:
        @wraps(method)
        def fit(*args: object, **kwargs: object) -> object:
            self._warn_if_calibrated("Fitting it again")
            old_schema = self.ensemble.schema_
            is_warm = getattr(self.ensemble, "warm_start", False) and self.__sklearn_is_fitted__()
            old_rule = self.ensemble.rule_ if self.__sklearn_is_fitted__() else None
            try:
                result = method(*args, **kwargs)
            finally:
                # A fit that was refused at the start has changed nothing.
                if not self.__sklearn_is_fitted__() or self.ensemble.rule_ is not old_rule:
                    self.calibration = self.held_out_errors = None
                schema = self.ensemble.schema_
                if schema is not old_schema:  # A warm start keeps the columns, and may add levels.
                    kept = self.file_schema if is_warm else None
                    self.file_schema = kept and kept.with_levels_in(schema)
            return self if result is self.ensemble else result

        return fit

    def _wrap_with_final_estimator(self, method: Callable[..., Ensemble]) -> Callable[..., object]:
        @wraps(method)
        def with_final_estimator(*args: object, **kwargs: object) -> "TrainedPipeline":
            stack = method(*args, **kwargs)
            self._warn_if_calibrated("Replacing its final estimator")
            return type(self)(self.file_schema, stack)

        return with_final_estimator

    def _wrap_setter(self, method: Callable[..., Ensemble]) -> Callable[..., object]:
        """Methods such as `set_output` return the ensemble, and a chained call needs this model."""

        @wraps(method)
        def setter(*args: object, **kwargs: object) -> "TrainedPipeline":
            method(*args, **kwargs)
            return self

        return setter

    def _warn_if_calibrated(self, action: str) -> None:
        if self.calibration is not None:
            warnings.warn(
                f"This model's calibration belongs to its present fit. {action} drops the "
                "calibration. To use the model as it is, for example as a member of an ensemble, "
                "wrap it in sklearn.frozen.FrozenEstimator.",
                stacklevel=3,
            )

    def __dir__(self) -> list[str]:
        forwarded = {name for name in dir(self.ensemble) if not name.startswith("_")}
        if self.calibration is not None:
            forwarded.difference_update(_UNCALIBRATED_METHODS)
        return sorted(forwarded.union(super().__dir__()))

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIELDS:
            super().__setattr__(name, value)
        else:
            setattr(self.ensemble, name, value)

    def __len__(self) -> int:
        return len(self.ensemble.members_)

    def __getitem__(self, index: int | slice) -> BaseEstimator:
        return self.ensemble.members_[index]

    def __iter__(self) -> Iterator[BaseEstimator]:
        return iter(self.ensemble.members_)

    def __repr__(self) -> str:
        return f"TrainedPipeline({self.ensemble!r})"

    def __copy__(self) -> Self:
        ensemble = copy(self.ensemble)
        return type(self)(self.file_schema, ensemble, self.calibration, self.held_out_errors)

    def __sklearn_clone__(self) -> BaseEstimator:
        """A clone is unfitted, and all but the ensemble's parameters came from the fit."""
        self._warn_if_calibrated("Cloning it")
        return clone(self.ensemble)

    def __sklearn_is_fitted__(self) -> bool:
        return self.ensemble.__sklearn_is_fitted__()

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.ensemble)

    def _predict_outputs(self, X: TableLike) -> Floats:
        outputs = self.ensemble._predict_outputs(X)
        return outputs if self.calibration is None else self.calibration.apply(outputs)

    def _encodes(self) -> bool:
        return self.ensemble._encodes()

    def _column_settings(self) -> ColumnSettings:
        return self.ensemble._column_settings()

    def _table(self, X: TableLike) -> Table:
        return self.ensemble._table(X)

    def _view(self) -> EnsembleView:
        view = self.ensemble._view()
        return replace(
            view,
            owner=self,
            labels=self.file_schema.labels_of(view.task) if self.file_schema else view.labels,
            calibration=None if self.calibration is None else self.calibration.apply,
        )

    def _with_members(self, positions: Indices, training: Table | None) -> Self:
        """The held-out errors were those of all the members, so they do not carry over."""
        ensemble = self.ensemble._with_members(positions, training)
        return type(self)(self.file_schema, ensemble, self.calibration)
