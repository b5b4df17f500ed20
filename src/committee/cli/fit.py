"""`committee fit`: scores on held-out rows, then a model of all the rows."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from sklearn.base import BaseEstimator

from committee.analysis.calibration import calibrate
from committee.analysis.comparison import CrossValidation, cross_validate
from committee.analysis.conformal_prediction import HeldOutErrors
from committee.cli.options import TrainingOptions
from committee.cli.progress import fitting
from committee.cli.score_table import score_record
from committee.cli.terminal import TableRow, echo, notify, show_json, show_records
from committee.cli.training_job import TrainingJob, prepare
from committee.core.splitters import Fold
from committee.io.reader import Reader
from committee.learners.cross_validation import fit_dataset
from committee.pipeline import TrainedPipeline
from committee.storage import save

if TYPE_CHECKING:
    from committee import CommitteeClassifier, CommitteeRegressor

_AutoModel: TypeAlias = "CommitteeClassifier | CommitteeRegressor"

_ROWS_FOR_ONE_FOLD = 10_000  # A fifth of so many rows gives scores that are precise enough.
_SEQUENTIAL = ("boosting", "adaboost", "logitboost")


def run(
    reader: Reader,
    training: TrainingOptions,
    *,
    method: str,
    calibrates: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    job = prepare(reader, training)
    data = job.data
    estimator = job.estimators([method], main=method)[method]
    if calibrates and not hasattr(estimator, "predict_proba"):
        raise ValueError("--calibrate needs probabilities, so a classifier and no hard vote.")
    simple = job.baselines(["tree", "constant"])
    baselines = {"one tree": simple["tree"], "constant guess": simple["constant"]}
    if not as_json:
        job.show()
    if training.cluster and method in _SEQUENTIAL:
        notify("Note", f"Each round of {method} needs the one before, so the rounds run here.")

    if method == "auto":
        results, folds = _fit_committee(estimator, baselines, job)
        members = _member_records(estimator)
    else:
        results, folds = _score_then_fit(method, estimator, baselines, job, refit=bool(output))
        members = []
    errors = HeldOutErrors.of_folds(results[0], data, folds)
    calibration = None
    if calibrates:
        calibration, calibrated_result = calibrate(results[0], data, folds)
        results = [calibrated_result, *results]
    if output:
        save(TrainedPipeline(job.file_schema, estimator, calibration, errors), output)

    scores = [score_record(result) for result in results]
    n_held_out = sum(len(fold.test) for fold in folds)
    if as_json:
        document = job.summary()
        document.update(method=method, folds=len(folds), held_out_rows=n_held_out, scores=scores)
        if members:
            document["members"] = members
        show_json(document | {"model": str(output) if output else None})
        return
    echo(f"Scores on {n_held_out:,} held-out rows. {job.describe_folds(len(folds))}.")
    echo()
    show_records(scores)
    echo()
    if members:
        show_records(members)
        echo()
    if output and members:
        echo(f"Saved the committee as {output}.")
    elif output:
        echo(f"Fitted {method} again on all {data.n_rows:,} rows, and saved it as {output}.")
    else:
        echo("No model was saved. To keep one, add --output MODEL.")


def _score_then_fit(
    method: str,
    estimator: BaseEstimator,
    baselines: dict[str, BaseEstimator],
    job: TrainingJob,
    refit: bool,
) -> tuple[list[CrossValidation], list[Fold]]:
    """Cross-validate and, with `refit`, fit the estimator to all rows.

    The results are the method's, then any of its members', then the baselines'.
    """
    estimators = {method: estimator, **baselines}
    folds = job.folds()
    if job.options.folds is None and job.data.n_rows > _ROWS_FOR_ONE_FOLD:
        folds = folds[-1:]
    with fitting(len(estimators) * len(folds) + int(refit)) as monitor:
        results = cross_validate(estimators, job.data, folds, monitor, inspect=method)
        if refit:
            with monitor(method, estimator):
                fit_dataset(estimator, job.data)
    return sorted(results.values(), key=lambda result: result.name in baselines), folds


def _fit_committee(
    model: _AutoModel, baselines: dict[str, BaseEstimator], job: TrainingJob
) -> tuple[list[CrossValidation], list[Fold]]:
    """One fit gives both the model and its held-out score. The baselines get the same folds."""
    started = time.perf_counter()
    try:
        with fitting(1) as monitor, monitor("auto", model):
            fit_dataset(model.set_params(cv=job.options.folds or model.cv), job.data)
    except KeyboardInterrupt:
        if not model.__sklearn_is_fitted__():
            raise
        notify("Note", "Interrupted. This is the best committee so far.")
    if not model.held_out_:
        raise ValueError("Too few rows are held out to score a committee. Use --method boosting.")
    result = CrossValidation("auto", seconds=time.perf_counter() - started)
    folds = []
    for train, test, predicted in model.held_out_:
        result.predicted.append(predicted)
        result.add_fold(job.data.take(test), predicted)
        folds.append(Fold(train, test))
    results = [result]
    with suppress(KeyboardInterrupt), fitting(len(baselines) * len(folds)) as monitor:
        results += cross_validate(baselines, job.data, folds, monitor).values()
    return results, folds


def _member_records(model: _AutoModel) -> list[TableRow]:
    kept = model.leaderboard_.loc[list(model.member_names_)]
    return kept.sort_values("weight", ascending=False).reset_index().to_dict("records")
