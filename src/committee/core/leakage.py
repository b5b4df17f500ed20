"""Find out whether a model, or a fitted estimator inside it, has seen its test rows."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from committee.core.base import Model
from committee.core.view import EnsembleView, HasMembers, unfrozen
from committee.data.dataset import Dataset


class _FittedPart(NamedTuple):
    """An estimator that a fit of the model around it leaves as it is."""

    estimator: BaseEstimator
    reads_same_table: bool  # It is False inside a pipeline, for example, which may change X.
    is_prefit: bool  # By cv="prefit", the user has said that it was fitted on other rows.


def has_seen(model: BaseEstimator, data: Dataset) -> bool:
    """Whether a fitted ensemble or a frozen member is known to have learned many of these rows."""
    view = EnsembleView.of(model)
    if not view.model.fingerprints_:
        return view.was_fitted_on(data.target)
    whole = _FittedPart(view.model, reads_same_table=True, is_prefit=False)
    return any(_has_learned(part, data) for part in [whole, *_fitted_parts(view.model)])


def check_frozen_members(estimator: BaseEstimator, data: Dataset) -> None:
    """Refuse to hold rows out of an estimator with a frozen or prefit member that has seen them.

    Only our own models record their rows, so any other frozen model gets a warning.
    """
    for part in _fitted_parts(estimator):
        name = type(part.estimator).__name__
        has_learned = _has_learned(part, data)
        if has_learned:
            raise ValueError(
                f"The frozen or prefit {name} was fitted on these rows, and cannot be fitted again "
                "without some of them. Use rows that it has not seen, or pass it unfitted."
            )
        if has_learned is None and not part.is_prefit and _learns_from_y(part.estimator):
            warnings.warn(
                f"The frozen {name} is not fitted again, and its training rows are not known. If "
                "they include these rows, the held-out errors are too small.",
                stacklevel=2,
            )


def _fitted_parts(value: object, reads_same_table: bool = True) -> Iterator[_FittedPart]:
    """The frozen and prefit estimators in an estimator or a parameter's value, at any depth."""
    if isinstance(value, FrozenEstimator):
        yield _FittedPart(unfrozen(value), reads_same_table, is_prefit=False)
        yield from _fitted_parts(unfrozen(value), reads_same_table)
    elif isinstance(value, BaseEstimator):
        parameters = value.get_params(deep=False)
        reads_same_table = reads_same_table and isinstance(value, Model)
        if _has_prefit_members(value):
            for _, member in parameters.get("estimators", ()):
                if isinstance(member, BaseEstimator):
                    yield _FittedPart(member, reads_same_table, is_prefit=True)
        # A final estimator reads the members' predictions.
        yield from _fitted_parts(parameters.pop("final_estimator", None), reads_same_table=False)
        yield from _fitted_parts(parameters, reads_same_table)
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _fitted_parts(each, reads_same_table)


def _has_learned(part: _FittedPart, data: Dataset) -> bool | None:
    """None where that cannot be told."""
    if not isinstance(part.estimator, HasMembers):
        return None
    view = EnsembleView.of(part.estimator)
    if not view.model.fingerprints_:
        return None
    if _is_fixed_vote(view):
        return False
    try:
        as_read = replace(data, table=view.read(data.table))
        if any(fingerprint.overlaps(as_read) for fingerprint in view.model.fingerprints_):
            return True
    except (TypeError, ValueError):  # It was fitted on other columns than these.
        return None
    return False if part.reads_same_table else None


def _has_prefit_members(estimator: BaseEstimator) -> bool:
    cv = getattr(estimator, "cv", None)
    return isinstance(cv, str) and cv == "prefit"


def _is_fixed_vote(view: EnsembleView) -> bool:
    """Whether the fit learned nothing, having fitted members and no folds to weigh them on."""
    if not view.has_named_members or hasattr(view.model, "out_of_fold_"):
        return False
    are_frozen = all(isinstance(member, FrozenEstimator) for member in view.members)
    return are_frozen or _has_prefit_members(view.model)


def _learns_from_y(estimator: BaseEstimator) -> bool:
    return hasattr(estimator, "predict") or get_tags(estimator).target_tags.required
