"""Score members and a combiner on the same rows, none of which they were fitted to."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from committee.core.splitters import Fold
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.out_of_fold import OutOfFold
from committee.ensembles.stacking.pooling import classes_by_rows

STACK = "(stack)"
_LEAST_PROBABILITY = 1e-15


def leaderboard(
    record: OutOfFold,
    names: Sequence[str],
    kinds: Sequence[str],
    combine: Callable[[Fold], Floats],
    combined_kind: str,
) -> pd.DataFrame:
    """A row a member, then the stack. `combine` fits a combiner to a fold and answers its test."""
    splits = record.splits()
    if not splits:
        raise ValueError(
            "No out-of-fold row is left to score the combiner on. Fit with more rows or folds."
        )
    tested = np.concatenate([fold.test for fold in splits])
    answers = [*(each[tested] for each in record.answers), np.vstack([*map(combine, splits)])]
    target, weight = record.target.take(tested), record.weight
    weight = None if weight is None else weight[tested]
    scores = [
        _scores(answer, kind, target, weight)
        for answer, kind in zip(answers, [*kinds, combined_kind], strict=True)
    ]
    table = pd.DataFrame(scores, index=pd.Index([*names, STACK], name="member"))
    return table.assign(seconds=[*record.seconds, record.seconds.sum()])


def _scores(answer: Floats, kind: str, target: Target, weight: Floats | None) -> dict[str, float]:
    def mean(values: Floats) -> float:
        return float(np.average(values, weights=weight))

    if target.classes is None:
        errors = (answer - target.values)[:, 0]
        return {"rmse": np.sqrt(mean(np.square(errors))), "mae": mean(np.abs(errors))}
    log_loss, n_classes = np.nan, target.n_outputs
    if kind == "predict_proba":
        probabilities = classes_by_rows(answer, n_classes)
        of_truth = probabilities[target.values, np.arange(len(answer))]
        log_loss = mean(-np.log(of_truth.clip(_LEAST_PROBABILITY)))
        codes = probabilities.argmax(axis=0)
    elif kind == "decision_function":
        codes = (np.hstack([-answer, answer]) if n_classes == 2 else answer).argmax(axis=1)
    else:
        codes = answer[:, 0].round().clip(0, n_classes - 1)
    return {"log_loss": log_loss, "accuracy": mean(codes == target.values)}
