"""Estimators by short name: the methods of the command line, their members and baselines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor

import committee
from committee.analysis.linear import linear_model

_ClassifierAndRegressor = tuple[type[BaseEstimator], type[BaseEstimator] | None]

# `committee` imports a class on first use, so with lambdas a command loads only what it fits.
_CLASSES: dict[str, Callable[[], _ClassifierAndRegressor]] = {
    "auto": lambda: (committee.CommitteeClassifier, committee.CommitteeRegressor),
    "bagging": lambda: (committee.BaggingClassifier, committee.BaggingRegressor),
    "forest": lambda: (committee.RandomForestClassifier, committee.RandomForestRegressor),
    "extra-trees": lambda: (committee.ExtraTreesClassifier, committee.ExtraTreesRegressor),
    "adaboost": lambda: (committee.AdaBoostClassifier, committee.AdaBoostRegressor),
    "logitboost": lambda: (committee.LogitBoostClassifier, None),
    "boosting": lambda: (committee.GradientBoostingClassifier, committee.GradientBoostingRegressor),
    "voting": lambda: (committee.VotingClassifier, committee.VotingRegressor),
    "stacking": lambda: (committee.StackingClassifier, committee.StackingRegressor),
    "tree": lambda: (committee.DecisionTreeClassifier, committee.DecisionTreeRegressor),
    "stump": lambda: (committee.DecisionStumpClassifier, committee.DecisionStumpRegressor),
}
METHOD_NAMES = (*_CLASSES, "linear", "constant")
HETEROGENEOUS = ("voting", "stacking")  # These take several members of different kinds.
_HOMOGENEOUS = ("bagging", "adaboost", "logitboost")  # These fit many copies of one member.
_DEFAULT_MEMBERS = ("forest", "boosting", "linear")


@dataclass
class MethodFactory:
    """Builds each named estimator once, so that a method and a member of that name are one object.

    A setting such as "forest__max_depth" goes to the forest wherever it appears.
    """

    is_classification: bool
    seed: int = 0
    members: Sequence[str] = ()
    settings: Mapping[str, object] = field(default_factory=dict)
    _built: dict[str, BaseEstimator] = field(default_factory=dict, init=False)

    def build(self, names: Sequence[str]) -> dict[str, BaseEstimator]:
        """The unfitted estimators. Members or settings that none of them uses are refused."""
        takes_members = HETEROGENEOUS + _HOMOGENEOUS
        if self.members and set(names).isdisjoint(takes_members):
            raise ValueError(f"--member applies only to {', '.join(takes_members)}.")
        # Beside a vote or a stack, the members are theirs, and the others keep their default.
        sets_base_estimator = bool(self.members) and set(names).isdisjoint(HETEROGENEOUS)
        estimators = {name: self._get(name, sets_base_estimator) for name in names}
        for key in self.settings:
            if key.partition("__")[0] not in self._built:
                raise ValueError(
                    f"--set {key} names none of {', '.join(self._built)}. "
                    "Write METHOD__PARAMETER=VALUE, such as forest__max_depth=5."
                )
        return estimators

    def _get(self, name: str, sets_base_estimator: bool = False) -> BaseEstimator:
        if name not in self._built:
            estimator = self._built[name] = self._new(name)
            if sets_base_estimator and name in _HOMOGENEOUS:
                estimator.set_params(estimator=self._base_estimator(name))
            self._apply_settings(name, estimator)
        return self._built[name]

    def _new(self, name: str) -> BaseEstimator:
        if name not in METHOD_NAMES:
            raise ValueError(f"There is no method {name!r}. Choose from {', '.join(METHOD_NAMES)}.")
        if name == "constant":
            return DummyClassifier() if self.is_classification else DummyRegressor()
        if name == "linear":
            return linear_model(self.is_classification)
        classifier, regressor = _CLASSES[name]()
        chosen = classifier if self.is_classification else regressor
        if chosen is None:
            raise ValueError(f"{name} only classifies. For a numeric target, use boosting.")
        estimator = chosen(self._named_members()) if name in HETEROGENEOUS else chosen()
        defaults = {"random_state": self.seed, "voting": "soft"}
        accepted = estimator.get_params(deep=False)
        return estimator.set_params(**{key: defaults[key] for key in defaults if key in accepted})

    def _named_members(self) -> list[tuple[str, BaseEstimator]]:
        if set(self.members).intersection(HETEROGENEOUS):
            raise ValueError("A --member cannot itself be voting or stacking.")
        return [(name, self._get(name)) for name in dict.fromkeys(self.members or _DEFAULT_MEMBERS)]

    def _base_estimator(self, name: str) -> BaseEstimator:
        member = self.members[0]
        if len(self.members) > 1 or member in (name, *HETEROGENEOUS):
            raise ValueError(f"{name} takes one --member, such as tree or linear.")
        if name != "logitboost":
            return self._get(member)
        # LogitBoost's members fit residuals, so they are regressors.
        regressors = MethodFactory(is_classification=False, seed=self.seed, settings=self.settings)
        return self._built.setdefault(member, regressors._get(member))

    def _apply_settings(self, name: str, estimator: BaseEstimator) -> None:
        if name == "linear":  # It is a pipeline, and the settings are for its last step.
            estimator = estimator[-1]
        for key, value in self.settings.items():
            method, _, parameter = key.partition("__")
            if method != name:
                continue
            known = list(estimator.get_params())
            if parameter not in known:
                similar = get_close_matches(parameter, known) or estimator.get_params(deep=False)
                raise ValueError(
                    f"{name} has no parameter {parameter!r}. Try {', '.join(similar)}."
                )
            if parameter == "final_estimator" and isinstance(value, str):
                value = self._new(value)
            estimator.set_params(**{parameter: value})
