"""Round meta-features, so that the last bits of a member's prediction cannot decide a split.

Those bits differ between one row and a batch, and between Python and an ONNX runtime. A tree's
threshold often lies exactly on a value that a member predicts: 0.32 is halfway from 0.31 to 0.33.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator

from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.blend import Blend

_KEPT_BITS = 36  # These are about 11 digits, of the 53 bits in a float64.
# Veltkamp's splitting multiplies by this to drop the other bits, in arithmetic that ONNX has too.
SPLITTING_FACTOR = 2.0 ** (53 - _KEPT_BITS) + 1
_MIN_STEP = 2.0**-500  # A prediction over its step must not overflow.


def rounding_steps(final_estimator: BaseEstimator, by_member: Sequence[Floats]) -> Floats | None:
    """A power of two for each meta-feature, far below its usual size. Linear models need none."""
    if _is_linear(final_estimator):
        return None
    sizes = [_usual_size(column) for columns in by_member for column in columns.T]
    _, exponents = np.frexp(sizes)
    return np.maximum(np.ldexp(1.0, exponents - _KEPT_BITS), _MIN_STEP)


def round_meta_features(features: Floats, steps: Floats) -> Floats:
    """Round to a multiple of the step, and then to the leading bits.

    The first is for a sum that cancels to about zero, and the second for a value far above usual.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        multiples = np.rint(features / steps)
        scaled = multiples * SPLITTING_FACTOR
        rounded = (scaled - (scaled - multiples)) * steps
    return np.where(np.isnan(rounded), features, rounded)


def _usual_size(values: Floats) -> float:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if len(sizes) else 1.0


def _is_linear(estimator: BaseEstimator) -> bool:
    """Whether it is known to be linear, so that a small error stays small."""
    module = type(estimator).__module__
    return isinstance(estimator, Blend) or module.startswith("sklearn.linear_model.")
