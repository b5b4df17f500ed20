"""Sets of category codes, packed into uint32 words.

A set is a header, `2 * length + is_list`, and then `length` words. These are a bitset or, where a
few categories of very many would make that wasteful, a list of the codes in ascending order.
"""

import numpy as np

from committee.engine.runtime.arrays import Codes, Integers
from committee.engine.runtime.intrinsics import popcount, trailing_zeros, unlikely
from committee.engine.runtime.jit import device_function, inline, kernel, signed, unsigned
from committee.engine.runtime.matrix import read_only
from committee.engine.runtime.simd import extract_lane, gather_at, to_bitmask, where
from committee.engine.runtime.simd_math import to_integers
from committee.engine.runtime.vector_type import LANES, Vector

# A code's bit is number `code & _BIT_MASK` of word `code >> _WORD_SHIFT`.
_WORD_BITS = 32
_WORD_SHIFT = 5
_BIT_MASK = _WORD_BITS - 1

_SHORT_BITSET_WORDS = 8  # A bitset up to this length is never replaced by a list.
_BEYOND_ANY_CODE = 2.0**37  # Even the longest bitset, of 2 ** 31 words, ends before it.
_CODE_MASK = (1 << 38) - 1  # It makes a negative code positive and larger than any in a set.


def max_set_words(n_categories: int) -> int:
    """The most words that a set from so many categories can take, with its header."""
    return n_categories // _WORD_BITS + 2


@device_function
def write_set(sets: Codes, start: int, codes: Codes) -> int:
    """Store the set of ascending `codes` at `start`, and return where it ends."""
    bitset_length = codes[-1] // _WORD_BITS + 1 if len(codes) else 0
    is_list = bitset_length > max(len(codes), _SHORT_BITSET_WORDS)
    length = len(codes) if is_list else bitset_length
    sets[start] = 2 * length + is_list
    words = sets[start + 1 :]
    for index in range(length):
        words[index] = codes[index] if is_list else 0
    if not is_list:
        for code in codes:
            words[code >> _WORD_SHIFT] |= 1 << (code & _BIT_MASK)
    return start + 1 + length


@kernel
def store_set(sets: Codes, codes: Codes) -> int:
    """`write_set` at the start of `sets`, for Python to call."""
    return write_set(sets, 0, codes)


@inline
def _read_header(sets: Codes, start: int) -> tuple[int, bool]:
    """The length of the set at `start`, and whether it is a list."""
    header = sets[unsigned(start)]
    return signed(header >> 1), header & 1 != 0


@inline
def contains(sets: Codes, start: int, value: float) -> bool:
    """Whether the set at `start` holds a code. No set holds NaN."""
    length, is_list = _read_header(sets, start)
    code = signed(value if value < _BEYOND_ANY_CODE else _BEYOND_ANY_CODE) & _CODE_MASK
    if is_list:
        while length > 1:  # This is a binary search without branches.
            half = length >> 1
            start += half * (sets[start + 1 + half] <= code)
            length -= half
        return length > 0 and sets[start + 1] == code
    # A code beyond the bitset reads its last word, so that no branch is needed.
    word_index = code >> _WORD_SHIFT
    word = sets[unsigned(start + min(1 + word_index, length))]
    return (word_index < length) & ((word >> (code & _BIT_MASK)) & 1 != 0)


@inline
def contains_lanes(sets: Codes, start: int, values: Vector) -> int:
    """As `contains` for eight values. It returns a bitmask."""
    length, is_list = _read_header(sets, start)
    if unlikely(is_list):
        mask = 0
        for lane in range(LANES):
            mask |= contains(sets, start, extract_lane(values, lane)) << lane
        return mask
    in_range = (values >= 0.0) & (values < float(_WORD_BITS) * length)
    codes = to_integers(where(in_range, values, 0.0))
    words = gather_at(sets, where(in_range, start + 1 + (codes >> _WORD_SHIFT), start))
    return to_bitmask(in_range & ((words >> (codes & _BIT_MASK)) & 1 != 0))


@inline
def is_in_bounds(sets: Codes, start: float) -> bool:
    """Whether a set that is said to begin at `start` lies within `sets`."""
    if not 0 <= start < len(sets):
        return False
    length, _ = _read_header(sets, int(start))
    return int(start) + length < len(sets)


def read_set(sets: Codes, start: int) -> Integers:
    """The codes in the set at `start`, ascending."""
    _, codes = decode_sets(sets, np.array([start]))
    return codes.astype(np.int64)


def decode_sets(sets: Codes, starts: Integers) -> tuple[Integers, Codes]:
    """The codes of the sets at `starts`: set `i` has `codes[offsets[i] : offsets[i + 1]]`."""
    sets = read_only(sets)
    offsets = np.zeros(len(starts) + 1, np.int64)
    _decode_sets(sets, starts, offsets, np.empty(0, np.uint32))
    codes = np.empty(offsets[-1], np.uint32)
    _decode_sets(sets, starts, offsets, codes)
    return offsets, codes


@kernel
def _decode_sets(sets: Codes, starts: Integers, offsets: Integers, codes: Codes) -> None:
    """Fill `offsets`, and also `codes` unless that is empty."""
    count = 0
    for number, start in enumerate(starts):
        length, is_list = _read_header(sets, start)
        for index in range(length):
            word = signed(sets[start + 1 + index])
            for _ in range(1 if is_list else popcount(word)):
                if len(codes):
                    codes[count] = word if is_list else _WORD_BITS * index + trailing_zeros(word)
                count += 1
                word &= word - 1  # This clears the lowest bit.
        offsets[number + 1] = count
