"""Put a block of rows to every test of a plan, as lines of bits.

Row `r` has a bit in lane `r % 8`. Which bit is chosen so that leaf numbers can be put together
from lines by shifts alone, in 16-bit fields, with each 32 rows side by side.
"""

from typing import Any, NamedTuple

import numpy as np

from committee.engine.binning.mapper import transform
from committee.engine.histogram.build import clear
from committee.engine.predict.bitvector_plan import BLOCK, FEW_CUTS, Plan
from committee.engine.runtime.arrays import Codes, Floats, Integers
from committee.engine.runtime.intrinsics import load_item
from committee.engine.runtime.jit import as_int32, device_function, inline, signed, unsigned
from committee.engine.runtime.matrix import Matrix, read_column
from committee.engine.runtime.simd import LANES, broadcast, load, store, where

# For each eight rows.
_BITS = np.int64(1) << np.array(
    [16 * (group & 3) + (group >> 2) for group in range(BLOCK // LANES)]
)


class Answers(NamedTuple):
    lines: Integers
    line_of: Codes  # each test's
    numbers: Floats  # one column's, for the block
    codes: Codes


@inline
def field_of(row: int) -> int:
    """A row's place among 16-bit leaf numbers."""
    return (row & -32) + 4 * (row & 7) + (row >> 3 & 3)


@device_function
def answer_tests(plan: Plan, matrix: Matrix, first_row: int, n_rows: int, answers: Answers) -> None:
    numbers = answers.numbers[:n_rows]
    clear(answers.lines, 0, LANES)
    for source in plan.sets:
        read_column(matrix, source.column, first_row, numbers)
        _answer_sets(plan, source, n_rows, answers)
    for number, source in enumerate(plan.cuts):
        read_column(matrix, source.column, first_row, numbers)
        if source.n_tests <= FEW_CUTS:
            first_edge = plan.mapper.columns[number].first_edge
            _compare(plan.mapper.edges[first_edge:][: source.n_tests], source, n_rows, answers)
        else:
            transform(plan.mapper, number, numbers, answers.codes)
            _answer_by_rank(source, n_rows, answers)


@inline
def _mark_rows(row_lines: Codes, lines: Integers) -> None:
    for row in range(len(row_lines)):
        lines[unsigned(row_lines[row] * LANES + (row & 7))] |= load_item(_BITS, row >> 3)


@inline
def _answer_sets(plan: Plan, source: Any, n_rows: int, answers: Answers) -> None:
    """Mark each category's rows, and unite those of each set."""
    lines, numbers, codes = answers.lines, answers.numbers, answers.codes
    first, n_levels = source.first_line, source.n_levels
    clear(lines, first * LANES, (first + 1 + n_levels) * LANES)
    for row in range(n_rows):
        codes[row] = first + 1 + as_int32(numbers[row] if 0 <= numbers[row] < n_levels else -1.0)
    _mark_rows(codes[:n_rows], lines)
    for index in range(source.n_tests):
        test, line, rows = source.first_test + index, first + 1 + n_levels + index, broadcast(0)
        for level in plan.levels[plan.set_starts[test] : plan.set_starts[test + 1]]:
            rows |= load(lines, (first + 1 + level) * LANES)
        store(lines, line * LANES, rows)
        answers.line_of[test] = line


@inline
def _compare(thresholds: Floats, source: Any, n_rows: int, answers: Answers) -> None:
    """Compare every row with four thresholds at a time."""
    lines, numbers, last, gaps = answers.lines, answers.numbers, len(thresholds) - 1, broadcast(0)
    for row in range(0, n_rows, LANES):
        gaps |= where(load(numbers, row) == load(numbers, row), 0, load_item(_BITS, row >> 3))
    store(lines, source.first_line * LANES, gaps)
    for index in range(0, len(thresholds), 4):
        cut_0, cut_1 = thresholds[index], thresholds[min(index + 1, last)]
        cut_2, cut_3 = thresholds[min(index + 2, last)], thresholds[min(index + 3, last)]
        rows_0 = rows_1 = rows_2 = rows_3 = broadcast(0)
        for row in range(0, n_rows, LANES):
            own, bit = load(numbers, row), load_item(_BITS, row >> 3)
            rows_0 = where(own > cut_0, rows_0 | bit, rows_0)
            rows_1 = where(own > cut_1, rows_1 | bit, rows_1)
            rows_2 = where(own > cut_2, rows_2 | bit, rows_2)
            rows_3 = where(own > cut_3, rows_3 | bit, rows_3)
        for offset, rows in enumerate((rows_0, rows_1, rows_2, rows_3)):
            store(lines, (source.first_line + 1 + index + offset) * LANES, rows)
    line_of = answers.line_of[source.first_test + 2 :]
    for index in range(len(thresholds)):
        line_of[index] = source.first_line + 1 + index


@inline
def _answer_by_rank(source: Any, n_rows: int, answers: Answers) -> None:
    """Give each code that occurs a line, which holds the rows with that code or a higher one."""
    lines, codes, first = answers.lines, answers.codes[:n_rows], source.first_line
    line_of = answers.line_of[source.first_test :][: source.n_tests + 2]
    for code in range(len(line_of)):
        line_of[code] = 0
    line_of[0] = 1
    for code in codes:
        line_of[code] = 1
    last = first
    for code in range(len(line_of)):
        line_of[code], last = last, last + signed(line_of[code])
    clear(lines, first * LANES, (last + 1) * LANES)
    for row in range(n_rows):
        codes[row] = line_of[codes[row]]
    _mark_rows(codes, lines)
    rows = broadcast(0)
    for line in range(last - 1, first, -1):
        rows |= load(lines, line * LANES)
        store(lines, line * LANES, rows)
