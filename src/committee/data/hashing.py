"""Hash a table's rows by their values, alike in every process, machine and container."""

from contextlib import suppress
from pickle import PicklingError

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from committee.data.columns import Level, columns_at
from committee.data.encoders.category import CategoryEncoder
from committee.data.encoders.spelling import spelling_key
from committee.data.encoding import encode
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.types import ColumnLike, Container, NumericMatrix, SparseMatrix
from committee.engine.runtime.arrays import Floats

Hashes = NDArray[np.uint64]

_VALUES_PER_BLOCK = 2**15  # A block of this size stays in the processor's cache.
_MULTIPLIERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))  # From SplitMix64.
_MISSING_BITS = np.uint64(0x7FF8 << 48)  # Processors differ in the bits that they give a NaN.
_BITS_TO_DROP = np.uint64(11)  # A float64 holds the other 53 bits of a hash exactly.


def comparable_numbers(table: Table) -> tuple[Schema, NumericMatrix]:
    """Numbers that are equal where the table's values are, even if our models cannot read it."""
    if table.schema.encoded:
        return table.schema, _with_texts_hashed(table)
    source = table.source
    if sparse.issparse(source):  # It holds only numbers, so a second schema would add nothing.
        return table.schema, table.main_numbers
    if table.schema.n_columns:
        # A schema without encoders may be a mere layout, which says nothing of the values.
        with suppress(TypeError, ValueError):
            schema = Schema.of(source)
            return schema, _with_texts_hashed(table.with_schema(schema))
    numbers = _numbers_for_objects(source)
    return Schema.layout_of(numbers), numbers


def _with_texts_hashed(table: Table) -> NumericMatrix:
    """The main features, with a hash of each free text in place of its length."""
    positions = table.schema.positions_of("text")
    if not positions:
        return table.main_numbers
    numbers = table.main_numbers.copy(order="K")
    for position in positions:
        documents = table.documents(position)
        hashed = (documents.corpus.hashes >> _BITS_TO_DROP).astype(np.float64)
        numbers[:, position] = np.append(hashed, np.nan)[documents.codes]
    return numbers


def hash_rows(schema: Schema, numbers: NumericMatrix) -> Hashes:
    """The sum over the columns of each value's hash times the column's key.

    Zero hashes to zero, so a sparse matrix gives what the dense one does.
    """
    n_rows, n_columns = numbers.shape
    keys = _mix(np.arange(1, n_columns + 1, dtype=np.uint64)) | np.uint64(1)
    if sparse.issparse(numbers):
        return _hash_sparse_rows(numbers, keys)
    hashes = np.zeros(n_rows, np.uint64)
    for position, encoder in schema.categorical.items():
        # Codes depend on the other rows, so categories are hashed by value.
        by_code = _hash_numbers(np.append(_numbers_for_levels(encoder), np.nan))
        codes = np.nan_to_num(numbers[:, position], nan=-1).astype(np.intp)
        hashes += by_code[codes] * keys[position]
    columns = np.delete(np.arange(n_columns), list(schema.codes)) if schema.codes else slice(None)
    keys = keys[columns]
    block_size = max(_VALUES_PER_BLOCK // n_columns, 1)
    for start in range(0, n_rows, block_size):
        block = slice(start, start + block_size)
        hashes[block] += _hash_numbers(numbers[block, columns]) @ keys
    return hashes


def _hash_sparse_rows(numbers: SparseMatrix, keys: Hashes) -> Hashes:
    terms = numbers.__class__(
        (_hash_numbers(numbers.data), numbers.indices, numbers.indptr), shape=numbers.shape
    )
    return terms @ keys


def _hash_numbers(values: NDArray[np.floating]) -> Hashes:
    floats = np.add(values, 0.0, dtype=np.float64)  # Adding zero turns -0.0 into 0.0.
    bits = floats.view(np.uint64)
    bits[np.isnan(floats)] = _MISSING_BITS
    return _mix(bits)


def _mix(bits: Hashes) -> Hashes:
    """Spread each number's bits over its whole width, in place."""
    for multiplier in _MULTIPLIERS:
        bits ^= bits >> np.uint64(32)
        bits *= multiplier
    bits ^= bits >> np.uint64(32)
    return bits


def _numbers_for_levels(encoder: CategoryEncoder) -> Floats:
    """A number stands for itself, unless a float would round it."""
    texts = map(str, encoder.levels)
    numbers = _numbers_for_texts(list(texts if encoder.is_exact else map(spelling_key, texts)))
    for code, level in enumerate(encoder.levels):
        if isinstance(level, int | float) and float(level) == level:
            numbers[code] = level
    return numbers


def _numbers_for_texts(texts: list[str]) -> Floats:
    encoded = np.array([text.encode(errors="surrogatepass") for text in texts], object)
    return (pd.util.hash_array(encoded, categorize=False) >> _BITS_TO_DROP).astype(np.float64)


def _numbers_for_objects(X: Container) -> NumericMatrix:
    """A matrix that stands for documents, images or columns of arbitrary objects."""
    if isinstance(X, sparse.sparray | sparse.spmatrix):
        return sparse.hstack([X.real, X.imag], format="csr", dtype=np.float64)
    if isinstance(X, np.ndarray):
        X = X.reshape(len(X), -1)
        if X.dtype.kind in "biuf":
            return encode(Schema.layout_of(X), X)
    return np.column_stack([_numbers_for_column(each) for each in columns_at(X, range(X.shape[1]))])


def _numbers_for_column(column: ColumnLike) -> Floats:
    values = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
    return _numbers_for_texts([_as_text(value) for value in values])


def _as_text(value: object) -> str:
    if value is None or isinstance(value, Level):
        return str(value)
    try:
        return joblib.hash(value)  # Unlike `repr`, it reads all of an array, and no address.
    except (PicklingError, TypeError, AttributeError):
        return repr(value)
