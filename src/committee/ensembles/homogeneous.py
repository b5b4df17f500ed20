"""What bagging, AdaBoost and LogitBoost share: every member is made from one template."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from committee.core.base import Ensemble
from committee.core.callbacks import ProgressMixin
from committee.core.parameters import ParameterError, check_number
from committee.data.table import Table
from committee.data.types import RandomStateLike
from committee.engine.runtime.arrays import Floats, Indices
from committee.learners.dispatch import grows_in_engine


class HomogeneousEnsemble(ProgressMixin, Ensemble):
    """`n_estimators` members like `estimator`, or like `_default_member()` where that is None."""

    estimator: BaseEstimator | None
    n_estimators: int
    random_state: RandomStateLike
    verbose: int

    @property
    def estimator_(self) -> BaseEstimator:
        """The unfitted estimator that the members were made from."""
        self._check_fitted()
        return self._template()

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the members' importances, if they have any."""
        self._check_fitted()
        summed = self._member_importance() @ self.members_.importances()
        return summed / summed.sum() if summed.any() else summed

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: int | slice) -> BaseEstimator | Sequence[BaseEstimator]:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[BaseEstimator]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        # Without this, `member or default` would ask an unfitted ensemble for its length.
        return True

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        return smaller.set_params(n_estimators=len(positions) // self.rule_.members_per_round)

    def _reads_features(self) -> bool:
        return grows_in_engine(self._template())

    def _member_importance(self) -> Floats:
        """The weight of each member in `feature_importances_`."""
        return self.rule_.member_weights()

    @abstractmethod
    def _default_member(self) -> BaseEstimator:
        """The base estimator where the user gives none."""

    def _template(self) -> BaseEstimator:
        """The unfitted base estimator."""
        return self._default_member() if self.estimator is None else self.estimator

    def _check_shared_parameters(self, members_classify: bool) -> None:
        check_number("n_estimators", self.n_estimators, 1, integer=True)
        if not isinstance(self.verbose, bool | np.bool_):
            check_number("verbose", self.verbose, 0, integer=True)
        member = self._template()
        has_methods = all(hasattr(member, name) for name in ("fit", "predict", "get_params"))
        is_other_kind = is_regressor if members_classify else is_classifier
        if (
            isinstance(member, type)
            or not has_methods
            or (hasattr(member, "__sklearn_tags__") and is_other_kind(member))
        ):
            kind = "classifier" if members_classify else "regressor"
            raise ParameterError(
                f"The estimator of {type(self).__name__} must be None or an instance of a "
                f"scikit-learn {kind}, not {member!r}."
            )
