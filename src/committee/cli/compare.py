"""`committee compare`: every method on the same folds, best first."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from committee.analysis.comparison import is_too_close
from committee.cli.cluster import cross_validate_anywhere, on_any_cluster
from committee.cli.fit import record
from committee.cli.methods import OF_SEVERAL
from committee.cli.options import Method, TrainingOptions
from committee.cli.terminal import say, show_json, show_records
from committee.cli.training_job import prepare, split_commas
from committee.core.splitters import Fold, make_folds
from committee.data.dataset import Dataset
from committee.io.reader import Reader

_BASELINES = ("linear", "tree", "constant")


@on_any_cluster
def run(reader: Reader, training: TrainingOptions, chosen: Sequence[str], as_json: bool) -> None:
    study = prepare(reader, training)
    classifies = study.data.task.is_classification
    on_request = ("auto",) if classifies else ("auto", "logitboost")
    names = split_commas(chosen) or [name for name in get_args(Method) if name not in on_request]
    main = names[0] if len(names) == 1 else None
    # Members come before a vote, which then need not fit them again.
    names = sorted(dict.fromkeys([*names, *_BASELINES]), key=lambda name: name in OF_SEVERAL)
    estimators = study.estimators(names, main)
    folds = make_folds(training.folds or 5, study.data, training.seed)
    if not as_json:
        study.show()
    records = ranking(estimators, study.data, folds)
    if as_json:
        show_json(study.summary() | {"folds": len(folds), "scores": records})
        return
    say(f"{study.describe_folds(len(folds))}. The baselines are {', '.join(_BASELINES)}.")
    say()
    show_records(records)


def ranking(
    estimators: Mapping[str, Any], data: Dataset, folds: Sequence[Fold]
) -> list[dict[str, Any]]:
    trials = cross_validate_anywhere(estimators, data, folds).values()
    best, *others = sorted(trials, key=lambda trial: trial.losses.mean())
    return [record(best) | {"behind": None, "verdict": "best"}] + [
        record(trial)
        | {
            "behind": float((trial.losses - best.losses).mean()),
            "verdict": "too close to call" if is_too_close(trial, best, folds) else "worse",
        }
        for trial in others
    ]
