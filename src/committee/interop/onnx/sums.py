"""Sums of a row's values, added in NumPy's order so that they round as they do in Python.

A sum that is off in its last bit can part two classes whose probabilities tie in Python.
"""

from committee.interop.onnx.graph import Tensor, add_all

# NumPy adds a block of values into so many running totals, and halves any longer block.
_N_TOTALS = 8
_MAX_BLOCK_SIZE = 128


def row_sums(values: Tensor, n_columns: int) -> Tensor:
    """One column with the sum of each row."""
    return _pairwise_sum(values, range(n_columns))


def _pairwise_sum(values: Tensor, columns: range) -> Tensor:
    if len(columns) < _N_TOTALS:
        return add_all(values.take([column]) for column in columns)
    if len(columns) > _MAX_BLOCK_SIZE:
        half = len(columns) // 2 // _N_TOTALS * _N_TOTALS
        return _pairwise_sum(values, columns[:half]) + _pairwise_sum(values, columns[half:])
    end = len(columns) // _N_TOTALS * _N_TOTALS
    starts = range(0, end, _N_TOTALS)
    totals = add_all(values.take(columns[start : start + _N_TOTALS]) for start in starts)
    width = _N_TOTALS
    while width > 1:
        totals = totals.take(range(0, width, 2)) + totals.take(range(1, width, 2))
        width //= 2
    return add_all([totals, *(values.take([column]) for column in columns[end:])])
