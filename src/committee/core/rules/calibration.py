"""Turn a boosted classifier's raw scores into honest probabilities, with the same labels."""

from dataclasses import dataclass

import numpy as np

from committee.core.rules.links import softmax
from committee.engine.runtime.arrays import Floats

# A class that is held down to the label keeps this share of its scaled distance from it. That is
# too little to matter to a probability, and enough to keep the order of the scores.
KEPT_DISTANCE = 0.01
TIE_BREAK = 1e-12  # The label leads by at least this in log odds, so that rounding cannot tie it.


def class_scores_of(raw: Floats) -> Floats:
    """A column for each class. A single column is the log odds of the second of two."""
    return np.hstack([np.zeros_like(raw), raw]) if raw.shape[1] == 1 else raw


@dataclass(frozen=True, eq=False)
class ScoreCalibration:
    """softmax(scale * scores + bias), with no class above the one that has the highest score.

    It is Platt's scaling. The bias lets weak scores fall back on the classes' shares. That alone
    could change a label, so a class that would overtake the label is held just below it.

    >>> calibration = ScoreCalibration(scale=0.5, bias=np.log([0.9, 0.1]))
    >>> calibration.apply(np.array([[0.0], [1.0], [8.0]]))[:, 1].round(2).tolist()
    [0.1, 0.5, 0.86]
    """

    scale: float  # It is positive.
    bias: Floats  # One for each class.

    def apply(self, raw: Floats) -> Floats:
        scores = class_scores_of(raw)
        rows = np.arange(len(scores))
        labels = scores.argmax(axis=1)
        distances = self.scale * (scores - scores[rows, labels][:, None])
        log_odds = distances + (self.bias - self.bias[labels][:, None])
        np.minimum(log_odds, KEPT_DISTANCE * distances - TIE_BREAK, out=log_odds)
        log_odds[rows, labels] = 0.0
        return softmax(log_odds)
