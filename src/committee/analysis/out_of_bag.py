"""Predict each training row by the members that did not draw it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.analysis.parts import EnsembleView
from committee.data.table import Table
from committee.engine.predict.predictor import tree_output
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.sampling import add_out_of_bag
from committee.engine.runtime.threads import map_in_order
from committee.learners.trees.members import TreeMembers

Flags = NDArray[np.bool_]

_NARROW = 128  # columns, up to which copying a tree's rows costs less than walking the others


def unseen_rows(parts: EnsembleView) -> Flags | None:
    """Members by rows: whether the member never met the row, nor its group."""
    unseen = []
    for draws, index in parts.model._each_draw():
        counts = draws[index].counts if draws.groups is None else draws.bag(index)
        if counts is None:
            return None
        unseen.append(counts == 0)
    return np.array(unseen)


def out_of_bag_predictor(
    parts: EnsembleView, unseen: Flags, is_scored: Flags
) -> Callable[[Table], Floats]:
    def predict(table: Table) -> Floats:
        total = np.zeros((table.n_rows, len(parts.rule.base)))
        n_members = np.zeros(table.n_rows, np.int32)
        for rows, output in zip(unseen, _outputs(parts, table, unseen), strict=True):
            add_out_of_bag((~rows).astype(np.int32), output, total, n_members)
        return total[is_scored] / n_members[is_scored, None]

    return predict


def _outputs(parts: EnsembleView, table: Table, unseen: Flags) -> Iterator[Floats]:
    """What each member says of its own unseen rows."""
    numbers: Any = table.numbers if isinstance(parts.members, TreeMembers) else None
    if not isinstance(numbers, np.ndarray) or numbers.shape[1] > _NARROW:
        outputs = zip(parts.outputs(table), unseen, strict=True)
        return (np.ascontiguousarray(each.compress(rows, 0), np.float64) for each, rows in outputs)
    trees = parts.members.voters if parts.rule.votes else parts.members.trees
    by_row = np.ascontiguousarray(numbers)

    def output(index: int) -> Floats:
        rows = by_row.compress(unseen[index], axis=0)
        return tree_output(trees[index], rows) if len(rows) else np.empty((0, 0))

    return map_in_order(output, range(len(trees)), parts.n_threads)
