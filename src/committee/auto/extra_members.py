"""The user's own estimators, as candidates that train in one stage of unknown cost."""

from collections.abc import Collection

from sklearn.base import BaseEstimator, is_classifier, is_regressor

from committee.auto.candidate import Candidate
from committee.auto.leaderboard import COMMITTEE
from committee.core.parameters import ParameterError
from committee.data.dataset import Dataset
from committee.ensembles.stacking.stacking import StackingClassifier, StackingRegressor


def extra_candidates(given: object, data: Dataset, taken: Collection[str]) -> list[Candidate]:
    """The parameter `extra_members`, checked. `taken` are the names of the other candidates."""
    if not (isinstance(given, list | tuple) and all(map(_is_named, given))):
        raise ParameterError(
            f"extra_members must be a list of (name, estimator) pairs, not {given!r}."
        )
    # The members end up in a stack, whose `set_params` finds them by name.
    stack = StackingClassifier([]) if data.task.is_classification else StackingRegressor([])
    used = {*taken, COMMITTEE, *stack.get_params(deep=False)}
    for name, estimator in given:
        if name in used or "__" in name or "#" in name:
            raise ParameterError(
                f"An extra member cannot be named {name!r}. A name must differ from those of the "
                "other members and of a stack's parameters, and hold neither '__' nor '#'."
            )
        used.add(name)
        _check_kind(name, estimator, data)
    return [_candidate(name, estimator, data.n_rows) for name, estimator in given]


def _is_named(pair: object) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)


def _check_kind(name: str, estimator: object, data: Dataset) -> None:
    is_same_kind = is_classifier if data.task.is_classification else is_regressor
    is_estimator = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    if not (is_estimator and is_same_kind(estimator)):
        kind = "classifier" if data.task.is_classification else "regressor"
        raise ParameterError(
            f"The extra member {name!r} must be a scikit-learn {kind}, not {estimator!r}."
        )


def _candidate(name: str, estimator: BaseEstimator, n_rows: int) -> Candidate:
    return Candidate(
        name=name,
        family=f"extra member {name}",
        estimator=estimator,
        parameter=None,
        values=(1,),
        training_seconds=lambda n_rows, value: 0.0,
        preparation_seconds_per_row=0.0,
        max_rows=n_rows,
        model_bytes=lambda n_rows, value: 0.0,
    )
