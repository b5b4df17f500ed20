"""`--cluster`: connect to a Dask scheduler, and give its workers the fits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial, wraps
from typing import Any

import joblib

from committee.analysis.comparison import CrossValidation, cross_validate
from committee.cli.options import TrainingOptions
from committee.cli.progress import counting, fitting
from committee.core.splitters import Fold
from committee.data.dataset import Dataset
from committee.parallel.budget import count_threads
from committee.parallel.executor import Workload, open_executor

_MOST_SECONDS_TO_CONNECT = 10


def on_any_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Connect before the file is read, which may take long."""

    @wraps(command)
    def connected(reader: Any, training: TrainingOptions, *others: Any) -> None:
        with nullcontext() if training.cluster is None else _cluster(training.cluster):
            command(reader, training, *others)

    return connected


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise ValueError("--cluster needs Dask: pip install 'committee[dask]'") from error
    seconds = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    try:
        if not address:  # Dask would start a cluster of its own.
            raise ValueError("the address is empty")
        client = Client(address, timeout=min(seconds, _MOST_SECONDS_TO_CONNECT))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address!r} ({error}). "
            "--cluster takes the address that `dask scheduler` prints, as tcp://HOST:PORT."
        ) from error
    with client, joblib.parallel_config("dask"):
        yield


def cross_validate_anywhere(
    estimators: Mapping[str, Any], problem: Dataset, folds: Sequence[Fold]
) -> dict[str, CrossValidation]:
    """On a cluster each method's fold is one job, so that the boosters run side by side too."""
    work = partial(_try_one, estimators, problem, folds)
    with open_executor(work, count_threads(None), Workload.MULTITHREADED_FITS) as executor:
        if not executor.is_remote:  # Here the progress bar can follow each fit's rounds.
            with fitting(len(estimators) * len(folds)) as fit:
                return cross_validate(estimators, problem, folds, fit)
        jobs = [(name, fold) for name in estimators for fold in range(len(folds))]
        trials = {name: CrossValidation(name) for name in estimators}
        with counting(len(jobs), "Fits on the cluster") as advance:
            for done in executor.map(jobs):
                trial = trials[done.name]
                trial.scores += done.scores
                trial.seconds = (trial.seconds or 0) + (done.seconds or 0)
                advance()
    return trials


def _try_one(
    estimators: Mapping[str, Any], problem: Dataset, folds: Sequence[Fold], job: tuple[str, int]
) -> CrossValidation:
    name, fold = job
    return cross_validate({name: estimators[name]}, problem, [folds[fold]])[name]
