"""Tell scikit-learn's callbacks, and with `verbose` the terminal, how a fit is going."""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

from sklearn import get_config
from sklearn.callback import CallbackSupportMixin
from sklearn.utils.metadata_routing import MetadataRouter

from committee.engine.runtime.threads import stop_if_cancelled

_HOOKS = ("on_fit_task_begin", "on_fit_task_end")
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
        estimator: Any,
        n_rounds: int,
        X: Any = None,
        y: Any = None,
        fitted_so_far: Callable[[], dict[str, Any] | None] | None = None,
        **metadata: Any,
    ) -> None:
        self._estimator = estimator
        self._n_rounds = n_rounds
        self._arguments = {"estimator": estimator, "X": X, "y": y}
        self._arguments["reconstruction_attributes"] = fitted_so_far
        self._metadata = {name: value for name, value in metadata.items() if value is not None}
        self._verbose = getattr(estimator, "verbose", 0)
        self._tasks: list[Any] = []  # begun and not yet ended: the fit, then the round
        self._figures: dict[str, float] = {}
        self._n_begun = self._n_printed = 0

    def __enter__(self) -> Self:
        self._started = self._printed_at = time.perf_counter()
        # A context costs time in proportion to the rounds before it, so none is made for nobody.
        # scikit-learn has no public way to ask for an estimator's callbacks.
        if hasattr(self._estimator, "_skl_callbacks"):
            self._begin_metadata, self._end_metadata = self._metadata_by_hook()
            self._begin(self._estimator._init_callback_context(max_subtasks=self._n_rounds))
        return self

    def __iter__(self) -> Iterator[int]:
        for index in range(self._n_rounds):
            stop_if_cancelled()
            self._n_begun += 1
            if self._tasks:
                self._begin(self._tasks[0].subcontext(task_name="round"))
            yield index
            if self._verbose > 1 or (self._verbose and self._line_is_due()):
                self._print_line()
            if self._tasks and self._end():
                return

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            return
        if self._verbose and self._n_printed < self._n_begun:
            self._print_line()
        while self._tasks:
            self._end()

    def note(self, **figures: float) -> None:
        """Give the figures that `verbose` shows for this round."""
        self._figures = figures

    def _metadata_by_hook(self) -> list[dict[str, Any]]:
        if not get_config()["enable_metadata_routing"]:
            weight = self._metadata.get("sample_weight")
            return [{} if weight is None else {"sample_weight": weight} for _ in _HOOKS]
        router = ProgressMixin.get_metadata_routing(self._estimator)  # without the members
        routed = router.route_params(caller="fit", params=self._metadata).get("callback", {})
        return [routed.get(hook, {}) for hook in _HOOKS]

    def _begin(self, task: Any) -> None:
        self._tasks.append(task)
        task.call_on_fit_task_begin(metadata=self._begin_metadata, **self._arguments)

    def _end(self) -> bool:
        task = self._tasks.pop()
        return task.call_on_fit_task_end(metadata=self._end_metadata, **self._arguments)

    def _line_is_due(self) -> bool:
        return time.perf_counter() - self._printed_at >= _SECONDS_BETWEEN_LINES

    def _print_line(self) -> None:
        self._printed_at, self._n_printed = time.perf_counter(), self._n_begun
        parts = [
            f"{type(self._estimator).__name__} {self._n_begun}/{self._n_rounds}",
            *(f"{name.replace('_', ' ')} {value:.5g}" for name, value in self._figures.items()),
            f"{self._printed_at - self._started:.1f} s",
        ]
        print(", ".join(parts), file=sys.stderr, flush=True)
