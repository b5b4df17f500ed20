"""Fit members of different kinds on shared folds, and keep what they say of rows they never saw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from committee.core.base import reads_tables
from committee.core.splitters import Fold, shuffled_folds, tested_rows
from committee.data.containers import cut_to_rows
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.meta_features import meta_features
from committee.learners.cross_validation import FoldFit, fit_fold
from committee.learners.external.threads import fit_workload
from committee.parallel.budget import count_threads
from committee.parallel.executor import Workload, run_tasks


class Candidate(NamedTuple):
    """A member to be fitted."""

    name: str
    estimator: Any  # seeded already
    method: str  # by which it answers
    fit_params: Mapping[str, Any]  # those with an entry a row are cut to each fold


class Trained(NamedTuple):
    """All fits of one candidate."""

    whole: FoldFit | None  # on all rows
    folds: list[FoldFit]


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
) -> FoldFit:
    candidate, fold = jobs[index]
    rows = None if fold is None else fold.train
    params = cut_to_rows(candidate.fit_params, rows, table.n_rows)
    fit = fit_fold(
        clone(candidate.estimator),
        train=Dataset(table, target).take(rows),
        test=None if fold is None else table.take(fold.test),
        predict=lambda model, test: meta_features(model, candidate.method, test, target.task),
        fit_params=params,
    )
    return fit if fold is None or keeps_fold_models else fit._replace(model=None)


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
    def of(cls, results: Sequence[Trained], folds: Sequence[Fold], data: Dataset) -> Self:
        target, weight, groups = data.target, data.weight, data.group_codes
        tested = tested_rows(folds)
        order = np.argsort(tested, kind="stable")
        rows = tested[order]
        if weight is not None and not weight[rows].any():
            raise ValueError("Every row that cv tests has weight zero. Test more of the rows.")
        fits = [[*each.folds, *filter(None, [each.whole])] for each in results]
        return cls(
            tuple(np.vstack([fit.predicted for fit in each.folds])[order] for each in results),
            rows,
            target.take(rows),
            None if weight is None else weight[rows],
            None if groups is None else groups[rows],
            len(target.values),
            np.array([sum(fit.seconds for fit in own) for own in fits]),
            *_combiner_folds(folds, order, rows, target, groups),
        )

    def take_members(self, positions: Indices) -> Self:
        answers = tuple(self.answers[position] for position in positions)
        return replace(self, answers=answers, seconds=self.seconds[positions])

    def is_of(self, target: Target) -> bool:
        """Whether this is, row for row, the target of the training table."""
        if self.n_rows != len(target.values):
            return False
        return np.array_equal(self.target.values, target.values[self.rows])

    def is_valid_for(self, data: Dataset) -> bool:
        """Whether these are the training rows, and the folds kept any groups of theirs whole."""
        return self.is_of(data.target) and data.is_grouped_as(self.groups, self.rows)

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
