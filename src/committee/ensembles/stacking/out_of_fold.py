"""Fit members of different kinds on shared folds, and keep what they say of rows they never saw."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from committee.core.base import reads_tables
from committee.core.splitters import Fold, shuffled_folds
from committee.data.containers import cut_to_rows
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.meta_features import meta_features
from committee.learners.external.estimators import fit_member
from committee.learners.external.threads import fit_workload
from committee.parallel.budget import count_threads
from committee.parallel.executor import Workload, run_tasks


class Candidate(NamedTuple):
    """A member to be fitted."""

    name: str
    estimator: Any  # seeded already
    method: str  # by which it answers
    fit_params: Mapping[str, Any]  # those with an entry a row are cut to each fold


class Result(NamedTuple):
    """One fit of one candidate."""

    model: Any  # None where it is not kept
    answers: Floats  # on the fold's test rows
    seconds: float


class Trained(NamedTuple):
    """All fits of one candidate."""

    whole: Result | None  # on all rows
    folds: list[Result]


def train(
    candidates: Sequence[Candidate],
    table: Table,
    target: Target,
    folds: Sequence[Fold],
    *,
    refit: bool,
    n_jobs: int | None,
    report: Callable[[int, int, str, float], None],
) -> list[Trained]:
    """Fit each candidate on each fold, as one queue of jobs on one budget of threads.

    With `refit` each is also fitted on all rows, and its fold models are dropped as they finish.
    `report` hears of each fit: how many are done, of how many, the member's name and the seconds.
    """
    parts: list[Fold | None] = [*([None] if refit else []), *folds]  # the longest fits first
    jobs = [(candidate, part) for part in parts for candidate in candidates]
    work = partial(_run, jobs, table, target, not refit)
    workload = fit_workload([each.estimator for each in candidates], table, n_jobs)
    # Few unequal fits side by side would leave the longest to one thread, so ours take turns.
    if not folds and any(_is_threaded(each.estimator) for each in candidates):
        workload = Workload.MULTITHREADED_FITS
    finished = run_tasks(work, range(len(jobs)), count_threads(n_jobs), workload)
    results = []
    for result, (candidate, _) in zip(finished, jobs, strict=True):
        results.append(result)
        report(len(results), len(jobs), candidate.name, result.seconds)
    by_candidate = (results[first :: len(candidates)] for first in range(len(candidates)))
    return [Trained(own[0], own[1:]) if refit else Trained(None, own) for own in by_candidate]


def _is_threaded(estimator: Any) -> bool:
    return reads_tables(estimator) and getattr(estimator, "n_jobs", 1) != 1


def _run(
    jobs: Sequence[tuple[Candidate, Fold | None]],
    table: Table,
    target: Target,
    keeps_fold_models: bool,
    index: int,
) -> Result:
    (candidate, fold), started = jobs[index], time.perf_counter()
    rows = None if fold is None else fold.train
    params = cut_to_rows(candidate.fit_params, rows, table.n_rows)
    model = fit_member(clone(candidate.estimator), table.take(rows), target.take(rows), **params)
    if fold is None:
        return Result(model, np.empty((0, 0)), time.perf_counter() - started)
    answers = meta_features(model, candidate.method, table.take(fold.test), target.classes)
    return Result(model if keeps_fold_models else None, answers, time.perf_counter() - started)


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Members' answers on the rows that they did not learn from.

    There is an entry for each time that a row was tested, in the order of the rows. So a holdout or
    a time series leaves rows out, and repeated folds list them several times.
    """

    answers: tuple[Floats, ...]  # one a member: entries by columns, as `stacked.answer` gives them
    rows: Indices  # each entry's row of the training table
    target: Target  # of the entries
    weight: Floats | None  # of the entries
    groups: Indices | None  # of the entries
    n_rows: int  # of the training table
    seconds: Floats  # one a member, over all its fits
    fold_of: NDArray[np.int32]  # each entry's fold, for scoring a combiner
    learns_from: NDArray[np.uint8]  # folds by entries, as packed bits: a combiner's training rows

    @classmethod
    def of(
        cls,
        results: Sequence[Trained],
        folds: Sequence[Fold],
        target: Target,
        weight: Floats | None,
        groups: Indices | None,
    ) -> Self:
        tested = np.concatenate([fold.test for fold in folds])
        order = np.argsort(tested, kind="stable")
        rows = tested[order]
        if weight is not None and not weight[rows].any():
            raise ValueError("Every row that cv tests has weight zero. Test more of the rows.")
        fits = [[*each.folds, *filter(None, [each.whole])] for each in results]
        return cls(
            tuple(np.vstack([fit.answers for fit in each.folds])[order] for each in results),
            rows,
            target.take(rows),
            None if weight is None else weight[rows],
            None if groups is None else groups[rows],
            len(target.values),
            np.array([sum(fit.seconds for fit in own) for own in fits]),
            *_combiner_folds(folds, order, rows, target, groups),
        )

    def counted(self) -> NDArray[np.bool_]:
        """The entries that have a say: all but those of weight zero."""
        return np.ones(len(self.rows), bool) if self.weight is None else self.weight > 0

    def splits(self) -> list[Fold]:
        """Folds of entries on which to score a combiner without its seeing the rows it is asked.

        They are the members' own folds, so groups stay whole and time runs forward.
        """
        counted = self.counted()
        masks = np.unpackbits(self.learns_from, axis=1, count=len(self.rows)).view(bool)
        folds = (
            Fold(np.flatnonzero(mask & counted), np.flatnonzero((self.fold_of == fold) & counted))
            for fold, mask in enumerate(masks)
        )
        return [fold for fold in folds if len(fold.train) and len(fold.test)]


def _combiner_folds(
    folds: Sequence[Fold], order: Indices, rows: Indices, target: Target, groups: Indices | None
) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    fold_of = np.repeat(np.arange(len(folds), dtype=np.int32), [len(each.test) for each in folds])
    fold_of = fold_of[order]
    masks = [np.isin(rows, fold.train, kind="table") for fold in folds]
    units = rows if groups is None else groups[rows]
    if len(folds) == 1 and np.ptp(units) > 0:  # a holdout: the combiner's rows are split again
        inner = shuffled_folds(5, target.take(rows), np.unique(units, return_inverse=True)[1], 0)
        for index, fold in enumerate(inner):
            fold_of[fold.test] = index
        masks = [fold_of != index for index in range(len(inner))]
    return fold_of, np.packbits(masks, axis=1)
