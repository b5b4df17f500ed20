"""The learner for our trees and stumps: bin once, and make no estimator object a member."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from committee.core.contracts import Draw, Fitted
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import REGRESSION
from committee.data.weights import weigh_classes
from committee.engine.predict.predictor import tree_output
from committee.engine.runtime.arrays import Floats
from committee.engine.tree.accumulator import TreeAccumulator
from committee.engine.tree.trees import Tree, Trees
from committee.learners.trees.members import TreeMembers, as_votes
from committee.parallel.budget import count_threads
from committee.parallel.executor import Workload, open_executor

_LOT_ROWS = 1 << 15  # over all trees of one task: enough that Python's part is small
_CLUSTER_LOT_ROWS = 1 << 19  # likewise, that Dask's part is small


_Lot = tuple[Trees, list[tuple[Any, Floats]]]  # with all of each `_Member` but its pile


class Grower(Protocol):
    """Grows one kind of tree on a table that it has binned."""

    def grow_one(
        self, target: Target, weight: Floats, columns: Any, seed: int, n_threads: int
    ) -> tuple[Tree, Floats | None]:
        """A tree and, where that costs nothing more, each row's class code or value."""

    def grow_many(self, target: Target, weights: Floats, columns: Any, seeds: Any) -> Trees:
        """A tree for each row of `weights`, and of `columns` if given, on this thread."""


class _Member(NamedTuple):
    tree: Any  # a Tree or, from `fit_many`, its position in `pile`
    seed: int
    columns: NDArray[np.intp] | None
    pile: TreeAccumulator | None = None


def _lots(n_trees: int, most: int, n_threads: int) -> list[range]:
    """Lots of at most `most` trees, and as many for each thread."""
    n_lots = -(-n_trees // (max(most, 1) * n_threads)) * n_threads
    size = max(1, -(-n_trees // max(n_lots, 1)))
    return [range(n_trees)[first : first + size] for first in range(0, n_trees, size)]


class TreeLearner:
    """Grows trees like `template`. `class_weight` is applied to each draw."""

    takes_weights = True

    def __init__(
        self,
        template: Any,
        table: Table,
        weight: Floats | None,
        n_threads: int,
        class_weight: Any = None,
    ) -> None:
        self._class_weight = class_weight
        self._template, self._table, self._n_threads = clone(template), table, n_threads
        self._kept = None if weight is None or weight.all() else np.flatnonzero(weight)
        self._task = REGRESSION

    @cached_property
    def _ones(self) -> Floats:
        return np.ones(self._table.n_rows)

    @cached_property
    def _grower(self) -> Grower:
        return self._template._make_grower(self._table.take(self._kept), self._n_threads)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A learner travels without bins. A worker makes them on arrival, for all its threads."""
        self.__dict__.update(state, _n_threads=count_threads(None))
        _ = self._grower

    def fit_member(self, target: Target, draw: Draw) -> Any:
        """As `fit_one`, for a caller with no use for the output."""
        return self._grow(target, draw)[0]

    def fit_one(self, target: Target, draw: Draw) -> Fitted:
        member, output = self._grow(target, draw)
        if output is None or self._kept is not None:
            verdicts = self._verdicts(member.tree.values)
            tree = member.tree._replace(values=verdicts)
            output = tree_output(tree, self._table.numbers, self._n_threads)[:, 0]
        return Fitted(member, output)

    def fit_many(
        self, target: Target, draws: Sequence[Draw], out_of_bag: bool = False, votes: bool = False
    ) -> Iterator[Fitted]:
        self._task, pile = target.task, TreeAccumulator(len(draws))
        grow = partial(self._grow_lot, target, target.take(self._kept), draws, out_of_bag, votes)
        for trees, fits in self._map_lots(grow, len(draws)):
            pile.add(trees)
            yield from [Fitted((*member, pile), output) for member, output in fits]

    def _map_lots(self, grow: Callable[[range], _Lot], n_trees: int) -> Iterator[_Lot]:
        n_rows = self._table.n_rows
        n_threads = max(1, min(self._n_threads, n_trees, n_rows * n_trees // 8000))
        with open_executor(grow, n_threads, Workload.KERNELS, n_tasks=n_trees) as executor:
            if not executor.is_remote:
                _ = self._grower  # once, before the threads each want it
            lot_rows = _CLUSTER_LOT_ROWS if executor.is_remote else _LOT_ROWS
            yield from executor.map(_lots(n_trees, lot_rows // n_rows, executor.n_threads))

    def _grow_lot(
        self,
        target: Target,
        kept_target: Target,
        draws: Sequence[Draw],
        out_of_bag: bool,
        votes: bool,
        positions: range,
    ) -> _Lot:
        lot = draws[positions.start : positions.stop]
        weights = np.array([self._weight(target, draw) for draw in lot], np.float64)
        columns = None if lot[0].columns is None else np.array([draw.columns for draw in lot])
        seeds = np.array([draw.seed for draw in lot], np.int64)
        trees, fits = self._grower.grow_many(kept_target, weights, columns, seeds), []
        no_output = np.empty((0, target.n_outputs))
        for index, draw in enumerate(lot):
            output = no_output
            if out_of_bag and draw.counts is not None and not draw.counts.all():
                unseen = self._table.take(np.flatnonzero(draw.counts == 0))
                output = tree_output(trees[index], unseen.numbers)
                output = as_votes(output) if votes else output
            fits.append(((positions[index], draw.seed, draw.columns), output))
        return trees, fits

    def collect(self, members: Sequence[Any]) -> TreeMembers:
        trees, seeds, columns, piles = zip(*members, strict=True)
        schema = self._table.schema
        given = None if columns[0] is None else np.array(columns, np.intp)
        joined = piles[0].trees(trees) if piles[0] else Trees.of(trees, schema.n_columns)
        return TreeMembers(joined, self._template, schema, self._task, np.array(seeds), given)

    def _grow(self, target: Target, draw: Draw) -> tuple[_Member, Any]:
        self._task, weight = target.task, np.asarray(self._weight(target, draw), np.float64)
        tree, output = self._grower.grow_one(
            target.take(self._kept), weight, draw.columns, int(draw.seed), self._n_threads
        )
        return _Member(tree, draw.seed, draw.columns), output

    def _weight(self, target: Target, draw: Draw) -> NDArray[Any]:
        """Of each row that was binned."""
        weight: Any = draw.weight
        if draw.counts is not None:
            weight = draw.counts if weight is None else draw.counts * weight
        weight = weigh_classes(self._class_weight, target, weight)
        weight = self._ones if weight is None else weight
        return weight if self._kept is None else weight[self._kept]

    def _verdicts(self, values: Floats) -> NDArray[Any]:
        return values if self._task.is_regression else values.argmax(axis=1, keepdims=True) * 1.0
