"""Fit any scikit-learn estimator as a member, and read its predictions in the ensemble's terms."""

from collections.abc import Mapping
from inspect import signature

import numpy as np
import sklearn  # Its pipeline and model_selection are slow to import, so they load on first use.
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import WARN, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from committee.core.base import reads_tables
from committee.core.parameters import SEED_LIMIT
from committee.data.table import Table
from committee.data.targets import Target, one_hot
from committee.data.task import REGRESSION, Task
from committee.data.types import Labels, TableLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.learners.external.label_encoding import LabelEncodedClassifier
from committee.learners.external.shortcuts import checked_for_tree, was_fitted_on_array
from committee.learners.external.threads import comes_from, sharing_threads


def _is_pipeline(estimator: BaseEstimator) -> bool:
    return isinstance(estimator, sklearn.pipeline.Pipeline)


def _is_search(estimator: BaseEstimator) -> bool:
    searches = sklearn.model_selection.GridSearchCV, sklearn.model_selection.RandomizedSearchCV
    return isinstance(estimator, searches)


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """The estimator at the end of a pipeline, or the estimator itself if it is no pipeline."""
    return last_step(estimator[-1]) if _is_pipeline(estimator) else estimator


def fit_keyword(estimator: BaseEstimator, name: str) -> str | None:
    """The keyword by which `fit` takes "sample_weight" or "groups", if it does."""
    if has_fit_parameter(estimator, name):
        return name
    if get_config()["enable_metadata_routing"]:
        return name if get_routing_for_object(estimator).consumes("fit", [name]) else None
    if name == "groups" and _is_search(estimator):
        return name
    if _is_pipeline(estimator):
        step_name, step = estimator.steps[-1]
        if keyword := fit_keyword(step, name):
            return f"{step_name}__{keyword}"
    return None


def declines(estimator: BaseEstimator, name: str) -> bool:
    """Whether, under metadata routing, its `fit` has refused this argument or wants an alias."""
    if not get_config()["enable_metadata_routing"]:
        return False
    if get_routing_for_object(estimator).consumes("fit", [name]):
        return False
    # A pipeline or the like has no request of its own, so those of its parts count.
    requests = (
        BaseEstimator.get_metadata_routing(part).fit.requests.get(name)
        for part in [estimator, *estimator.get_params().values()]
        if isinstance(part, BaseEstimator)
    )
    return any(request not in (None, True, WARN) for request in requests)


def group_arguments(estimator: BaseEstimator, groups: ArrayLike | None) -> dict[str, object]:
    """The argument that passes groups to the estimator's `fit`, if it takes any for its splits."""
    keyword = None if groups is None else fit_keyword(estimator, "groups")
    return {keyword: groups} if keyword and not declines(estimator, "groups") else {}


def check_routing(ensemble: BaseEstimator, fit_params: Mapping[str, object]) -> None:
    """Refuse extra arguments to an ensemble's `fit`, unless metadata routing is enabled."""
    if fit_params and not get_config()["enable_metadata_routing"]:
        raise ValueError(
            f"Passing extra keyword arguments to {type(ensemble).__name__}.fit is only supported "
            f"if enable_metadata_routing=True (sklearn.set_config). Got: {set(fit_params)}"
        )


def seeded_clone(estimator: BaseEstimator, seed: int, keep_seeds: bool = False) -> BaseEstimator:
    """A clone with every nested `random_state` set; with `keep_seeds`, only those that are None."""
    member = clone(estimator)
    names = [
        name
        for name, value in sorted(member.get_params().items())
        if name.rpartition("__")[2] == "random_state" and not (keep_seeds and value is not None)
    ]
    if names:
        seeds = {name: (int(seed) + index) % SEED_LIMIT for index, name in enumerate(names)}
        member.set_params(**seeds)
    return member


def _labels_for(member: BaseEstimator, task: Task) -> Labels:
    """Members learn the original labels, except XGBoost, which takes only 0, 1, 2 and so on."""
    return np.arange(task.n_classes) if _needs_class_codes(member) else task.classes


def _needs_class_codes(member: BaseEstimator) -> bool:
    step = last_step(member)
    return comes_from(step.estimator if _is_search(step) else step, "xgboost")


