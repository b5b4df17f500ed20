"""Scoring many rows by replaying every split on all of them, a bit a row.

A split takes a few vector instructions for a block of 512 rows, however few of them reach it.
That beats walking unless a tree has many thousands of splits.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.predict.bitmasks import Answers, answer_tests, field_of
from committee.engine.predict.bitvector_plan import BLOCK, Plan
from committee.engine.predict.traversal import add_leaves
from committee.engine.runtime.arrays import Floats, Integers
from committee.engine.runtime.intrinsics import load_item
from committee.engine.runtime.jit import aligned, inline, kernel
from committee.engine.runtime.matrix import Matrix
from committee.engine.runtime.simd import LANES, broadcast, gather, load, store

_FIELD_BITS = 16
_EACH_FIELD = 0x0001000100010001


class Room(NamedTuple):
    leaves: Integers  # a line for each
    digits: Integers  # for each binary digit of a leaf's number, the rows in which it is 1
    numbers: NDArray[np.uint16]  # each row's leaf, by field
    places: Integers  # each row's row in the tree's values
    weighted: Floats  # each leaf's value
    sums: Floats  # outputs by fields, if trees are small and narrow


def make_room(plan: Plan, width: int, n_outputs: int) -> tuple[Answers, Room]:
    """Made in one piece: for a few rows, allocating takes longer than scoring."""
    by_output = width <= 2 and plan.most_leaves <= BLOCK
    sizes = plan.n_lines * LANES, (plan.most_leaves + 1) * LANES, _FIELD_BITS * LANES, BLOCK // 4
    ends = [0, *accumulate([*sizes, BLOCK, (2 + n_outputs * by_output) * BLOCK])]
    memory = aligned(ends[-1], np.int64, np.empty)
    lines, leaves, digits, numbers, places, floats = (memory[a:b] for a, b in pairwise(ends))
    floats = floats.view(np.float64).reshape(-1, BLOCK)
    floats[0] = 0
    codes = np.empty(plan.n_tests + BLOCK, np.uint32)
    answers = Answers(lines, codes[BLOCK:], floats[0], codes[:BLOCK])
    return answers, Room(leaves, digits, numbers.view(np.uint16), places, floats[1], floats[2:])


@kernel
def replay(
    plan: Plan,
    starts: Any,
    values: Floats,
    weights: Floats,
    first_columns: Any,
    matrix: Matrix,
    start: int,
    stop: int,
    total: Floats,
    answers: Answers,
    room: Room,
) -> None:
    """Add the trees' weighted values to `total`."""
    for first in range(start, stop, BLOCK):
        n_rows, block = min(BLOCK, stop - first), total[first:]
        answer_tests(plan, matrix, first, n_rows, answers)
        for output in range(len(room.sums)):
            for row in range((n_rows + 31) & -32):
                room.sums[output, field_of(row)] = block[min(row, n_rows - 1), output]
        for tree in range(len(starts) - 1):
            moves = plan.moves[starts[tree, 0] : starts[tree + 1, 0]]
            _make_moves(moves, answers, room.leaves)
            _number_rows(len(moves) + 1, n_rows, room)
            leaf_values = plan.leaf_values[starts[tree, 0] + tree :][: len(moves) + 1]
            own, column = values[starts[tree, 1] :], first_columns[tree]
            if len(room.sums):
                _add_by_output(own, leaf_values, weights[tree], n_rows, room, room.sums[column:])
            else:
                for row in range(n_rows):
                    room.places[row] = load_item(
                        leaf_values, load_item(room.numbers, field_of(row))
                    )
                add_leaves(own, room.places[:n_rows], weights[tree], block, column)
        for output in range(len(room.sums)):
            for row in range(n_rows):
                block[row, output] = room.sums[output, field_of(row)]


@inline
def _make_moves(moves: Any, answers: Answers, leaves: Integers) -> None:
    store(leaves, 0, broadcast(-1))
    for number in range(len(moves)):
        move = moves[number]
        passing = load(answers.lines, answers.line_of[move.test] * LANES)
        passing |= load(answers.lines, move.gap_line * LANES)
        place = move.leaf * LANES
        rows = load(leaves, place)
        store(leaves, (number + 1) * LANES, rows & passing)
        store(leaves, place, rows ^ rows & passing)


@inline
def _number_rows(n_leaves: int, n_rows: int, room: Room) -> None:
    """Turn each leaf's rows into each row's leaf. Uniting leaves in twos drops the lowest digit."""
    leaves, n_digits = room.leaves, 0
    while n_leaves > 1:
        store(leaves, n_leaves * LANES, broadcast(0))
        n_leaves, odd = (n_leaves + 1) >> 1, broadcast(0)
        for place in range(0, n_leaves * LANES, LANES):
            second = load(leaves, 2 * place + LANES)
            store(leaves, place, load(leaves, 2 * place) | second)
            odd |= second
        store(room.digits, n_digits * LANES, odd)
        n_digits += 1
    for shift in range((n_rows + 31) >> 5):
        numbers = broadcast(0)
        for digit in range(n_digits):
            numbers |= (load(room.digits, digit * LANES) >> shift & _EACH_FIELD) << digit
        store(room.numbers.view(np.int64), shift * LANES, numbers)


@inline
def _add_by_output(
    values: Floats, leaf_values: Any, weight: float, n_rows: int, room: Room, sums: Floats
) -> None:
    for output in range(values.shape[1]):
        for leaf in range(len(leaf_values)):
            room.weighted[leaf] = weight * load_item(
                values, leaf_values[leaf] * values.shape[1] + output
            )
        line = sums[output]
        for field in range(0, (n_rows + 31) & -32, LANES):
            store(line, field, load(line, field) + gather(room.weighted, room.numbers, field))
