"""`--cluster`: connect to a Dask scheduler, and give its workers the fits."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import joblib
from sklearn.base import BaseEstimator

from committee.analysis.comparison import CrossValidation, cross_validate
from committee.cli.progress import counting, fitting
from committee.core.splitters import Fold
from committee.data.dataset import Dataset
from committee.parallel.budget import count_threads
from committee.parallel.executor import Workload, open_executor

_MAX_SECONDS_TO_CONNECT = 10


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the block's fits to this scheduler, if there is one.

    Commands enter it before they read their file, so that a wrong address fails at once.
    """
    if address is None:
        yield
        return
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise ValueError("--cluster needs Dask: pip install 'committee[dask]'") from error
    seconds = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    try:
        if not address:  # Dask would start a cluster of its own.
            raise ValueError("the address is empty")
        client = Client(address, timeout=min(seconds, _MAX_SECONDS_TO_CONNECT))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address!r} ({error}). "
            "--cluster takes the address that `dask scheduler` prints, as tcp://HOST:PORT."
        ) from error
    with client, joblib.parallel_config("dask"):
        yield


def cross_validate_anywhere(
    estimators: Mapping[str, BaseEstimator], data: Dataset, folds: Sequence[Fold]
) -> dict[str, CrossValidation]:
    """On a cluster each method's fold is one job, so that the boosters run side by side too."""
    work = partial(_score_one_fold, estimators, data, folds)
    with open_executor(work, count_threads(None), Workload.MULTITHREADED_FITS) as executor:
        if not executor.is_remote:  # Here the progress bar can follow each fit's rounds.
            with fitting(len(estimators) * len(folds)) as monitor:
                return cross_validate(estimators, data, folds, monitor)
        jobs = [(name, fold) for name in estimators for fold in range(len(folds))]
        results = {name: CrossValidation(name) for name in estimators}
        with counting(len(jobs), "Fits on the cluster") as advance:
            for one_fold in executor.map(jobs):
                result = results[one_fold.name]
                result.scores += one_fold.scores
                result.tested += one_fold.tested
                result.seconds = (result.seconds or 0) + (one_fold.seconds or 0)
                advance()
    return results


def _score_one_fold(
    estimators: Mapping[str, BaseEstimator],
    data: Dataset,
    folds: Sequence[Fold],
    job: tuple[str, int],
) -> CrossValidation:
    name, fold = job
    return cross_validate({name: estimators[name]}, data, [folds[fold]])[name]
