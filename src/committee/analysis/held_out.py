"""Predictions of the training rows by models that did not see them, from the cheapest source."""

import numpy as np
from sklearn.base import BaseEstimator

from committee.core.contracts import HeldOutPredictions
from committee.core.leakage import check_frozen_members, has_seen
from committee.core.splitters import CVLike, make_folds, tested_rows
from committee.core.view import EnsembleView, HasMembers
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats
from committee.learners.cross_validation import predict_folds
from committee.learners.external.estimators import align_classes, member_output

# With fewer folds, the fold models predict worse than the model and widen its intervals.
_DEFAULT_FOLDS = 10


def held_out_predictions(
    view: EnsembleView, data: Dataset, cv: CVLike, seed: int
) -> HeldOutPredictions:
    """Without a `cv`, the model's own out-of-bag or out-of-fold predictions are used if it can."""
    if isinstance(cv, str) and cv == "prefit":
        if has_seen(view.model, data):
            raise ValueError(
                "cv='prefit' needs new rows, and the model was fitted on some or all of these."
            )
        return HeldOutPredictions(np.arange(data.n_rows), view.predict(data.table), "new rows")
    check_frozen_members(view.model, data)
    if cv is None and (existing := view.held_out_predictions(data)) is not None:
        return existing
    if data.task.is_classification and (data.target.values < 0).any():
        raise ValueError("y has labels that the model lacks. For new rows, pass cv='prefit'.")
    folds = make_folds(_DEFAULT_FOLDS if cv is None else cv, data, seed)

    def predict(model: BaseEstimator, test: Table) -> Floats:
        # A fold that holds a single class is fitted by a DummyClassifier, which has no members.
        if data.task.is_regression or not isinstance(model, HasMembers):
            return member_output(model, test, data.task)
        # A hard vote has no predict_proba, but its rule gives the classes' shares.
        refitted = EnsembleView.of(model)
        return align_classes(model, refitted.predict(refitted.read(test)), data.task)

    predicted = predict_folds(view.model, data, folds, predict)
    return HeldOutPredictions(tested_rows(folds), predicted, "out of fold")
