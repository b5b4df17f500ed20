"""Move a blend's decision between classes to where a metric of labels, such as F1, is highest."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from committee.core.rules.links import softmax
from committee.engine.runtime.arrays import Floats
from committee.ensembles.stacking.blend import BlendClassifier

N_THRESHOLDS = 24


def with_best_threshold(
    blend: BlendClassifier,
    features: Floats,
    codes: NDArray[np.int32],
    score: Callable[[Floats], float],
) -> BlendClassifier:
    """A copy with the class biases that give these rows' probabilities the highest score."""
    pool = blend.predictor_
    raw = np.log(blend.predict_proba(features).clip(np.finfo(float).tiny))
    options = _bias_options(raw, codes)
    scores = np.nan_to_num([score(softmax(raw + biases)) for biases in options], nan=-np.inf)
    coefficients = pool.coefficients.copy()
    coefficients[:, 0] += options[scores.argmax()]
    tuned = copy(blend)
    tuned.predictor_ = replace(pool, coefficients=coefficients)
    return tuned


def _bias_options(raw: Floats, codes: NDArray[np.int32]) -> Floats:
    """Options by classes. They go from no change to the largest, so that a tie changes least."""
    n_classes = raw.shape[1]
    sizes = np.bincount(codes, minlength=n_classes)
    if n_classes > 2 or not sizes.all():
        # The last of these steps treats all classes as equally common.
        return np.outer(np.linspace(0, 1, N_THRESHOLDS), -np.log((sizes + 1) / (sizes + 1).max()))
    log_odds = raw[:, 1] - raw[:, 0]
    levels = (np.arange(N_THRESHOLDS) + 0.5) / N_THRESHOLDS
    thresholds = np.quantile(log_odds[codes == sizes.argmin()], levels)
    return np.outer(sorted([0, *thresholds], key=abs), [0, -1.0])
