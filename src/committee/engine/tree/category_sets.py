"""Sets of category codes, packed into uint32 words.

A set is a header, `2 * length + is_list`, and then `length` words: a bitset, or, where a few
categories of very many would make that wasteful, the codes in ascending order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.engine.runtime.arrays import Codes
from committee.engine.runtime.intrinsics import count_ones, rarely, trailing_zeros
from committee.engine.runtime.jit import device_function, inline, kernel, signed, unsigned
from committee.engine.runtime.matrix import frozen
from committee.engine.runtime.simd import LANES, Vector, lane_of, look_up, truth_bits, where
from committee.engine.runtime.simd_math import to_integers

_SHORT_BITSET = 8  # words; never worth a search


def room_for_set(n_levels: int) -> int:
    """The most words that a set of so many levels can take."""
    return n_levels // 32 + 2


@device_function
def write_set(sets: NDArray[np.uint32], start: int, codes: NDArray[np.uint32]) -> int:
    """Store ascending `codes` at `start`, and return where the set ends."""
    n_words = codes[-1] // 32 + 1 if len(codes) else 0
    is_list = n_words > max(len(codes), _SHORT_BITSET)
    length = len(codes) if is_list else n_words
    sets[start] = 2 * length + is_list
    words = sets[start + 1 :]
    for index in range(length):
        words[index] = codes[index] if is_list else 0
    if not is_list:
        for code in codes:
            words[code >> 5] |= 1 << (code & 31)
    return start + 1 + length


@kernel
def store_set(sets: NDArray[np.uint32], codes: NDArray[np.uint32]) -> int:
    """`write_set` at the start of `sets`, for Python to call."""
    return write_set(sets, 0, codes)


@inline
def contains(sets: NDArray[np.uint32], start: int, value: float) -> bool:
    """Whether the set at `start` holds a code. It holds no NaN."""
    length = signed(sets[unsigned(start)] >> 1)
    code = signed(value if value < 2.0**37 else 2.0**37) & (1 << 38) - 1
    if sets[unsigned(start)] & 1:
        while length > 1:
            half = length >> 1
            start += half * (sets[start + 1 + half] <= code)
            length -= half
        return length > 0 and sets[start + 1] == code
    inside = code >> 5 < length
    return inside & (sets[unsigned(start + min(1 + (code >> 5), length))] >> (code & 31) & 1 != 0)


@inline
def contained(sets: Codes, start: int, values: Vector) -> int:
    """As `contains`, with a bit for each of eight values."""
    length, marks = signed(sets[unsigned(start)] >> 1), 0
    if rarely(sets[unsigned(start)] & 1 != 0):
        for lane in range(LANES):
            marks |= contains(sets, start, lane_of(values, lane)) << lane
        return marks
    inside = (values >= 0.0) & (values < 32.0 * length)
    codes = to_integers(where(inside, values, 0.0))
    words = look_up(sets, where(inside, start + 1 + (codes >> 5), start))
    return truth_bits(inside & (words >> (codes & 31) & 1 != 0))


@inline
def fits(sets: NDArray[np.uint32], start: float) -> bool:
    """Whether a set said to begin at `start` lies within `sets`."""
    return 0 <= start < len(sets) and int(start) + (sets[int(start)] >> 1) < len(sets)


def read_set(sets: NDArray[np.uint32], start: int) -> NDArray[np.int64]:
    """The codes in the set at `start`, ascending."""
    return list_sets(sets, np.array([start]))[1].astype(np.int64)


def list_sets(sets: Codes, places: NDArray[np.int64]) -> tuple[NDArray[np.int64], Codes]:
    """Where each of the sets at `places` starts among their codes, and those end to end."""
    starts, sets = np.zeros(len(places) + 1, np.int64), frozen(sets)
    _list_sets(sets, places, starts, np.empty(0, np.uint32))
    codes = np.empty(starts[-1], np.uint32)
    _list_sets(sets, places, starts, codes)
    return starts, codes


@kernel
def _list_sets(sets: Codes, places: Any, starts: Any, codes: Codes) -> None:
    """Without room for codes, only count them."""
    count = 0
    for number, place in enumerate(places):
        for index in range(signed(sets[place] >> 1)):
            word, is_list = signed(sets[place + 1 + index]), sets[place] & 1
            for _ in range(1 if is_list else count_ones(word)):
                if len(codes):
                    codes[count] = word if is_list else 32 * index + trailing_zeros(word)
                count, word = count + 1, word & word - 1
        starts[number + 1] = count
