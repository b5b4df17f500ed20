"""Rewrite trees for `replay`: each distinct test is listed once, and each split becomes a move."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.binning.mapper import BinMapper
from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.jit import kernel, signed
from committee.engine.tree.category_sets import decode_sets
from committee.engine.tree.splits import FLAG_BITS, IS_SET, MISSING_RIGHT
from committee.engine.tree.trees import Trees

BLOCK = 512  # rows: a *line* has a bit for each, and fills a vector
MOST_SPLITS = (1 << 16) - 1  # of a tree
FEW_CUTS = 48  # in a column; so few are compared with every row
_MOST_LEVELS, _MOST_WORDS = 1 << 13, 1 << 20  # of one set, and of all
_SPARE_LINES = 6  # for missing values, and for what is written past the last threshold
_MOVE = np.dtype([("test", "u4"), ("gap_line", "u4"), ("leaf", "u4")])
_SOURCE = np.dtype(
    [(name, "i8") for name in ("column", "first_test", "n_tests", "first_line", "n_levels")]
)


class Plan(NamedTuple):
    """Move `s` takes the rows that pass its test from its leaf to leaf `s + 1`.

    A *source* is a column's thresholds, or its sets. Its first line is for the missing values.
    Line 0 is empty.
    """

    moves: NDArray[Any]
    leaf_values: NDArray[np.int32]  # for each tree's leaves, their rows in its values
    cuts: NDArray[Any]  # sources; tests 0 and 1 of each stand for missing and for the lowest values
    mapper: BinMapper  # for those
    sets: NDArray[Any]  # sources
    set_starts: NDArray[np.int64]  # in `levels`; the sets are the first tests
    levels: Codes
    n_tests: int
    n_lines: int
    most_leaves: int


def make_plan(trees: Trees) -> Plan | None:
    """None where the sets would take too much room."""
    test, threshold = trees.splits["test"].copy(), trees.splits["threshold"].copy()
    column = (test >> FLAG_BITS).astype(np.min_scalar_type(trees.n_columns))
    sizes, is_set = np.diff(trees.starts[:, 0]), test & IS_SET != 0
    by_set, by_cut = np.flatnonzero(is_set), np.flatnonzero(~is_set)
    by_cut = by_cut[np.argsort(threshold[by_cut])]
    by_set, by_cut = (each[np.argsort(column[each], kind="stable")] for each in (by_set, by_cut))

    places = trees.starts[:-1, 2].repeat(sizes)[by_set] + threshold[by_set].astype(np.int64)
    if (listed := _set_sources(column[by_set], trees.sets, places)) is None:
        return None
    sets, set_starts, levels = listed
    cuts, mapper, tests, owners = _cut_sources(column[by_cut], threshold[by_cut], len(by_set))
    n_lines = _give_lines(sets, 1 + sets["n_levels"] + sets["n_tests"], 1)
    # Only thresholds that part a block's rows differently need lines of their own.
    n_lines = _give_lines(cuts, np.minimum(cuts["n_tests"], BLOCK) + _SPARE_LINES, n_lines)

    moves, leaf_values = np.zeros(len(test), _MOVE), np.zeros(len(test) + len(trees), np.int32)
    moves["test"][by_set], moves["test"][by_cut] = np.arange(len(by_set)), tests
    moves["gap_line"][by_cut] = cuts["first_line"][owners] * (test[by_cut] & MISSING_RIGHT)
    _number_leaves(trees.splits, trees.starts, moves, leaf_values)
    counts = len(by_set) + len(mapper.edges) + len(cuts), n_lines, int(sizes.max()) + 1
    return Plan(moves, leaf_values, cuts, mapper, sets, set_starts, levels, *counts)


def _set_sources(columns: Any, words: Codes, places: Any) -> tuple[Any, Any, Codes] | None:
    """For sets in order of column: their sources, and their categories from `decode_sets`."""
    n_words = int((words[places] >> 1).sum())
    if n_words > min(len(words), _MOST_WORDS):  # More than there are, if splits share them.
        return None
    starts, levels = decode_sets(words, places)
    if levels.max(initial=0) > _MOST_LEVELS:
        return None
    sources = _sources(columns, 0, 0)
    parts = np.split(levels, starts[sources["first_test"]])[1:]
    sources["n_levels"] = [int(part.max(initial=0)) + 1 for part in parts]
    return sources, starts, levels


def _cut_sources(columns: Any, thresholds: Any, first_test: int) -> tuple[Any, BinMapper, Any, Any]:
    """For cuts in order: their sources and rulers, and each one's test and source."""
    opens = _changes(columns)
    novel, owners = opens | _changes(thresholds), opens.cumsum() - 1
    sources = _sources(columns[novel], first_test, 2)
    edges = np.insert(thresholds[novel], sources["n_tests"].cumsum(), np.inf)
    tests = first_test + novel.cumsum() + 2 * owners + 1
    return sources, BinMapper.from_edges(edges, sources["n_tests"] + 1), tests, owners


def _changes(items: NDArray[Any]) -> NDArray[np.bool_]:
    return np.concatenate([[True], items[1:] != items[:-1]])[: len(items)]


def _sources(columns: NDArray[Any], first_test: int, n_extra: int) -> NDArray[Any]:
    """One for each run of the same column."""
    heads = np.flatnonzero(_changes(columns))
    sources = np.zeros(len(heads), _SOURCE)
    sources["column"], sources["n_tests"] = columns[heads], np.diff(heads, append=len(columns))
    sources["first_test"] = first_test + heads + n_extra * np.arange(len(heads))
    return sources


def _give_lines(sources: NDArray[Any], counts: NDArray[np.int64], first_line: int) -> int:
    sources["first_line"] = first_line + counts.cumsum() - counts
    return first_line + int(counts.sum())


@kernel
def _number_leaves(splits: Any, starts: Any, moves: Any, leaf_values: Any) -> None:
    for tree in range(len(starts) - 1):
        first = starts[tree, 0]
        for at in range(first, starts[tree + 1, 0]):
            split = splits[at]
            stay, move = split.left, split.right
            if split.test & IS_SET and split.test & MISSING_RIGHT:
                stay, move = move, stay
            for child, leaf in ((stay, signed(moves[at].leaf)), (move, at - first + 1)):
                if child > 0:
                    moves[at + child].leaf = leaf
                else:
                    leaf_values[first + tree + leaf] = ~child
