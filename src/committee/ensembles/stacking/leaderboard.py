"""Score a stack and its members on the same rows, none of which they were fitted to."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from committee.core.metrics import accuracy, log_loss, mae, rmse
from committee.core.splitters import tested_rows
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.combiner import FittedCombiner
from committee.ensembles.stacking.meta_features import as_outputs

STACK = "(stack)"


def stack_leaderboard(
    rule: FittedCombiner, names: Sequence[str], training: Table | None
) -> pd.DataFrame:
    """A row for each member, then one for the stack."""
    record = rule.out_of_fold
    combined = rule.cross_predict(training)
    if combined is None:
        raise ValueError(
            "No out-of-fold row is left to score the combiner on. Fit with more rows or folds."
        )
    tested = tested_rows(record.splits())
    target = record.target.take(tested)
    weight = None if record.weight is None else record.weight[tested]

    def scores(predicted: Floats, has_probabilities: bool) -> dict[str, float]:
        if rule.task.is_regression:
            return {"rmse": rmse(target, predicted, weight), "mae": mae(target, predicted, weight)}
        return {
            "log_loss": log_loss(target, predicted, weight) if has_probabilities else np.nan,
            "accuracy": accuracy(target, predicted, weight),
        }

    rows = [
        scores(as_outputs(columns[tested], method, rule.task), method == "predict_proba")
        for columns, method in zip(record.answers, rule.methods, strict=True)
    ]
    rows.append(scores(combined.predicted, hasattr(rule.estimator, "predict_proba")))
    table = pd.DataFrame(rows, index=pd.Index([*names, STACK], name="member"))
    return table.assign(seconds=[*record.seconds, record.seconds.sum()])
