import numpy as np
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from committee.engine.runtime.simd import load, store
from committee.engine.runtime.simd_math import exp, log, round_for_ties, to_floats, to_integers
from committee.engine.runtime.vector_type import LANES


def apply(function, values, dtype=float):
    @njit
    def run(source, out):
        for first in range(0, len(source), LANES):
            store(out, first, function(load(source, first)))

    source = np.resize(values, len(values) + -len(values) % LANES)
    run(source, out := np.empty(len(source), dtype))
    return out[: len(values)]


def test_exp_has_fourteen_digits_and_never_overflows():
    x = np.append(np.linspace(-700, 700, 100_001), [-np.inf, -1e9, 1e9, np.inf])
    assert_allclose(apply(exp, x), np.exp(x.clip(-700, 700)), rtol=2e-14)


def test_log_has_fourteen_digits_and_stays_finite_at_zero():
    x = np.concatenate(
        [np.geomspace(1e-300, 1e308, 100_000), 1 + np.linspace(-1e-9, 1e-9, 99), [0]]
    )
    assert_allclose(apply(log, x), np.log(x.clip(1e-300)), rtol=1e-14)


def test_conversions_are_exact_to_fifty_one_bits():
    integers = np.append(np.random.default_rng(0).integers(-(2**51), 2**51, 999), [0, 2**51 - 1])
    assert_array_equal(apply(to_floats, integers), integers)
    assert_array_equal(apply(to_integers, integers / 4, np.int64), np.rint(integers / 4))


def test_rounding_for_ties_hides_rounding_errors_and_keeps_order():
    x = np.sort(np.random.default_rng(0).normal(size=1000))
    both = apply(round_for_ties, np.concatenate([x, x * (1 + 2**-52), [-np.inf, np.inf]]))
    assert_allclose(both[:1000], x, rtol=2e-10)
    assert_array_equal(both[1000:], [*both[:1000], -np.inf, np.inf])
