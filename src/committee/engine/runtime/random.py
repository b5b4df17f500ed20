"""Random numbers in kernels, as a pure function of a key, so that no thread's order matters."""

from committee.engine.runtime.jit import inline, signed, unsigned
from committee.engine.runtime.simd import Vector
from committee.engine.runtime.simd_math import to_floats

_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)


@inline
def mix(key: int, more: int) -> int:
    """A new key from two; the SplitMix64 finaliser."""
    bits = unsigned(key) + unsigned(more + 1) * unsigned(_GOLDEN)
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return signed(bits ^ (bits >> unsigned(31)))


@inline
def uniform(key: int, more: int) -> float:
    """A number in [0, 1)."""
    return (mix(key, more) & (1 << 53) - 1) * 2.0**-53


@inline
def below(limit: int, key: int, more: int) -> int:
    """A whole number in [0, limit), for a limit up to 2 ** 31."""
    return (mix(key, more) & (1 << 32) - 1) * limit >> 32


@inline
def uniform_lanes(key: int, more: Vector) -> Vector:
    """A number in [0, 1) for each lane, from a key that is already mixed."""
    bits = (more + 1) * _GOLDEN + key
    bits = (bits ^ (bits >> 32)) * _GOLDEN
    return to_floats((bits ^ (bits >> 29)) * _GOLDEN >> 14) * 2.0**-50