def fit_member(
    member: BaseEstimator, X: TableLike, target: Target, **fit_params: object
) -> BaseEstimator:
    """The member, fitted. One of ours gets the `Table` and `Target`, so nothing is read twice."""
    if isinstance(member, FrozenEstimator):
        return member
    if target.task.is_classification and is_regressor(member):
        # A stacking classifier may have members that regress on the class codes.
        target = Target(target.values[:, None].astype(np.float64))
    if target.task.is_classification and (target.values == target.values[0]).all():
        # Many classifiers refuse a single class, which a draw or a fold may well hold.
        return DummyClassifier().fit(np.zeros((1, 1)), target.take([0]).as_y())
    if reads_tables(member):
        return member.fit(X, target.without_absent_classes(), **fit_params)
    _unshare_frozen_steps(member)
    fitted = member
    if target.task.is_classification:
        if _needs_class_codes(member) and len(np.unique(target.values)) < target.task.n_classes:
            fitted = LabelEncodedClassifier(member)
        labels = _labels_for(fitted, target.task)
        # Members sort y, which is far quicker for fixed-width text than for objects.
        labels = np.array(labels.tolist()) if labels.dtype == object else labels
        target = Target(target.values, Task.classification(labels))
    with sharing_threads(member):
        fitted.fit(_input_for(member, X), target.as_y(), **fit_params)
    return fitted


def _unshare_frozen_steps(member: BaseEstimator) -> None:
    """Give a pipeline its own wrapper around each frozen step.

    Clones share that wrapper, and a pipeline writes to its steps while it fits, so two threads
    would undo each other's work.
    """
    if not _is_pipeline(member):
        return
    for index, (name, step) in enumerate(member.steps):
        if isinstance(step, FrozenEstimator):
            member.steps[index] = (name, FrozenEstimator(step.estimator))
        else:
            _unshare_frozen_steps(step)


def _input_for(member: BaseEstimator, X: TableLike) -> TableLike:
    return X.source if isinstance(X, Table) and not reads_tables(member) else X


def call_method(member: BaseEstimator, method: str, X: TableLike) -> np.ndarray:
    """Call a fitted member's `predict` or the like, with X in the form that it was fitted on."""
    if isinstance(X, Table):
        X = X.main_numbers if was_fitted_on_array(member, X) else _input_for(member, X)
    if (checked := checked_for_tree(member, X)) is not None:
        return getattr(member, method)(checked, check_input=False)
    return np.asarray(getattr(member, method)(X))


def class_codes(member: BaseEstimator, labels: Labels, task: Task) -> Indices:
    """The positions among the task's classes of a member's labels."""
    known = _labels_for(member, task)
    if (known.dtype.kind in "OUS") == (labels.dtype.kind in "OUS"):
        codes = np.minimum(np.searchsorted(known, labels), len(known) - 1)
        if (known[codes] == labels).all():
            return codes
    raise ValueError(
        f"The member {type(member).__name__} gives the labels {np.unique(labels)[:10].tolist()}, "
        f"but the classes are {task.classes[:10].tolist()}. Members must predict the same "
        "labels."
    )


def align_classes(
    member: BaseEstimator, columns: Floats, task: Task, absent: float | Floats = 0.0
) -> Floats:
    """A member's columns in the order of the task's classes, with `absent` for any it never saw."""
    labels = np.asarray(member.classes_)
    if len(labels) == task.n_classes and (labels == task.classes).all():
        return columns.astype(np.float64, copy=False)
    aligned = np.full((len(columns), task.n_classes), absent, np.float64)
    aligned[:, class_codes(member, labels, task)] = columns[:, : len(labels)]
    return aligned


def member_output(member: BaseEstimator, X: TableLike, task: Task, votes: bool = False) -> Floats:
    """Any estimator's values, probabilities or votes. One without probabilities votes."""
    if task.is_regression:
        values = call_method(member, "predict", X).astype(np.float64, copy=False)
        return values.reshape(len(values), -1)
    if not votes and hasattr(member, "predict_proba"):
        return align_classes(member, call_method(member, "predict_proba", X), task)
    codes = class_codes(member, call_method(member, "predict", X).ravel(), task)
    return one_hot(codes, task.n_classes)


def task_of(estimator: BaseEstimator) -> Task:
    """The task of any fitted estimator."""
    if hasattr(estimator, "classes_"):
        return Task.classification(np.asarray(estimator.classes_))
    return REGRESSION


def row_arguments(
    estimator: BaseEstimator, weight: Floats | None, groups: ArrayLike | None
) -> dict[str, object]:
    """The arguments that pass weights and groups to `fit`. It must take weights, if given."""
    if isinstance(estimator, FrozenEstimator):
        return {}
    arguments = group_arguments(estimator, groups)
    if weight is not None:
        keyword = fit_keyword(estimator, "sample_weight")
        if keyword is None and not _takes_any_keyword(estimator):
            raise TypeError(
                f"Underlying estimator {type(estimator).__name__} does not support sample weights. "
                "Fit without them, or choose an estimator that takes them."
            )
        arguments[keyword or "sample_weight"] = weight
    return arguments


def _takes_any_keyword(estimator: BaseEstimator) -> bool:
    """Whether `fit` has `**params`, as a search does, which hands them on to its estimator."""
    parameters = signature(estimator.fit).parameters.values()
    has_keywords = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return has_keywords and not _is_pipeline(estimator)
