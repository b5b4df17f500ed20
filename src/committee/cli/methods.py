"""Estimators by short name: the methods of the command line, their members and baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib import import_module
from typing import Any

from sklearn.dummy import DummyClassifier, DummyRegressor

from committee.analysis.linear import linear_model

_FAMILIES = {
    "auto": "Committee",
    "bagging": "Bagging",
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "adaboost": "AdaBoost",
    "logitboost": "LogitBoost",
    "boosting": "GradientBoosting",
    "voting": "Voting",
    "stacking": "Stacking",
    "tree": "DecisionTree",
    "stump": "DecisionStump",
}
NAMES = (*_FAMILIES, "linear", "constant")
DEFAULT_MEMBERS = ("forest", "boosting", "linear")
OF_SEVERAL, OF_ONE = ("voting", "stacking"), ("bagging", "adaboost", "logitboost")


@dataclass
class Methods:
    """Builds each named estimator once, so that a method and a member of that name are one.

    A setting "forest__max_depth" goes to the forest wherever it appears.
    """

    classifies: bool
    seed: int = 0
    members: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    _built: dict[str, Any] = field(default_factory=dict, init=False)

    def build(self, names: Sequence[str]) -> dict[str, Any]:
        """These estimators. Members or settings that none of them uses are refused."""
        if self.members and not set(names).intersection(OF_SEVERAL + OF_ONE):
            raise ValueError(f"--member applies only to {', '.join(OF_SEVERAL + OF_ONE)}.")
        has_several = bool(set(names).intersection(OF_SEVERAL))
        estimators = {name: self._get(name, not has_several) for name in names}
        for key in self.settings:
            if key.partition("__")[0] not in self._built:
                raise ValueError(
                    f"--set {key} names none of {', '.join(self._built)}. "
                    "Write METHOD__PARAMETER=VALUE, such as forest__max_depth=5."
                )
        return estimators

    def _get(self, name: str, takes_the_member: bool = False) -> Any:
        if name not in self._built:
            estimator = self._built[name] = self._new(name)
            if name in OF_ONE and takes_the_member and self.members:
                estimator.set_params(estimator=self._only_member(name))
            self._apply_settings(name, estimator)
        return self._built[name]

    def _new(self, name: str) -> Any:
        if name not in NAMES:
            raise ValueError(f"There is no method {name!r}. Choose from {', '.join(NAMES)}.")
        if name == "constant":
            return DummyClassifier() if self.classifies else DummyRegressor()
        if name == "linear":
            return linear_model(self.classifies)
        if name == "logitboost" and not self.classifies:
            raise ValueError("logitboost only classifies. For a numeric target, use boosting.")
        suffix = "Classifier" if self.classifies else "Regressor"
        kind = getattr(import_module("committee"), _FAMILIES[name] + suffix)
        estimator = kind(self._named_members()) if name in OF_SEVERAL else kind()
        defaults = {"random_state": self.seed, "voting": "soft"}
        own = estimator.get_params(deep=False)
        return estimator.set_params(**{key: defaults[key] for key in defaults if key in own})

    def _named_members(self) -> list[tuple[str, Any]]:
        if set(self.members).intersection(OF_SEVERAL):
            raise ValueError("A --member cannot itself be voting or stacking.")
        return [(name, self._get(name)) for name in dict.fromkeys(self.members or DEFAULT_MEMBERS)]

    def _only_member(self, name: str) -> Any:
        if len(self.members) > 1 or self.members[0] in (name, *OF_SEVERAL):
            raise ValueError(f"{name} takes one --member, such as tree or linear.")
        if name != "logitboost":
            return self._get(self.members[0])
        regressors = Methods(False, self.seed, (), self.settings)  # its members fit residuals
        return self._built.setdefault(self.members[0], regressors._get(self.members[0]))

    def _apply_settings(self, name: str, estimator: Any) -> None:
        target = estimator[-1] if name == "linear" else estimator
        for key, value in self.settings.items():
            owner, _, parameter = key.partition("__")
            if owner != name:
                continue
            known = list(target.get_params())
            if parameter not in known:
                options = get_close_matches(parameter, known) or target.get_params(deep=False)
                raise ValueError(
                    f"{name} has no parameter {parameter!r}. Try {', '.join(options)}."
                )
            is_method = parameter == "final_estimator" and isinstance(value, str)
            target.set_params(**{parameter: self._new(value) if is_method else value})
