"""The `estimators` parameter of voting and stacking, whose members are set and read by name."""

from collections.abc import Sequence
from typing import Any, Literal, Self, TypeAlias

from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import Bunch

from committee.core.parameters import ParameterError

NamedEstimator: TypeAlias = tuple[str, BaseEstimator | Literal["drop"]]


class Composition(BaseEstimator):
    """An estimator that is made of `estimators`, a list of (name, estimator or "drop")."""

    estimators: Sequence[NamedEstimator]

    @property
    def named_estimators(self) -> Bunch:
        """The members as given, by name."""
        return Bunch(**dict(self._given_members()))

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The parameters; if `deep`, also each member and, as `name__parameter`, its own."""
        params = super().get_params(deep)
        if not deep:
            return params
        for name, member in self._given_members():
            params[name] = member
            if not isinstance(member, str) and hasattr(member, "get_params"):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace or "drop" members by name, and set `name__parameter`."""
        self.estimators = params.pop("estimators", self.estimators)
        members = self._given_members()
        if any(name in params for name, _ in members):
            self.estimators = [(name, params.pop(name, member)) for name, member in members]
        return super().set_params(**params)

    def _given_members(self) -> list[NamedEstimator]:
        """It is empty where `estimators` is malformed, since only `fit` may refuse a parameter."""
        if not isinstance(self.estimators, list | tuple):
            return []
        is_valid = all(
            isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
            for pair in self.estimators
        )
        return list(self.estimators) if is_valid else []

    def _active_members(self) -> list[tuple[str, BaseEstimator]]:
        """Those that are not dropped."""
        return [(name, member) for name, member in self._given_members() if member != "drop"]

    def _check_members(self, allows_regressors: bool = False) -> None:
        """With `allows_regressors`, a classifier may have members that regress on class codes."""
        names = [name for name, _ in self._given_members()]
        if not names:
            raise ParameterError(
                "Invalid 'estimators' attribute, 'estimators' should be a non-empty list of "
                f"(string, estimator) tuples, not {self.estimators!r}."
            )
        if len(set(names)) < len(names):
            raise ValueError(f"Names provided are not unique: {names}")
        if taken := sorted(set(names) & set(self.get_params(deep=False))):
            raise ValueError(f"Estimator names conflict with constructor arguments: {taken}")
        if nested := [name for name in names if "__" in name]:
            raise ValueError(f"Estimator names must not contain __: got {nested}")
        if not self._active_members():
            raise ValueError("All estimators are dropped. At least one is required.")
        kind = "classifier" if is_classifier(self) else "regressor"
        for name, member in self._active_members():
            is_suitable = hasattr(member, "__sklearn_tags__") and (
                (is_classifier(member) and kind == "classifier")
                or (is_regressor(member) and (allows_regressors or kind == "regressor"))
            )
            if not is_suitable:
                raise ValueError(
                    f"The estimator {type(member).__name__} should be a {kind}. "
                    f"Replace member {name!r}, or set it to 'drop'."
                )
