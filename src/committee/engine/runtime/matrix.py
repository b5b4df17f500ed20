"""A dense table of any float type and order, as one record, so that kernels compile once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.jit import device_function, inline, unsigned


def frozen(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """A contiguous, read-only view or copy. Numba compiles apart for other kinds of array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


_NO_SINGLES, _NO_DOUBLES = frozen(np.empty(0, np.float32)), frozen(np.empty(0))


class Matrix(NamedTuple):
    singles: NDArray[np.float32]  # One of these two is empty.
    doubles: NDArray[np.float64]
    row_stride: int
    column_stride: int

    @classmethod
    def of(cls, numbers: NDArray[np.floating]) -> "Matrix":
        """View a C- or Fortran-ordered array."""
        n_rows, n_columns = numbers.shape
        by_row = not numbers.flags.f_contiguous
        flat = frozen(numbers.ravel("C" if by_row else "F"))
        parts = (flat, _NO_DOUBLES) if flat.itemsize == 4 else (_NO_SINGLES, flat)
        return cls(*parts, *((n_columns, 1) if by_row else (1, n_rows)))

    @property
    def cells(self) -> NDArray[np.floating]:
        return self.singles if len(self.singles) else self.doubles


@inline
def _copy(source: Any, first: int, stride: int, out: NDArray[np.float64]) -> None:
    if stride == 1:  # A known stride lets the compiler use vectors.
        for index in range(len(out)):
            out[index] = source[unsigned(first + index)]
    else:
        for index in range(len(out)):
            out[index] = source[unsigned(first + index * stride)]


@device_function
def _read_line(matrix: Matrix, first: int, stride: int, out: NDArray[np.float64]) -> None:
    """Fill `out` with the items `stride` apart from flat position `first` on."""
    if len(matrix.singles):
        _copy(matrix.singles, first, stride, out)
    else:
        _copy(matrix.doubles, first, stride, out)


@inline
def read_column(matrix: Matrix, column: int, first_row: int, out: NDArray[np.float64]) -> None:
    first = column * matrix.column_stride + first_row * matrix.row_stride
    _read_line(matrix, first, matrix.row_stride, out)


@inline
def read_cell(matrix: Matrix, row: int, column: int) -> float:
    place = unsigned(row * matrix.row_stride + column * matrix.column_stride)
    return np.float64(matrix.singles[place]) if len(matrix.singles) else matrix.doubles[place]
