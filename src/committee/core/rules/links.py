"""Inverse link functions, which turn raw scores into predictions."""

from collections.abc import Callable

import numpy as np

from committee.engine.runtime.arrays import Floats

_MAX_EXPONENT = 709.0  # Beyond this, exp overflows in float64.


def softmax(raw: Floats) -> Floats:
    shares = raw - raw.max(axis=1, keepdims=True)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def logistic(raw: Floats) -> Floats:
    """One column of log odds as two probabilities, each exact however small."""
    both = np.empty((len(raw), 2))
    both[:, 0] = raw[:, 0]
    np.negative(raw[:, 0], out=both[:, 1])
    # NumPy's exp is vectorised, and SciPy's expit is not.
    np.exp(np.minimum(both, _MAX_EXPONENT, out=both), out=both)
    both += 1.0
    return np.reciprocal(both, out=both)


def normalise(raw: Floats) -> Floats:
    """A mean of probabilities may round to above 1, so it is divided by its sum."""
    return raw / raw.sum(axis=1, keepdims=True)


LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda raw: raw,
    "shares": normalise,
    "softmax": softmax,
    "logistic": logistic,
    "exp": np.exp,
}
LINEAR_LINKS = ("identity", "shares")  # These change nothing but the rounding.
