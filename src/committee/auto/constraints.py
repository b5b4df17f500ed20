"""Hold the candidates to what the user asks of the whole committee: its loss and its directions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone

from committee.auto.candidate import Candidate
from committee.auto.objective import Objective
from committee.core.monotonic import monotonic_signs
from committee.core.parameters import ParameterError
from committee.data.dataset import Dataset
from committee.data.schema import Schema
from committee.data.types import MonotonicConstraints
from committee.ensembles.boosting.gradient import GradientBoostingRegressor
from committee.learners.trees.parameters import check_monotonic_outputs


def with_loss(candidate: Candidate, objective: Objective) -> Candidate:
    """A copy in which every booster fits the loss. Other models estimate the mean or the median."""
    if objective.loss not in ("poisson", "quantile"):
        return candidate
    estimator = clone(candidate.estimator)
    for part in (estimator, *estimator.get_params().values()):
        if isinstance(part, GradientBoostingRegressor):
            part.set_params(loss=objective.loss, alpha=objective.alpha)
    return candidate._replace(estimator=estimator)


def monotone_candidates(
    candidates: Sequence[Candidate], monotonic_cst: MonotonicConstraints, data: Dataset
) -> list[Candidate]:
    """The candidates that can keep the constraints, set to do so. An extra member must be one.

    A blend never falls where a member's prediction rises, so it then keeps them too.
    """
    schema = data.table.schema
    signs = monotonic_signs(monotonic_cst, schema)
    check_monotonic_outputs(signs, data.target.n_outputs, 2)
    if len(signs) == 0:
        return list(candidates)
    kept = []
    for candidate in candidates:
        parameters = candidate.estimator.get_params(deep=False)
        if "monotonic_cst" not in parameters:
            if candidate.is_extra:
                raise ParameterError(
                    f"The extra member {candidate.name!r} has no parameter monotonic_cst, so it "
                    "cannot promise to keep the constraints. Remove it, or the constraints."
                )
        elif parameters["monotonic_cst"] is None:
            estimator: BaseEstimator = clone(candidate.estimator)
            estimator.set_params(monotonic_cst=monotonic_cst)
            kept.append(candidate._replace(estimator=estimator))
        elif _includes(parameters["monotonic_cst"], signs, schema):
            kept.append(candidate)
        else:
            raise ParameterError(
                f"The extra member {candidate.name!r} has a monotonic_cst that lacks some of the "
                "committee's. Set it to None, and it will be given the committee's."
            )
    return kept


def _includes(monotonic_cst: MonotonicConstraints, signs: NDArray[np.int8], schema: Schema) -> bool:
    own = monotonic_signs(monotonic_cst, schema)
    return len(own) > 0 and bool(np.all((signs == 0) | (own == signs)))
