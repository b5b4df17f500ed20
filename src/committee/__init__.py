"""Fast ensemble learning for tables: bagging, boosting, stacking and voting."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_FAMILIES = {
    "DecisionStump": "members.stump",
    "DecisionTree": "members.tree",
    "Bagging": "ensembles.bagging",
    "RandomForest": "ensembles.forest",
    "ExtraTrees": "ensembles.forest",
    "AdaBoost": "ensembles.adaboost",
    "GradientBoosting": "ensembles.gradient",
    "Voting": "ensembles.voting",
    "Stacking": "ensembles.stacking",
    "Committee": "auto.estimators",
}
_HOMES = {
    **{f"{family}Classifier": home for family, home in _FAMILIES.items()},
    **{f"{family}Regressor": home for family, home in _FAMILIES.items()},
    "LogitBoostClassifier": "ensembles.logitboost",
    "read_table": "data.files",
    "report": "reporting.page",
    "save": "storage",
    "load": "storage",
    "to_onnx": "storage.export",
}
__all__ = sorted([*_HOMES, "analysis"])


def __getattr__(name: str) -> Any:
    """Import on first use, so that `committee --help` loads neither Numba nor scikit-learn."""
    if name == "analysis":
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
