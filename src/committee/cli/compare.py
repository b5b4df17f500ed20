"""`committee compare`: every method on the same folds, best first."""

from collections.abc import Sequence
from typing import get_args

from committee.cli.methods import HETEROGENEOUS
from committee.cli.options import Method, TrainingOptions, split_commas
from committee.cli.score_table import rank_methods
from committee.cli.terminal import echo, show_json, show_records
from committee.cli.training_job import prepare
from committee.io.reader import Reader

_BASELINES = ("linear", "tree", "constant")


def run(
    reader: Reader, training: TrainingOptions, *, methods: Sequence[str], as_json: bool
) -> None:
    job = prepare(reader, training)
    skipped = ("auto",) if job.data.task.is_classification else ("auto", "logitboost")
    names = split_commas(methods) or [name for name in get_args(Method) if name not in skipped]
    main = names[0] if len(names) == 1 else None
    # Members come before a vote, which then need not fit them again.
    names = sorted(dict.fromkeys([*names, *_BASELINES]), key=lambda name: name in HETEROGENEOUS)
    estimators = job.estimators(names, main)
    folds = job.folds()
    if not as_json:
        job.show()
    records = rank_methods(estimators, job.data, folds)
    if as_json:
        show_json(job.summary() | {"folds": len(folds), "scores": records})
        return
    echo(f"{job.describe_folds(len(folds))}. The baselines are {', '.join(_BASELINES)}.")
    echo()
    show_records(records)
