"""A dense table of either float type and either order as one record, so kernels compile once."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from committee.engine.runtime.arrays import Floats, Floats32
from committee.engine.runtime.jit import device_function, inline, unsigned


def read_only(array: NDArray, dtype: DTypeLike | None = None) -> NDArray:
    """A contiguous, read-only view or copy.

    Numba compiles a kernel again for each layout of an array, and for writable ones.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


_NO_FLOAT32 = read_only(np.empty(0, np.float32))
_NO_FLOAT64 = read_only(np.empty(0, np.float64))


class Matrix(NamedTuple):
    """The values are flat, in one of two arrays; the other is empty. Strides count items."""

    float32_values: Floats32
    float64_values: Floats
    row_stride: int
    column_stride: int

    @classmethod
    def of(cls, numbers: NDArray[np.floating]) -> Self:
        """View a C- or Fortran-ordered array."""
        n_rows, n_columns = numbers.shape
        if numbers.flags.f_contiguous:
            flat = read_only(numbers.ravel("F"))
            row_stride, column_stride = 1, n_rows
        else:
            flat = read_only(numbers.ravel("C"))
            row_stride, column_stride = n_columns, 1
        if flat.dtype == np.float32:
            return cls(flat, _NO_FLOAT64, row_stride, column_stride)
        return cls(_NO_FLOAT32, flat, row_stride, column_stride)

    @property
    def values(self) -> NDArray[np.floating]:
        """Whichever array holds the values."""
        return self.float32_values if len(self.float32_values) else self.float64_values


@inline
def read_column(matrix: Matrix, column: int, first_row: int, out: Floats) -> None:
    """Fill `out` with one column's values, from `first_row` on."""
    start = column * matrix.column_stride + first_row * matrix.row_stride
    _read_strided(matrix, start, matrix.row_stride, out)


@inline
def read_value(matrix: Matrix, row: int, column: int) -> float:
    """One value, as a float64."""
    offset = unsigned(row * matrix.row_stride + column * matrix.column_stride)
    if len(matrix.float32_values):
        return np.float64(matrix.float32_values[offset])
    return matrix.float64_values[offset]


@device_function
def _read_strided(matrix: Matrix, start: int, stride: int, out: Floats) -> None:
    if len(matrix.float32_values):
        _copy_strided(matrix.float32_values, start, stride, out)
    else:
        _copy_strided(matrix.float64_values, start, stride, out)


@inline
def _copy_strided(source: NDArray[np.floating], start: int, stride: int, out: Floats) -> None:
    if stride == 1:  # A known stride lets the compiler use vectors.
        for index in range(len(out)):
            out[index] = source[unsigned(start + index)]
    else:
        for index in range(len(out)):
            out[index] = source[unsigned(start + index * stride)]
