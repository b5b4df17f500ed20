"""Conversions, exp and log on vectors. Numba's own take one number at a time."""

import math

from committee.engine.runtime.jit import inline
from committee.engine.runtime.simd import Vector, bits_of, from_bits, larger, smaller, spread

# Adding this float pushes a number's integer part into the low bits, on any processor.
_SHIFTER, _SHIFTER_BITS = 1.5 * 2.0**52, 0x4338000000000000
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # Multiples of it are exact.
_LN2_LOW = 1.9082149292705877e-10
_SQRT_HALF_BITS, _ONE_BITS = 0x3FE6A09E667F3BCD, 0x3FF0000000000000
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(17, 0, -2))
TINY = 1e-300


@inline
def to_floats(integers: Vector) -> Vector:
    """Exact below 2 ** 51 in size."""
    return from_bits(integers + _SHIFTER_BITS) - _SHIFTER


@inline
def to_integers(floats: Vector) -> Vector:
    """Round to nearest, below 2 ** 51 in size."""
    return bits_of(floats + _SHIFTER) - _SHIFTER_BITS


@inline
def exp(x: Vector) -> Vector:
    """e ** x to 14 digits, with x held within 700 of zero so that nothing overflows."""
    x = smaller(larger(x, -700.0), 700.0)
    twos = to_integers(x * (1 / math.log(2)))
    rest = x - to_floats(twos) * _LN2_HIGH - to_floats(twos) * _LN2_LOW
    series = spread(0.0)
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return from_bits(bits_of(series) + (twos << 52))


@inline
def log(x: Vector) -> Vector:
    """The natural logarithm to 15 digits, with x raised to TINY so that 0 * log(0) is 0."""
    bits = bits_of(larger(x, TINY))
    twos = ((bits + (_ONE_BITS - _SQRT_HALF_BITS)) >> 52) - 1023
    near_one = from_bits(bits - (twos << 52))
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square, series = ratio * ratio, spread(0.0)
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    return to_floats(twos) * math.log(2) + ratio * series


@inline
def blur(scores: Vector) -> Vector:
    """Round to ten digits, so that rounding noise cannot break a true tie."""
    return from_bits((bits_of(scores) + (1 << 19)) & -(1 << 20))
