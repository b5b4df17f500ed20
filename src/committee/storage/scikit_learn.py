"""scikit-learn's estimators and splitters, stored through their public interface alone.

The state is the constructor's arguments and the public attributes that fitting added. It therefore
means the same to another release of scikit-learn, as a pickle would not.
"""

import inspect
import warnings
from collections.abc import Mapping

import numpy as np
from sklearn.base import BaseEstimator

from committee.storage.registry import State
from committee.storage.values import as_builtin


def state_of(instance: object) -> State:
    """A parameter at its default is left out, since a later release may drop or respell it."""
    cls = type(instance)
    parameters = {}
    for name, declared in inspect.signature(cls).parameters.items():
        value = _parameter(instance, name)
        if type(value) is not type(declared.default) or repr(value) != repr(declared.default):
            parameters[name] = as_builtin(value)
    from_constructor = vars(cls(**parameters))
    attributes = {
        name: value
        for name, value in vars(instance).items()
        if not name.startswith("_") and name not in from_constructor
    }
    return {"parameters": parameters, "attributes": attributes}


def _parameter(instance: object, name: str) -> object:
    if name == "n_splits" and hasattr(instance, "n_repeats") and hasattr(instance, "get_n_splits"):
        return instance.get_n_splits() // instance.n_repeats  # Repeated splitters do not keep it.
    return getattr(instance, name)


def build(cls: type, parameters: State, attributes: State) -> object:
    known = inspect.signature(cls).parameters
    for name in sorted(parameters.keys() - known.keys()):
        warnings.warn(
            f"The saved {cls.__name__} sets {name[:80]!r}, a parameter that this release of "
            "scikit-learn does not have. It is left out, so the model may act differently.",
            stacklevel=2,
        )
    parameters = {name: value for name, value in parameters.items() if name in known}
    instance = cls(**parameters)
    if "classes_" in attributes and cls.__name__ in _SMALLEST_FITS:
        fitted = _SMALLEST_FITS[cls.__name__](cls, parameters, attributes)
        private = {name: value for name, value in vars(fitted).items() if name.startswith("_")}
        vars(instance).update(private)
    vars(instance).update(attributes)
    return instance


def _fit_dummy(cls: type, parameters: Mapping, attributes: Mapping) -> BaseEstimator:
    constant = parameters.get("constant")
    y = np.reshape(0 if constant is None else constant, (1, -1))
    return cls(**parameters).fit([[0]], y)


def _fit_discriminant(cls: type, parameters: Mapping, attributes: Mapping) -> BaseEstimator:
    """The table is just large enough to allow as many components as the original did."""
    n_classes, n_features = attributes["means_"].shape
    n_components = max(1, min(n_classes - 1, n_features))
    y = np.arange(n_components + 1).repeat(3)
    X = np.random.default_rng(0).normal(size=(len(y), n_components))
    return cls(n_components=parameters.get("n_components")).fit(X, y)


# These also predict or transform from private attributes, which `fit` derives from the parameters
# and the shape of the data. A fit on a few made-up rows lets the installed release set its own.
_SMALLEST_FITS = {"DummyClassifier": _fit_dummy, "LinearDiscriminantAnalysis": _fit_discriminant}
