"""`committee fit`: an honest score, then a model of all the rows."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from committee.analysis.calibration import calibrate
from committee.analysis.comparison import CrossValidation, cross_validate
from committee.analysis.conformal_prediction import HeldOutErrors
from committee.cli.cluster import on_any_cluster
from committee.cli.methods import Methods
from committee.cli.options import TrainingOptions
from committee.cli.progress import fitting
from committee.cli.terminal import say, show_json, show_records, tell
from committee.cli.training_job import TrainingJob, prepare
from committee.core.metrics import usual_scores
from committee.core.splitters import Fold, make_folds
from committee.io.reader import Reader
from committee.learners.cross_validation import fit_dataset
from committee.pipeline import TrainedPipeline
from committee.storage import save

_ROWS_FOR_ONE_FOLD = 10_000  # a fifth of these scores precisely enough
_SEQUENTIAL = ("boosting", "adaboost", "logitboost")


@on_any_cluster
def run(
    reader: Reader,
    training: TrainingOptions,
    method: str,
    calibrates: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    study = prepare(reader, training)
    data = study.data
    estimator = study.estimators([method], main=method)[method]
    if calibrates and not hasattr(estimator, "predict_proba"):
        raise ValueError("--calibrate needs probabilities, so a classifier and no hard vote.")
    named = Methods(data.task.is_classification, training.seed).build(["tree", "constant"])
    baselines = {"one tree": named["tree"], "constant guess": named["constant"]}
    if not as_json:
        study.show()
    if training.cluster and method in _SEQUENTIAL:
        tell("Note", f"Each round of {method} needs the one before, so the rounds run here.")

    if method == "auto":
        model, trials, folds = _fit_committee(estimator, baselines, study)
    else:
        model, trials, folds = _score_then_fit(method, estimator, baselines, study, bool(output))
    errors = HeldOutErrors.of_folds(trials[0], data, folds)
    calibration = None
    if calibrates:
        calibration, calibrated = calibrate(trials[0], data, folds)
        trials = [calibrated, *trials]
    if output:
        save(TrainedPipeline(study.recipe, model, calibration, errors), output)

    members = _members(estimator) if method == "auto" else []
    n_held_out = sum(len(test) for _, test in folds)
    if as_json:
        scores = [record(trial) for trial in trials]
        held_out = {"folds": len(folds), "held_out_rows": n_held_out, "scores": scores}
        held_out |= {"members": members} if members else {}
        show_json(study.summary() | {"method": method, **held_out, "model": output and str(output)})
        return
    say(f"Scores on {n_held_out:,} held-out rows. {study.describe_folds(len(folds))}.")
    say()
    show_records([record(trial) for trial in trials])
    say()
    if members:
        show_records(members)
        say()
    if output and members:
        say(f"Saved the committee as {output}.")
    elif output:
        say(f"Fitted {method} again on all {data.n_rows:,} rows, and saved it as {output}.")
    else:
        say("No model was saved. To keep one, add --output MODEL.")


def _score_then_fit(
    method: str, estimator: Any, baselines: dict[str, Any], study: TrainingJob, is_kept: bool
) -> tuple[Any, list[CrossValidation], list[Fold]]:
    data, training, estimators = study.data, study.training, {method: estimator, **baselines}
    folds = make_folds(training.folds or 5, data, training.seed)
    if training.folds is None and data.n_rows > _ROWS_FOR_ONE_FOLD:
        folds = folds[-1:]
    with fitting(len(estimators) * len(folds) + is_kept) as monitor:
        own, *others = cross_validate(estimators, data, folds, monitor, inspect=method).values()
        if is_kept:
            with monitor(method, estimator):
                fit_dataset(estimator, data)
    return estimator, [own, *others[len(baselines) :], *others[: len(baselines)]], folds


def _fit_committee(
    model: Any, baselines: dict[str, Any], study: TrainingJob
) -> tuple[Any, list[CrossValidation], list[Fold]]:
    """One fit gives both the model and its held-out score; the baselines get the same folds."""
    data, started = study.data, time.perf_counter()
    try:
        with fitting(1) as monitor, monitor("auto", model):
            fit_dataset(model.set_params(cv=study.training.folds or model.cv), data)
    except KeyboardInterrupt:
        if not model.__sklearn_is_fitted__():
            raise
        tell("Note", "Interrupted. This is the best committee so far.")
    if not model.held_out_:
        raise ValueError("Too few rows are held out to score a committee. Use --method boosting.")
    own, folds = CrossValidation("auto", seconds=time.perf_counter() - started), []
    for train, test, predicted in model.held_out_:
        rows = data.take(test)
        own.predicted.append(predicted)
        own.scores.append(usual_scores(rows.target, predicted, rows.weight))
        folds.append(Fold(train, test))
    trials = [own]
    with suppress(KeyboardInterrupt), fitting(len(baselines) * len(folds)) as monitor:
        trials += cross_validate(baselines, data, folds, monitor).values()
    return model, trials, folds


def _members(committee: Any) -> list[dict[str, Any]]:
    kept = committee.leaderboard_.loc[list(committee.member_names_)]
    return kept.sort_values("weight", ascending=False).reset_index().to_dict("records")


def record(trial: CrossValidation) -> dict[str, Any]:
    """A row of a table of scores, with the loss's spread beside the loss."""
    (loss, value), *others = trial.means().items()
    scores = {loss: value, "spread": trial.spread(), **dict(others)}
    return {"method": trial.name, **scores, "seconds": trial.seconds}
