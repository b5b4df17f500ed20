"""A tree as indented rules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.data.schema import Schema
from committee.data.task import Task
from committee.engine.tree.category_sets import read_set
from committee.engine.tree.trees import FLAG_BITS, IS_SET, MISSING_RIGHT, Tree

_MOST_NAMED = 12


def tree_text(tree: Tree, schema: Schema, task: Task, max_depth: int | None) -> str:
    """One line a branch. A branch that ends in a leaf also gives its prediction."""
    if not len(tree.splits):
        return _leaf(tree.values[0], task)
    lines: list[str] = []
    # A branch is its split, side and depth, and the columns whose gaps have gone another way.
    stack = [(0, side, 0, frozenset[int]()) for side in (1, 0)]
    while stack:
        index, side, depth, complete = stack.pop()
        split = tree.splits[index]
        column, child = int(split["test"]) >> FLAG_BITS, int(split["right" if side else "left"])
        line = "|   " * depth + _condition(split, tree.sets, schema, side, column in complete)
        if child < 0:
            line += f": {_leaf(tree.values[~child], task)}"
        elif depth + 1 == max_depth:
            line += ": ..."
        else:
            complete |= {column} if split["test"] & MISSING_RIGHT != side else set()
            stack += [(index + child, next_side, depth + 1, complete) for next_side in (1, 0)]
        lines.append(line)
    return "\n".join(lines)


def _condition(
    split: Any, sets: NDArray[np.uint32], schema: Schema, side: int, is_complete: bool
) -> str:
    test, threshold = int(split["test"]), float(split["threshold"])
    column, takes_missing = test >> FLAG_BITS, test & MISSING_RIGHT == side
    name = schema.names[column] if schema.names else f"x{column}"
    name, levels = name if name.isprintable() else repr(name), schema.levels[column]
    if threshold == np.inf and test & MISSING_RIGHT:
        return f"{name} is {'missing' if side else 'present'}"
    if levels is None:
        gaps = " or missing" if takes_missing and not is_complete else ""
        return f"{name} {'>' if side else '<='} {threshold:.15g}{gaps}"
    if test & IS_SET:
        codes = read_set(sets, int(threshold))
    else:
        codes = np.flatnonzero((np.arange(len(levels)) > threshold) != bool(test & MISSING_RIGHT))
    named = ", ".join(repr(levels[code]) for code in codes[:_MOST_NAMED])
    more = f" and {len(codes) - _MOST_NAMED} more" if len(codes) > _MOST_NAMED else ""
    return f"{name} {'not ' * takes_missing}in {{{named}{more}}}"


def _leaf(values: NDArray[np.float64], task: Task) -> str:
    if task.is_regression:
        return ", ".join(f"{value:.12g}" for value in values)
    return f"{task.classes.tolist()[values.argmax()]!r} ({values.max():.0%})"
