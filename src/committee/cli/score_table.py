"""Cross-validation results as the rows of a table of scores."""

from collections.abc import Mapping, Sequence

from sklearn.base import BaseEstimator

from committee.analysis.comparison import CrossValidation, is_too_close
from committee.cli.cluster import cross_validate_anywhere
from committee.cli.terminal import TableRow
from committee.core.splitters import Fold
from committee.data.dataset import Dataset


def score_record(result: CrossValidation) -> TableRow:
    """One method's scores on all held-out rows, with the loss's spread between folds."""
    (loss_name, loss), *others = result.pooled_scores().items()
    scores = {loss_name: loss, "spread": result.spread(), **dict(others)}
    return {"method": result.name, **scores, "seconds": result.seconds}


def rank_methods(
    estimators: Mapping[str, BaseEstimator], data: Dataset, folds: Sequence[Fold]
) -> list[TableRow]:
    """Cross-validate each estimator, and list them best first."""
    results = cross_validate_anywhere(estimators, data, folds).values()
    losses = {result.name: next(iter(result.pooled_scores().values())) for result in results}
    best, *others = sorted(results, key=lambda result: losses[result.name])
    records = [score_record(best) | {"behind": None, "verdict": "best"}]
    for result in others:
        behind = losses[result.name] - losses[best.name]
        verdict = "too close to call" if is_too_close(result, best, folds) else "worse"
        records.append(score_record(result) | {"behind": behind, "verdict": verdict})
    return records
