"""Hold other libraries' estimators to the thread budget while they fit side by side."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock
from typing import Any

from sklearn.frozen import FrozenEstimator

from committee.engine.runtime.threads import (
    thread_budget,
)
from committee.parallel.budget import threads_for

_global_generator = RLock()


@contextmanager
def sharing_threads(estimator: Any) -> Iterator[None]:
    """While it fits beside others, hold a foreign estimator's own `n_jobs` to the budget."""
    parts = [estimator, *estimator.get_params().values()]
    frozen = {id(part.estimator) for part in parts if isinstance(part, FrozenEstimator)}
    parts = [part for part in parts if hasattr(part, "get_params") and id(part) not in frozen]
    with ExitStack() as restore:
        if any(map(_draws_from_global_generator, parts)):
            restore.enter_context(_global_generator)
            restore.enter_context(thread_budget(1))  # another thread would wait for this lock
        for part in parts:
            n_jobs = vars(part).get("n_jobs", 1)
            # To LightGBM, None means all cores whatever OpenMP's limit is.
            if n_jobs not in (None, 0, 1) or (n_jobs is None and comes_from(part, "lightgbm")):
                part.n_jobs = threads_for(n_jobs)
                restore.callback(setattr, part, "n_jobs", n_jobs)
        yield


def comes_from(estimator: Any, package: str) -> bool:
    return type(estimator).__module__.partition(".")[0] == package


def _draws_from_global_generator(estimator: Any) -> bool:
    """liblinear and libsvm keep one generator a process: two fits at once ignore their seeds."""
    return comes_from(estimator, "sklearn") and (
        type(estimator).__name__ in ("LinearSVC", "LinearSVR")
        or getattr(estimator, "solver", None) == "liblinear"
        or getattr(estimator, "probability", None) is True
    )
