"""Conversions, exp and log on vectors. Numba's own take one number at a time."""

import math

from committee.engine.runtime.jit import inline
from committee.engine.runtime.simd import broadcast, from_bits, maximum, minimum, to_bits
from committee.engine.runtime.vector_type import Vector

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_ONE_BITS = 0x3FF0000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD

# Adding this float pushes a number's integer part into the low bits, on any processor.
_SHIFTER = 1.5 * 2.0**_MANTISSA_BITS
_SHIFTER_BITS = 0x4338000000000000

# log(2) is split in two, so that integer multiples of the high part are exact.
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10

# These are Taylor coefficients, from the highest power down.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(17, 0, -2))

_MAX_EXP_ARGUMENT = 700.0
_MIN_LOG_ARGUMENT = 1e-300
_TIE_STEP = 1 << 20  # Dropping 20 bits of the mantissa leaves about ten digits.


@inline
def to_floats(integers: Vector) -> Vector:
    """Convert integers to floats. It is exact for magnitudes below 2 ** 51."""
    return from_bits(integers + _SHIFTER_BITS) - _SHIFTER


@inline
def to_integers(floats: Vector) -> Vector:
    """Round floats to the nearest integers, for magnitudes below 2 ** 51."""
    return to_bits(floats + _SHIFTER) - _SHIFTER_BITS


@inline
def exp(x: Vector) -> Vector:
    """e ** x to 14 digits, with x clipped to [-700, 700] so that nothing overflows."""
    x = minimum(maximum(x, -_MAX_EXP_ARGUMENT), _MAX_EXP_ARGUMENT)
    # With x = exponent * log(2) + remainder, the result is 2 ** exponent * exp(remainder).
    exponent = to_integers(x * (1 / math.log(2)))
    remainder = x - to_floats(exponent) * _LN2_HIGH - to_floats(exponent) * _LN2_LOW
    series = broadcast(0.0)
    for coefficient in _EXP_SERIES:
        series = series * remainder + coefficient
    return from_bits(to_bits(series) + (exponent << _MANTISSA_BITS))


@inline
def log(x: Vector) -> Vector:
    """The natural logarithm to 15 digits, with x at least 1e-300 so that 0 * log(0) is 0."""
    bits = to_bits(maximum(x, _MIN_LOG_ARGUMENT))
    # Here x = 2 ** exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
    exponent = ((bits + (_ONE_BITS - _SQRT_HALF_BITS)) >> _MANTISSA_BITS) - _EXPONENT_BIAS
    mantissa = from_bits(bits - (exponent << _MANTISSA_BITS))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)  # log(mantissa) is 2 * atanh(ratio).
    square = ratio * ratio
    series = broadcast(0.0)
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    return to_floats(exponent) * math.log(2) + ratio * series


@inline
def round_for_ties(scores: Vector) -> Vector:
    """Round to about ten digits, so that rounding errors cannot break a true tie."""
    return from_bits((to_bits(scores) + _TIE_STEP // 2) & -_TIE_STEP)
