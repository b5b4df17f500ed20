"""Report the progress of a fit to scikit-learn's callbacks and, with `verbose`, to the terminal."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Self

from sklearn import get_config
from sklearn.callback import CallbackContext, CallbackSupportMixin
from sklearn.utils.metadata_routing import MetadataRouter

from committee.engine.runtime.threads import stop_if_cancelled

_SECONDS_BETWEEN_LINES = 1.0


class ProgressMixin(CallbackSupportMixin):
    """Gives an estimator `set_callbacks`. List it before `BaseEstimator`."""

    def get_metadata_routing(self) -> MetadataRouter:
        """A router with this estimator's own requests and its callbacks', to add members to."""
        routing = super().get_metadata_routing()
        if isinstance(routing, MetadataRouter):
            return routing
        # scikit-learn 1.9 routes nothing to callbacks, and returns the bare requests.
        return MetadataRouter(owner=self).add_self_request(routing)


def _has_callbacks(estimator: ProgressMixin) -> bool:
    """Whether removing the callbacks from a copy of the estimator changes anything in it.

    scikit-learn has no public way to read them. A flag kept by `set_callbacks` would not do, since
    `clone` passes callbacks on without calling it.
    """
    cleared = copy(estimator)
    before = vars(cleared).copy()
    after = vars(cleared.set_callbacks())
    return any(name not in after or after[name] is not value for name, value in before.items())


class Progress:
    """The rounds of one fit, which must be decorated with `sklearn.callback.with_callbacks`::

        with Progress(self, n_rounds, X, y, fitted_so_far, sample_weight=weight) as progress:
            for index in progress:  # ends early when a callback asks; `break` is fine too
                ...
                progress.note(loss=loss)

    `fitted_so_far` returns the attributes that make a copy of the estimator ready to predict, or
    None while there is no member. It is called only for a callback that wants a fitted estimator.
    `metadata` are the arguments of `fit` that callbacks may ask for.

    With `verbose=1` a line goes to standard error about every second; with more, every round.
    """

    def __init__(
        self,
        estimator: ProgressMixin,
        n_rounds: int,
        X: object = None,
        y: object = None,
        fitted_so_far: Callable[[], Mapping[str, object] | None] | None = None,
        **metadata: object,
    ) -> None:
        self._estimator = estimator
        self._n_rounds = n_rounds
        self._hook_arguments = {
            "estimator": estimator,
            "X": X,
            "y": y,
            "reconstruction_attributes": fitted_so_far,
        }
        self._metadata = {name: value for name, value in metadata.items() if value is not None}
        self._verbose = getattr(estimator, "verbose", 0)
        self._open_tasks: list[CallbackContext] = []  # The fit, and then the current round.
        self._metrics: dict[str, float] = {}
        self._n_begun = 0
        self._last_printed_round = 0

    def __enter__(self) -> Self:
        self._started = self._printed_at = time.perf_counter()
        # A context for each round costs time and memory, so none is made without callbacks.
        if _has_callbacks(self._estimator):
            self._begin_metadata = self._metadata_for("on_fit_task_begin")
            self._end_metadata = self._metadata_for("on_fit_task_end")
            # In spite of its underscore, this is the documented entry point for estimators.
            self._begin(self._estimator._init_callback_context(max_subtasks=self._n_rounds))
        return self

    def __iter__(self) -> Iterator[int]:
        for index in range(self._n_rounds):
            stop_if_cancelled()
            self._n_begun += 1
            if self._open_tasks:
                self._begin(self._open_tasks[0].subcontext(task_name="round"))
            yield index
            if self._verbose > 1 or (self._verbose and self._line_is_due()):
                self._print_line()
            if self._open_tasks and self._end():
                return

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            return
        if self._verbose and self._last_printed_round < self._n_begun:
            self._print_line()
        while self._open_tasks:
            self._end()

    def note(self, **metrics: float) -> None:
        """Record the values that `verbose` shows for this round."""
        self._metrics = metrics

    def _metadata_for(self, hook: str) -> Mapping[str, object]:
        if not get_config()["enable_metadata_routing"]:
            weight = self._metadata.get("sample_weight")
            return {} if weight is None else {"sample_weight": weight}
        # A subclass's router would also check the requests of its members.
        router = ProgressMixin.get_metadata_routing(self._estimator)
        routed = router.route_params(caller="fit", params=self._metadata)
        return routed.get("callback", {}).get(hook, {})

    def _begin(self, task: CallbackContext) -> None:
        self._open_tasks.append(task)
        task.call_on_fit_task_begin(metadata=self._begin_metadata, **self._hook_arguments)

    def _end(self) -> bool:
        """End the innermost task, and return whether a callback asks to stop."""
        task = self._open_tasks.pop()
        return task.call_on_fit_task_end(metadata=self._end_metadata, **self._hook_arguments)

    def _line_is_due(self) -> bool:
        return time.perf_counter() - self._printed_at >= _SECONDS_BETWEEN_LINES

    def _print_line(self) -> None:
        self._printed_at = time.perf_counter()
        self._last_printed_round = self._n_begun
        fields = [
            f"{type(self._estimator).__name__} {self._n_begun}/{self._n_rounds}",
            *(f"{name.replace('_', ' ')} {value:.5g}" for name, value in self._metrics.items()),
            f"{self._printed_at - self._started:.1f} s",
        ]
        print(", ".join(fields), file=sys.stderr, flush=True)
