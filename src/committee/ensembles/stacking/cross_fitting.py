"""Fit members of different kinds on the same folds, in parallel."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from sklearn.base import BaseEstimator, clone

from committee.core.base import reads_tables
from committee.core.splitters import Fold
from committee.data.containers import take_fit_params
from committee.data.dataset import Dataset
from committee.ensembles.stacking.meta_features import meta_features
from committee.learners.cross_validation import FoldFit, fit_fold
from committee.learners.external.threads import fit_workload
from committee.parallel.budget import count_threads
from committee.parallel.executor import Workload, run_tasks


class MemberSpec(NamedTuple):
    """A member that is to be fitted."""

    name: str
    estimator: BaseEstimator  # It has its seed already.
    method: str  # This one of `STACK_METHODS` gives its meta-features.
    fit_params: Mapping[str, object]  # Those with a value for each row are indexed for each fold.


class MemberFits(NamedTuple):
    """All fits of one member."""

    on_all_rows: FoldFit | None
    on_folds: list[FoldFit]

    @property
    def seconds(self) -> float:
        fits = self.on_folds if self.on_all_rows is None else [*self.on_folds, self.on_all_rows]
        return sum(fit.seconds for fit in fits)


def fit_members(
    members: Sequence[MemberSpec],
    data: Dataset,
    folds: Sequence[Fold],
    *,
    refit: bool,
    n_jobs: int | None,
    report: Callable[[int, int, str, float], None],
) -> list[MemberFits]:
    """Fit each member on each fold. All the fits share one queue and one budget of threads.

    With `refit` each is also fitted on all rows, and its fold models are dropped as they finish.
    After each fit, `report` gets how many are done, of how many, the member's name and the seconds.
    """
    # None stands for all rows. Those fits are the longest, so they start first.
    row_sets: list[Fold | None] = [None, *folds] if refit else [*folds]
    queue = [(member, fold) for fold in row_sets for member in members]
    # Weights and groups reach a member through its own `fit_params`.
    plain_data = Dataset(data.table, data.target)
    work = partial(_fit_one, queue=queue, data=plain_data, keeps_fold_models=not refit)
    workload = fit_workload([member.estimator for member in members], data.table, n_jobs)
    # A few unequal fits in parallel would leave the longest to one thread, so ours take turns.
    if not folds and any(_is_multithreaded(member.estimator) for member in members):
        workload = Workload.MULTITHREADED_FITS
    finished = run_tasks(work, range(len(queue)), count_threads(n_jobs), workload)
    fits = []
    for fit, (member, _) in zip(finished, queue, strict=True):
        fits.append(fit)
        report(len(fits), len(queue), member.name, fit.seconds)
    by_member = [fits[first :: len(members)] for first in range(len(members))]
    if refit:
        return [MemberFits(on_all_rows, on_folds) for on_all_rows, *on_folds in by_member]
    return [MemberFits(None, on_folds) for on_folds in by_member]


def _is_multithreaded(estimator: BaseEstimator) -> bool:
    return reads_tables(estimator) and estimator.get_params(deep=False).get("n_jobs", 1) != 1


def _fit_one(
    index: int,
    *,
    queue: Sequence[tuple[MemberSpec, Fold | None]],
    data: Dataset,
    keeps_fold_models: bool,
) -> FoldFit:
    member, fold = queue[index]
    rows = None if fold is None else fold.train
    fit = fit_fold(
        clone(member.estimator),
        train=data.take(rows),
        test=None if fold is None else data.table.take(fold.test),
        predict=lambda model, test: meta_features(model, member.method, test, data.task),
        fit_params=take_fit_params(member.fit_params, rows, data.n_rows),
    )
    return fit if fold is None or keeps_fold_models else fit._replace(model=None)
