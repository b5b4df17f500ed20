"""Decide how external estimators fit side by side, and hold them to the thread budget."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import RLock

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from committee.core.base import Model
from committee.data.table import Table, is_small
from committee.parallel.budget import count_threads, thread_budget
from committee.parallel.executor import Workload

_global_generator_lock = RLock()


def fit_workload(members: Sequence[BaseEstimator], table: Table, n_jobs: int | None) -> Workload:
    """The kind of work that fitting these members is, for an ensemble with this `n_jobs`."""
    # As in scikit-learn, only a user who sets n_jobs gets worker processes. Our own estimators
    # release the GIL, so they have no use for any.
    are_external = not any(isinstance(member, Model) for member in members)
    if n_jobs is not None and are_external:
        return Workload.GIL_BOUND_FITS
    return Workload.SHORT_FITS if is_small(table) else Workload.FITS


@contextmanager
def sharing_threads(estimator: BaseEstimator) -> Iterator[None]:
    """In this block, hold the `n_jobs` of an estimator and of those inside it to the budget."""
    values = [estimator, *estimator.get_params().values()]
    frozen = {id(value.estimator) for value in values if isinstance(value, FrozenEstimator)}
    nested = [value for value in values if hasattr(value, "get_params") and id(value) not in frozen]
    with ExitStack() as restore:
        if any(map(_draws_from_global_generator, nested)):
            restore.enter_context(_global_generator_lock)
            # A second thread inside this fit would wait for the lock forever.
            restore.enter_context(thread_budget(1))
        for each in nested:
            n_jobs = vars(each).get("n_jobs", 1)
            # To LightGBM, None means all cores whatever OpenMP's limit is.
            if n_jobs not in (None, 0, 1) or (n_jobs is None and comes_from(each, "lightgbm")):
                each.n_jobs = count_threads(n_jobs)
                restore.callback(setattr, each, "n_jobs", n_jobs)
        yield


def comes_from(estimator: object, package: str) -> bool:
    """Whether the estimator's class is defined in this top-level package."""
    return type(estimator).__module__.partition(".")[0] == package


def _draws_from_global_generator(estimator: object) -> bool:
    """liblinear and libsvm keep one generator per process: two fits at once ignore their seeds."""
    return comes_from(estimator, "sklearn") and (
        type(estimator).__name__ in ("LinearSVC", "LinearSVR")
        or getattr(estimator, "solver", None) == "liblinear"
        or getattr(estimator, "probability", None) is True
    )
