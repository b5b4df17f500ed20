"""Progress bars on a terminal, and nothing in a pipe."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout

from sklearn.base import BaseEstimator
from sklearn.callback import CallbackContext, FitCallback

from committee.analysis.comparison import FitMonitor
from committee.core.callbacks import ProgressMixin


@contextmanager
def _bar(total: float | None, label: str = "") -> Iterator[Callable[..., None]]:
    """Yield the function that updates the bar."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda **changes: bar.update(task, **changes)


class _RoundCallback(FitCallback):
    """Reports the share of a fit's rounds that is done."""

    def __init__(self, report: Callable[[float], None]) -> None:
        self._report = report
        self._n_done = 0

    def on_fit_task_end(self, estimator: BaseEstimator, context: CallbackContext) -> bool:
        if context.parent is not None and context.parent.max_subtasks:
            self._n_done += 1
            self._report(min(1.0, self._n_done / context.parent.max_subtasks))
        return False


@contextmanager
def fitting(n_fits: int) -> Iterator[FitMonitor]:
    """Yield a monitor that moves one bar through so many fits."""
    if not sys.stderr.isatty():
        with redirect_stdout(sys.stderr):  # A verbose member must not spoil --json.
            yield lambda name, estimator: nullcontext()
        return
    n_done = 0
    with _bar(n_fits) as update:

        @contextmanager
        def monitor(name: str, estimator: BaseEstimator) -> Iterator[None]:
            nonlocal n_done
            update(description=f"Fit {n_done + 1} of {n_fits}: {name:<11}", completed=n_done)
            if isinstance(estimator, ProgressMixin):
                estimator.set_callbacks(
                    _RoundCallback(lambda share: update(completed=n_done + share))
                )
            yield
            if isinstance(estimator, ProgressMixin):
                estimator.set_callbacks()
            n_done += 1

        yield monitor


@contextmanager
def waiting(label: str, is_shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that shows how many rows are done."""
    if not (is_shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    with _bar(None, label) as update:
        yield lambda n_rows: update(description=f"{label}: {n_rows:,} rows")


@contextmanager
def counting(total: int, label: str) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of so many steps."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    with _bar(total, label) as update:
        yield lambda: update(advance=1)
