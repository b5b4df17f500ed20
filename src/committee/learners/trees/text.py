"""A tree as indented rules."""

import math
from typing import NamedTuple

import numpy as np

from committee.data.schema import Schema
from committee.data.task import Task
from committee.engine.runtime.arrays import Floats
from committee.engine.tree.trees import Tree

_MAX_NAMED_CATEGORIES = 12
_LEFT, _RIGHT = 0, 1  # These are the columns of `Tree.children`.


class _PendingLine(NamedTuple):
    split: int
    side: int
    depth: int
    # Missing values of these features cannot get here, because they went another way above.
    never_missing: frozenset[int]


def tree_text(tree: Tree, schema: Schema, task: Task, max_depth: int | None) -> str:
    """One line for each branch. A branch that ends in a leaf also gives its prediction."""
    if not tree.n_splits:
        return _leaf_text(tree.values[0], task)
    splits = _SplitDescriber(tree, schema)
    children = tree.children
    lines = []
    stack = [_PendingLine(0, side, 0, frozenset()) for side in (_RIGHT, _LEFT)]
    while stack:
        branch = stack.pop()
        line = "|   " * branch.depth + splits.condition(branch)
        child = int(children[branch.split, branch.side])
        if child < 0:
            line += f": {_leaf_text(tree.values[~child], task)}"
        elif branch.depth + 1 == max_depth:
            line += ": ..."
        else:
            never_missing = splits.never_missing_below(branch)
            for side in (_RIGHT, _LEFT):
                stack.append(_PendingLine(child, side, branch.depth + 1, never_missing))
        lines.append(line)
    return "\n".join(lines)


class _SplitDescriber:
    """Describes the branches of one tree, whose splits it decodes once."""

    def __init__(self, tree: Tree, schema: Schema) -> None:
        self._tree = tree
        self._schema = schema
        self._feature = tree.feature
        self._threshold = tree.threshold
        self._is_categorical = tree.is_categorical
        self._missing_side = np.where(tree.missing_left, _LEFT, _RIGHT)

    def never_missing_below(self, branch: _PendingLine) -> frozenset[int]:
        if branch.side == self._missing_side[branch.split]:
            return branch.never_missing
        return branch.never_missing | {int(self._feature[branch.split])}

    def condition(self, branch: _PendingLine) -> str:
        """What is true of the rows that take this branch."""
        feature = int(self._feature[branch.split])
        threshold = float(self._threshold[branch.split])
        missing_side = self._missing_side[branch.split]
        takes_missing = branch.side == missing_side
        name = self._schema.feature_names[feature]
        if not name.isprintable():
            name = repr(name)
        if threshold == np.inf and missing_side == _RIGHT:
            return f"{name} is {'missing' if takes_missing else 'present'}"

        encoder = self._schema.categorical.get(feature)
        if encoder is None:
            operator = "<=" if branch.side == _LEFT else ">"
            may_be_missing = takes_missing and feature not in branch.never_missing
            limit = self._threshold_text(feature, threshold)
            return f"{name} {operator} {limit}{' or missing' if may_be_missing else ''}"

        # The text lists the categories that go the other way from missing and unseen values.
        levels = encoder.levels
        if self._is_categorical[branch.split]:
            codes = self._tree.categories(branch.split)
        else:
            sides = np.where(np.arange(len(levels)) > threshold, _RIGHT, _LEFT)
            codes = np.flatnonzero(sides != missing_side)
        listed = ", ".join(repr(levels[code]) for code in codes[:_MAX_NAMED_CATEGORIES])
        if len(codes) > _MAX_NAMED_CATEGORIES:
            listed += f" and {len(codes) - _MAX_NAMED_CATEGORIES} more"
        return f"{name} {'not in' if takes_missing else 'in'} {{{listed}}}"

    def _threshold_text(self, feature: int, threshold: float) -> str:
        if feature in self._schema.positions_of("date") and np.isfinite(threshold):
            return np.datetime_as_string(np.datetime64(math.floor(threshold), "s"), unit="auto")
        unit = " seconds" if feature in self._schema.positions_of("duration") else ""
        return f"{threshold:.15g}{unit}"


def _leaf_text(values: Floats, task: Task) -> str:
    if task.is_regression:
        return ", ".join(f"{value:.12g}" for value in values)
    return f"{task.classes.tolist()[values.argmax()]!r} ({values.max():.0%})"
