"""Counter-based random numbers for kernels.

Each number is a pure function of a key and a counter. There is no state, so the order in which
threads draw does not matter.
"""

from committee.engine.runtime.jit import inline, signed, unsigned
from committee.engine.runtime.simd_math import to_floats
from committee.engine.runtime.vector_type import Vector

# The constants of SplitMix64. The first is the golden ratio's bits, as a signed integer.
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15 - (1 << 64)
_FIRST_MULTIPLIER = 0xBF58476D1CE4E5B9
_SECOND_MULTIPLIER = 0x94D049BB133111EB

_LOW_53_BITS = (1 << 53) - 1
_LOW_32_BITS = (1 << 32) - 1


@inline
def mix_key(key: int, counter: int) -> int:
    """64 random bits by SplitMix64, which can also serve as a new key."""
    bits = unsigned(key) + unsigned(counter + 1) * unsigned(_GOLDEN_GAMMA)
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(_FIRST_MULTIPLIER)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(_SECOND_MULTIPLIER)
    return signed(bits ^ (bits >> unsigned(31)))


@inline
def uniform(key: int, counter: int) -> float:
    """A number in [0, 1)."""
    return (mix_key(key, counter) & _LOW_53_BITS) * 2.0**-53


@inline
def random_below(limit: int, key: int, counter: int) -> int:
    """An integer in [0, limit), for a limit up to 2 ** 31."""
    return ((mix_key(key, counter) & _LOW_32_BITS) * limit) >> 32


@inline
def uniform_lanes(key: int, counters: Vector) -> Vector:
    """A number in [0, 1) for each lane. The hash is weaker, so the key must come from `mix_key`."""
    bits = (counters + 1) * _GOLDEN_GAMMA + key
    bits = (bits ^ (bits >> 32)) * _GOLDEN_GAMMA
    bits = (bits ^ (bits >> 29)) * _GOLDEN_GAMMA
    return to_floats(bits >> 14) * 2.0**-50
