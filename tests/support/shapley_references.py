"""Shapley values by their definition, and trees walked in plain Python."""

from itertools import combinations
from math import comb

import numpy as np

from committee.engine.tree.category_sets import read_set
from committee.engine.tree.splits import FLAG_BITS, IS_SET, MISSING_RIGHT


def brute_force(coalition_value, n_players):
    """Each player's Shapley value, where `coalition_value` takes a set of players."""
    sets = [frozenset(s) for n in range(n_players + 1) for s in combinations(range(n_players), n)]
    known = {each: np.asarray(coalition_value(each), float) for each in sets}
    return np.array(
        [
            sum(
                (known[each | {player}] - known[each]) / n_players / comb(n_players - 1, len(each))
                for each in sets
                if player not in each
            )
            for player in range(n_players)
        ]
    )


def expected_by_cover(tree, row, known, at=0):
    """A tree's value when the columns not `known` send the row both ways."""
    if not len(tree.splits):
        return tree.values[0]
    threshold, left, right, test, left_share = tree.splits[at].tolist()
    value, missing_right = row[test >> FLAG_BITS], bool(test & MISSING_RIGHT)
    if test >> FLAG_BITS in known and test & IS_SET:
        left_share = missing_right == (value in read_set(tree.sets, int(threshold)))
    elif test >> FLAG_BITS in known:
        left_share = not (missing_right if np.isnan(value) else value > threshold)
    return sum(
        share * (tree.values[~to] if to < 0 else expected_by_cover(tree, row, known, at + to))
        for share, to in [(left_share, left), (1 - left_share, right)]
        if share
    )
